"""Looking through the log for findings, behind the writes and apart from them.

A cursor says how far the looking has got. It only saves work: a stretch that is looked through
twice, or by two servers at once, raises nothing twice.
"""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from itertools import count

from sqlalchemy import func, select

from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Refusal
from foureyes.service.delivery import cursors, following
from foureyes.service.findings.expectations import unexpected_results
from foureyes.service.findings.habits import probing, rubber_stamps
from foureyes.service.findings.signs import Found, Stretch, is_open
from foureyes.service.findings.splitting import splitting
from foureyes.service.service import Service, system
from ledger.schema import events
from projections.events import FindingExtended, FindingRaised, PolicyApplied
from projections.findings import FINDINGS, SUBJECTS, finding_id, key_of

STRETCH_EVENTS = 2000
STRETCHES_BEFORE_AN_ANSWER = 25
INTERVAL_SECONDS = 2
REST_PER_WORK = 30
"""A server rests this many times as long as it has looked, so that writes keep the processor."""

logger = logging.getLogger("foureyes")


def scan(service: Service, tenant: str) -> bool:
    """Look through the next stretch, and record what it shows. Gives whether more is left."""
    caller = system(tenant, "findings")
    with service.read(caller) as reader:
        position, size = cursors.position(reader.connection, tenant), reader.log.head().size
        if position == size:
            return False
        stretch = _stretch(reader, position if position < size else 0, size)
        found = [
            each
            for look in (unexpected_results, splitting, probing, rubber_stamps)
            for each in look(reader, stretch)
        ]
    if found:
        service.write(caller, partial(_record, found))
    with following.connected(service, atomic=True) as connection:
        cursors.move(connection, tenant, cursors.FINDINGS, stretch.end)
    return stretch.end < size


def catch_up(service: Service, tenant: str, *, to_the_end: bool = False) -> None:
    """Before someone is shown the findings. A log that takes no writes still shows the old ones."""
    with suppress(Refusal):
        for _ in count() if to_the_end else range(STRETCHES_BEFORE_AN_ANSWER):
            if not scan(service, tenant):
                return


async def scan_forever(service: Service) -> None:
    seen: dict[str, int] = {}
    is_behind = False
    while True:
        await asyncio.sleep(0 if is_behind else INTERVAL_SECONDS)
        is_behind = False
        for tenant, size in list(service.feed.sizes.items()):
            if seen.get(tenant) != size:
                more, seconds = await asyncio.to_thread(_timed_scan, service, tenant)
                if more is False:
                    seen[tenant] = size
                is_behind |= bool(more)
                await asyncio.sleep(seconds * REST_PER_WORK)


def _timed_scan(service: Service, tenant: str) -> tuple[bool | None, float]:
    """None if it could not be done. One tenant's failure stops no other's findings."""
    started, more = time.thread_time(), None
    try:
        with suppress(Refusal):
            more = scan(service, tenant)
    except Exception:
        logger.exception("looking for findings failed", extra={"tenant": tenant})
    return more, time.thread_time() - started


def _stretch(reader: Reader, start: int, size: int) -> Stretch:
    end = min(start + STRETCH_EVENTS, size)
    next_policy = select(func.min(events.c.seq)).where(
        events.c.tenant == reader.tenant, events.c.type == PolicyApplied.TYPE, events.c.seq > start
    )
    end = min(end, reader.connection.scalar(next_policy) or end)
    return Stretch(start, end, reader.policy_before(start + 1))


def _record(found: list[Found], transaction: Transaction) -> None:
    workspace = transaction.workspace
    for each in found:
        workspace.want(SUBJECTS, each.subject.digest)
    for subject, signs, is_enough in found:
        last = workspace.get(SUBJECTS, subject.digest)
        if not (new := [sign for sign in signs if sign.seq > last.through]):
            continue
        ids, through = tuple(dict.fromkeys(sign.action_id for sign in new)), new[-1].seq
        shared = set.intersection(*(set(sign.labels.items()) for sign in new))
        if last.finding_id and is_open(transaction, last.finding_id):
            shared &= workspace.get(FINDINGS, key_of(last.finding_id)).labels.items()
            transaction.record(FindingExtended(last.finding_id, ids, through, dict(sorted(shared))))
        elif is_enough and len(new) == len(signs):
            kind, _, *about = subject
            id, labels = finding_id(transaction.head.tree.size), dict(sorted(shared))
            transaction.record(
                FindingRaised(id, kind, subject.digest, ids, through, labels, *about)
            )
