"""Extending one tenant's log, under its head lock."""

import os
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from ledger import bulk
from ledger.envelope import Envelope, encode_envelope, from_micros, payload_hash, to_micros
from ledger.merkle import Frontier, split_hashes
from ledger.schema import events, heads, payloads

SALT_BYTES = 16

_LOCK_HEAD = (
    select(heads.c.size, heads.c.peaks, heads.c.time, heads.c.generation)
    .where(heads.c.tenant == bindparam("tenant"))
    .with_for_update()
)


class Payload(NamedTuple):
    body: bytes
    fingerprint: str | None = None


class Appender:
    """Locks the head row until the connection's transaction ends, and buffers new events."""

    def __init__(self, connection: Connection, tenant: str, clock: Callable[[], datetime]) -> None:
        self.tenant = tenant
        self._connection = connection
        head = connection.execute(_LOCK_HEAD, {"tenant": tenant}).first()
        if head is None:
            bulk.write(connection, [(heads, "ignore", [(tenant, 0, "", 0, 0)])])
            head = connection.execute(_LOCK_HEAD, {"tenant": tenant}).one()
        size, peaks, last_micros, self._generation = head
        self.tree = Frontier(size, split_hashes(bytes.fromhex(peaks)))
        self.now = from_micros(last_micros)
        self.advance(clock())
        self._events: list[bulk.Row] = []
        self._payloads: list[bulk.Row] = []

    def advance(self, time: datetime) -> None:
        """Move `now` on to `time`. It never goes back."""
        self.now = max(self.now, time)
        self._micros = to_micros(self.now)

    def append(self, envelope: Envelope, payload: Payload | None = None) -> None:
        """Add an envelope whose seq is `tree.size` and whose time is `now`."""
        if payload is not None:
            salt = os.urandom(SALT_BYTES)
            envelope.payload_hash = payload_hash(salt, payload.body)
            self._payloads.append(
                (self.tenant, envelope.seq, salt.hex(), payload.body.decode(), payload.fingerprint)
            )
        leaf = encode_envelope(envelope)
        self._events.append(event_row(envelope, leaf, self.tree.append(leaf), self._micros))

    def drain(self) -> list[bulk.Write]:
        """Hand over what is buffered, to be stored in the same transaction."""
        if not self._events:
            return []
        head = (self.tenant, self.tree.size, self._peaks(), self._micros, self._generation)
        writes: list[bulk.Write] = [
            (events, "insert", self._events),
            (payloads, "insert", self._payloads),
            (heads, "upsert", [head]),
        ]
        self._events, self._payloads = [], []
        return writes

    def state(self) -> tuple[str, int]:
        """Equal at two moments only if nothing about the tenant changed in between."""
        return self._peaks(), self._generation

    def outdate_caches(self) -> None:
        self._generation += 1
        mine = update(heads).where(heads.c.tenant == self.tenant)
        self._connection.execute(mine.values(generation=self._generation))

    def _peaks(self) -> str:
        return b"".join(self.tree.peaks).hex()


def event_row(envelope: Envelope, leaf: bytes, nodes: bytes, micros: int) -> bulk.Row:
    return (
        envelope.tenant,
        envelope.seq,
        leaf.decode(),
        nodes.hex(),
        micros,
        envelope.type,
        envelope.actor,
        envelope.owner,
        envelope.on_behalf_of,
        envelope.request_id,
        envelope.action_id,
        envelope.tool,
    )
