"""Erasing payloads past an age, and clearing what any erasure left in SQLite's files."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import func, select

from approvals.action import OPEN
from foureyes.engine.reader import Reader
from foureyes.engine.restores import require_accepted
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, Unavailable
from foureyes.service.audit.settings import EvidenceSettings
from foureyes.service.privacy.erasure import MAX_SEQS_IN_EVENT, remove
from foureyes.service.privacy.legal_holds import protected
from foureyes.service.service import Service, system
from ledger.bulk import among, json_list
from ledger.database import DatabaseUnavailable
from ledger.erasure import scrub, with_payloads
from ledger.schema import IS_KEPT, events, payloads
from projections.erasures import legal_holds
from projections.events import PayloadsErased

PASS_SECONDS = 3600
REST_SECONDS = 0.05
SCRUB_POLL_SECONDS = 0.25
SCRUB_RETRY_SECONDS = 2


async def retain_forever(service: Service) -> None:
    """Run until cancelled. Safe on many servers at once: a payload is erased by the first."""
    age = EvidenceSettings.load().retention
    async with asyncio.TaskGroup() as group:
        if service.database.is_sqlite:
            group.create_task(_scrub_forever(service))
        while age is not None:
            with suppress(Unavailable):
                for tenant in await asyncio.to_thread(service.tenants):
                    await retain(service, tenant, age)
            await asyncio.sleep(PASS_SECONDS)


async def retain(service: Service, tenant: str, age: timedelta) -> int:
    """Erase what is older than `age`, a batch at a time. Gives the number of payloads."""
    caller, after, erased = system(tenant, "retention"), -1, 0
    held, kept = await service.query(caller, _protection)
    while True:
        batch = await service.query(caller, partial(_old_payloads, after=after, age=age))
        if not batch:
            return erased
        seqs = [seq for seq in batch if seq not in kept]
        try:
            count = await service.submit(caller, partial(_erase_old, seqs=seqs, age=age, held=held))
        except Conflict:  # A restore is not accepted yet. A later pass carries on.
            return erased
        if count is None:
            held, kept = await service.query(caller, _protection)
            continue
        after, erased = batch[-1], erased + count
        await asyncio.sleep(REST_SECONDS)


def _protection(reader: Reader) -> tuple[dict[str, int], Collection[int]]:
    held = legal_holds(reader.workspace)
    reasons = [*held.values(), *(hold.seq for hold in reader.in_force.holds)]
    return held, {*protected(reader, held), *reasons}


def _old_payloads(reader: Reader, after: int, age: timedelta) -> list[int]:
    end = reader.log.first_seq_at(reader.now - age)
    query = select(payloads.c.seq).where(payloads.c.tenant == reader.tenant, IS_KEPT)
    query = query.where(payloads.c.seq > after, payloads.c.seq < end).order_by(payloads.c.seq)
    return list(reader.connection.scalars(query.limit(MAX_SEQS_IN_EVENT)))


def _erase_old(
    transaction: Transaction, seqs: list[int], age: timedelta, held: dict[str, int]
) -> int | None:
    """None if the legal holds are no longer `held`, so that the batch must be chosen again."""
    require_accepted(transaction.log)
    if legal_holds(transaction.workspace) != held:
        return None
    finished = _finished(transaction, with_payloads(transaction.log, seqs), transaction.now - age)
    if finished:
        erasure_id, days = f"erasure_{transaction.head.tree.size}", age / timedelta(days=1)
        transaction.record(PayloadsErased(erasure_id, tuple(finished), older_than_days=days))
        remove(transaction, finished)
    return len(finished)


def _finished(reader: Reader, seqs: list[int], cutoff: datetime) -> list[int]:
    """An action's payloads go together, once it is closed and its last event is old."""
    query = select(events.c.seq, events.c.action_id)
    query = query.where(events.c.tenant == reader.tenant, among(events.c.seq, "seqs"))
    rows = reader.connection.execute(query, {"seqs": json_list(seqs)}).all()
    for _, action_id in rows:
        if action_id:
            reader.workspace.want_action(action_id)
    return sorted(
        seq
        for seq, action_id in rows
        if not (action_id and (action := reader.workspace.action(action_id)))
        or (action.status not in OPEN and action.updated_at < cutoff)
    )


async def _scrub_forever(service: Service) -> None:
    seen: dict[str, int] = {}
    scrubbed: dict[str, int | None] = {}
    owed, next_try = False, 0.0
    while True:
        await asyncio.sleep(SCRUB_POLL_SECONDS)
        with suppress(DatabaseUnavailable):
            sizes = service.feed.sizes
            if grown := [tenant for tenant, size in sizes.items() if seen.get(tenant) != size]:
                last = await asyncio.to_thread(_last_erasures, service, grown)
                owed |= any(seq != scrubbed.get(tenant) for tenant, seq in last.items())
                seen, scrubbed = sizes, scrubbed | last
            if owed and time.monotonic() >= next_try:
                owed = not await asyncio.to_thread(scrub, service.database)
                next_try = time.monotonic() + SCRUB_RETRY_SECONDS * owed


def _last_erasures(service: Service, tenants: list[str]) -> dict[str, int | None]:
    last = select(func.max(events.c.seq)).where(events.c.type == PayloadsErased.TYPE)
    with service.database.connect() as connection:
        return {each: connection.scalar(last.where(events.c.tenant == each)) for each in tenants}
