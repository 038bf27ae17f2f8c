"""Signing checkpoints, on a timer and on request, and only of a log that extends the last one."""

import asyncio
import logging
import math
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime

from sqlalchemy import func, select
from typing_extensions import TypedDict

from authz.tokens import Caller
from foureyes.engine.anchor import Anchor, binding_checkpoints
from foureyes.engine.reader import Reader
from foureyes.engine.restores import Diverged, require_nothing_lost, stop_tenant_once
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, NotFound, Refusal, Unavailable
from foureyes.service.access.tenants import require_events
from foureyes.service.audit.settings import EvidenceSettings
from foureyes.service.audit.signing_keys import Key, keyring
from foureyes.service.inputs import Input, KeptReason
from foureyes.service.service import Service, system
from foureyes.service.views import Page
from ledger import bulk, signed_note
from ledger.checkpoint import Checkpoint
from ledger.envelope import from_micros, to_micros
from ledger.schema import checkpoints
from projections.events import RestoreAccepted
from projections.filters import Paging, place_of

ANCHOR_SECONDS = 1
"""How often a log that has changed is signed, and the note synced to the home's disk."""

logger = logging.getLogger("foureyes")


class Acceptance(Input):
    reason: KeptReason


class CheckpointView(TypedDict):
    """`note` is the signed text. The other fields repeat it, but `time` is not signed."""

    origin: str
    size: int
    root: str
    time: datetime
    note: str


def make_checkpoint(service: Service, caller: Caller) -> CheckpointView:
    """Sign the log as it stands, and store the note. Blocks."""
    with service.read(caller) as reader:
        reader.scope.require_somewhere("audit", "admin")
    note = _sign_head(service, caller.tenant)
    if service.write(caller, lambda transaction: _insert(transaction, note)):
        Anchor(service.settings.home, caller.tenant).note_stored(Checkpoint.parse(note))
    return _view(note, service.clock())


def list_checkpoints(reader: Reader, wanted: Paging) -> Page[CheckpointView]:
    """Newest first."""
    reader.scope.require_somewhere("audit", "admin")
    query = select(checkpoints).where(checkpoints.c.tenant == reader.tenant)
    if wanted.cursor:
        query = query.where(checkpoints.c.size < place_of(wanted.cursor))
    query = query.order_by(checkpoints.c.size.desc()).limit(wanted.limit + 1)
    rows = reader.connection.execute(query).all()
    items = [_view(row.note, from_micros(row.time)) for row in rows[: wanted.limit]]
    more = len(rows) > wanted.limit
    return {"items": items, "next_cursor": str(items[-1]["size"]) if more else None}


@contextmanager
def signed_snapshot(service: Service, tenant: str) -> Iterator[tuple[Reader, str]]:
    """One moment of the log, and its signed checkpoint. Stops the tenant if it has diverged."""
    keys, anchor = keyring(service, tenant), Anchor(service.settings.home, tenant)
    caller = system(tenant, "restore")
    with service.read(caller) as reader:
        lost = service.witnesses[tenant].look(reader.connection)
    if lost:
        service.write(caller, lambda transaction: None)  # Any write stops the tenant first.
    try:
        with ExitStack() as stack:
            with anchor.locked():
                anchored = anchor.note()
                reader = stack.enter_context(service.read(caller, snapshot=True))
                signed = binding_checkpoints(anchored, reader.log, _verifiers(keys))
                require_nothing_lost(reader.log, signed)
                require_events(reader)
                if (note := _sign(reader, keys, _restores(signed))) != anchored:
                    anchor.keep(note)
            yield reader, note
    except Diverged as error:
        diverged = error
        service.write(caller, lambda transaction: stop_tenant_once(transaction, diverged))
        raise


def accept_restore(service: Service, caller: Caller, wanted: Acceptance) -> CheckpointView:
    """Give up the events that were lost, on the record, and sign again under a new origin."""
    with service.read(caller) as reader:
        reader.scope.require("admin")
    keys, anchor = keyring(service, caller.tenant), Anchor(service.settings.home, caller.tenant)

    def accept(transaction: Transaction) -> str:
        signed = binding_checkpoints(anchor.note(), transaction.log, _verifiers(keys))
        try:
            require_nothing_lost(transaction.log, signed)
        except Diverged as diverged:
            stop_tenant_once(transaction, diverged)
            transaction.record(RestoreAccepted(*diverged.fields()), {"reason": wanted.reason})
            note = _sign(transaction, keys, _restores(signed) + 1)
            if not _insert(transaction, note):
                raise Conflict(
                    "damaged_log",
                    "The database holds checkpoints of events that it lacks, which no restore "
                    "explains. Run `foureyes verify`, and restore a sound backup.",
                ) from None
            return note
        raise Conflict("no_restore", "The log extends its last checkpoint. Nothing was lost.")

    with anchor.locked():
        note = service.write(caller, accept)
        anchor.keep(note)
        anchor.note_stored(Checkpoint.parse(note))
    return _view(note, service.clock())


def check_for_restore(service: Service) -> None:
    """Stop each tenant whose database has lost events. Runs before a server's first request."""
    EvidenceSettings.load()  # A bad setting stops the start, not a task that nobody watches.
    home = service.settings.home
    for tenant in sorted(service.tenants().keys() | Anchor.tenants(home)):
        try:
            with signed_snapshot(service, tenant) as (reader, note):
                restores = Checkpoint.parse(note).restores
                Anchor(home, tenant).forget_stored_above(_largest_stored(reader), restores)
        except (Conflict, NotFound) as refusal:
            _report(tenant, refusal)


async def checkpoint_forever(service: Service) -> None:
    """Run until cancelled. Safe on many servers at once."""
    timer = _Timer(service, EvidenceSettings.load().checkpoint_interval.total_seconds())
    try:
        # Tasks, so that a tenant whose head is locked delays the signing of no other.
        async with asyncio.TaskGroup() as storing:
            while True:
                await asyncio.sleep(min(ANCHOR_SECONDS, timer.interval_seconds))
                for tenant, note in await asyncio.to_thread(timer.tick, service.feed.sizes):
                    storing.create_task(timer.store(tenant, note))
    except asyncio.CancelledError:
        with suppress(Unavailable):
            await asyncio.to_thread(lambda: timer.tick(service.tenants()))
        raise


class _Timer:
    """Signs each log that has changed at every tick, and stores a note an interval later."""

    def __init__(self, service: Service, interval_seconds: float) -> None:
        self.interval_seconds = interval_seconds
        self._service = service
        self._sizes: dict[str, int] = {}
        self._due: dict[str, float] = {}

    def tick(self, sizes: dict[str, int]) -> list[tuple[str, str]]:
        """Gives the notes that are due to be stored, by tenant."""
        now, notes = time.monotonic(), []
        for tenant, size in (dict.fromkeys(self._sizes, 0) | sizes).items():
            if changed := self._sizes.get(tenant) != size:
                self._due.setdefault(tenant, now + self.interval_seconds)
            due = now >= self._due.get(tenant, math.inf)
            if not (changed or due):
                continue
            try:
                note = _sign_head(self._service, tenant)
                notes += [(tenant, note)] if due else []
            except Unavailable:
                continue
            except Refusal as refusal:
                if due:
                    _report(tenant, refusal)
            self._sizes[tenant] = size
            if due:
                self._due.pop(tenant, None)
        return notes

    async def store(self, tenant: str, note: str) -> None:
        try:
            if await self._service.submit(system(tenant, "timer"), lambda t: _insert(t, note)):
                Anchor(self._service.settings.home, tenant).note_stored(Checkpoint.parse(note))
        except Unavailable:
            self._due.setdefault(tenant, time.monotonic() + self.interval_seconds)


def _sign_head(service: Service, tenant: str) -> str:
    with signed_snapshot(service, tenant) as (_, note):
        return note


def _verifiers(keys: list[Key]) -> list[signed_note.VerifierKey]:
    return [key.verifier for key in keys]


def _restores(signed: list[Checkpoint]) -> int:
    """How many restores have been accepted."""
    return signed[0].restores if signed else 0


def _sign(reader: Reader, keys: list[Key], restores: int) -> str:
    head = reader.log.head()
    checkpoint = Checkpoint(keys[0].verifier.name, head.size, head.root(), restores)
    return signed_note.sign(checkpoint.text(), [key.signer for key in keys if key.signer])


def _largest_stored(reader: Reader) -> int:
    largest = select(func.max(checkpoints.c.size)).where(checkpoints.c.tenant == reader.tenant)
    return reader.connection.scalar(largest) or 0


def _insert(transaction: Transaction, note: str) -> bool:
    """Store a checkpoint unless a later one is there: followers read them in order of size."""
    size, tenant = Checkpoint.parse(note).size, transaction.tenant
    if size <= _largest_stored(transaction):
        return False
    row = (tenant, size, to_micros(transaction.now), note)
    bulk.write(transaction.connection, [(checkpoints, "insert", [row])])
    return True


def _report(tenant: str, refusal: Refusal) -> None:
    logger.error("no checkpoint was signed", extra={"tenant": tenant, "cause": refusal.detail})


def _view(note: str, time: datetime) -> CheckpointView:
    signed = Checkpoint.parse(note)
    root = b64encode(signed.root).decode()
    return {"origin": signed.origin, "size": signed.size, "root": root, "time": time, "note": note}
