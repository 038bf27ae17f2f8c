"""Extending one tenant's log from its head."""

import os
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from ledger import bulk
from ledger.envelope import Envelope, encode_envelope, from_micros, payload_hash, to_micros
from ledger.merkle import Frontier, split_hashes
from ledger.schema import events, heads, payloads
from ledger.statements import fetch

SALT_BYTES = 16

_LOCK_HEAD = select(heads).where(heads.c.tenant == bindparam("tenant")).with_for_update()


class Head(NamedTuple):
    """A row of `heads`. Two are equal only if nothing about the tenant changed in between."""

    tenant: str
    size: int = 0
    peaks: str = ""
    time: int = 0
    generation: int = 0

    def tree(self) -> Frontier:
        return Frontier(self.size, split_hashes(bytes.fromhex(self.peaks)))


class SearchKeys(NamedTuple):
    """An event's end user and request id, in the form in which they are searched for."""

    user: str | None
    request_id: str | None
    request_as_sent: str | None


class Payload(NamedTuple):
    body: bytes
    fingerprint: str | None = None


def lock_head(connection: Connection, tenant: str) -> Head:
    """Held until the connection's transaction ends."""
    if not (rows := fetch(connection, _LOCK_HEAD, tenant=tenant)):
        bulk.write(connection, [(heads, "ignore", [tuple(Head(tenant))])])
        rows = fetch(connection, _LOCK_HEAD, tenant=tenant)
    return Head(*rows[0])


def outdate_caches(connection: Connection, head: Head) -> None:
    """Tell every writer that the derived tables changed, although the log did not."""
    mine = update(heads).where(heads.c.tenant == head.tenant)
    connection.execute(mine.values(generation=head.generation + 1))


class Appender:
    """Buffers the events that follow a head."""

    def __init__(self, head: Head, now: datetime) -> None:
        self.tenant = head.tenant
        self.tree = head.tree()
        self.head = head
        """The head as the last `drain` left it. Buffered events are not in it."""
        self.now = from_micros(head.time)
        self.advance(now)
        self._salts = b""
        self._events: list[bulk.Row] = []
        self._payloads: list[bulk.Row] = []

    def advance(self, time: datetime) -> None:
        """Move `now` on to `time`. It never goes back."""
        self.now = max(self.now, time)
        self._micros = to_micros(self.now)

    def append(self, envelope: Envelope, payload: Payload | None, keys: SearchKeys) -> None:
        """Add an envelope whose seq is `tree.size` and whose time is `now`."""
        if payload is not None:
            # Many at a time, because each call for them lets other threads in, mid-batch.
            self._salts = self._salts or os.urandom(SALT_BYTES * 64)
            salt, self._salts = self._salts[:SALT_BYTES], self._salts[SALT_BYTES:]
            envelope.payload_hash = payload_hash(salt, payload.body)
            self._payloads.append(
                (self.tenant, envelope.seq, salt.hex(), payload.body.decode(), payload.fingerprint)
            )
        leaf = encode_envelope(envelope)
        self._events.append(event_row(envelope, leaf, self.tree.append(leaf), self._micros, keys))

    @property
    def buffered(self) -> int:
        return len(self._events)

    def drain(self) -> list[bulk.Write]:
        """Hand over what is buffered, to be stored under the head's lock."""
        if not self._events:
            return []
        peaks = b"".join(self.tree.peaks).hex()
        self.head = Head(self.tenant, self.tree.size, peaks, self._micros, self.head.generation)
        writes: list[bulk.Write] = [
            (events, "insert", self._events),
            (payloads, "insert", self._payloads),
            (heads, "upsert", [tuple(self.head)]),
        ]
        self._events, self._payloads = [], []
        return writes


def event_row(
    envelope: Envelope, leaf: bytes, nodes: bytes, micros: int, keys: SearchKeys
) -> bulk.Row:
    return (
        envelope.tenant,
        envelope.seq,
        leaf.decode(),
        nodes.hex(),
        micros,
        envelope.type,
        envelope.actor,
        envelope.owner,
        keys.user,
        keys.request_id,
        envelope.action_id,
        envelope.tool,
        keys.request_as_sent,
    )
