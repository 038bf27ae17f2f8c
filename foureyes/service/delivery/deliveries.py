"""Deliveries: the events behind a follower's cursor that it has yet to send."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, select, update

from foureyes.engine.reader import Reader
from foureyes.service.delivery.schema import deliveries


class Delivery(NamedTuple):
    tenant: str
    follower: str
    seq: int
    kind: str = "event"
    due: int | None = 0
    """When to try next, in microseconds. None once it is given up."""
    attempts: int = 0
    tried_at: int | None = None
    error: str | None = None
    receipt: str | None = None
    """How to find what was sent, for a follower that may have to change it."""


def due(reader: Reader, follower: str, by: int, limit: int) -> list[Delivery]:
    """The deliveries that have been due longest, in the order of the log."""
    query = select(deliveries).where(_owed_by(reader.tenant, follower), deliveries.c.due <= by)
    rows = reader.connection.execute(
        query.order_by(deliveries.c.due, deliveries.c.seq).limit(limit)
    )
    return sorted((Delivery(*row) for row in rows), key=lambda each: each.seq)


def failed(
    connection: Connection, tenant: str, follower: str, first_seq: int, limit: int
) -> list[Delivery]:
    query = select(deliveries).where(
        _owed_by(tenant, follower), deliveries.c.seq >= first_seq, deliveries.c.attempts > 0
    )
    rows = connection.execute(query.order_by(deliveries.c.seq).limit(limit))
    return [Delivery(*row) for row in rows]


def with_receipts(reader: Reader, follower: str, seqs: Sequence[int] | None) -> list[Delivery]:
    """Those for these seqs, or all if there is no list."""
    if seqs is not None and not seqs:
        return []
    sent = _owed_by(reader.tenant, follower) & deliveries.c.receipt.is_not(None)
    query = select(deliveries).where(sent if seqs is None else sent & deliveries.c.seq.in_(seqs))
    return [Delivery(*row) for row in reader.connection.execute(query)]


def make_due(reader: Reader, follower: str, seqs: Sequence[int]) -> None:
    chosen = _owed_by(reader.tenant, follower) & deliveries.c.seq.in_(seqs)
    reader.connection.execute(update(deliveries).where(chosen).values(due=0))


def settle(connection: Connection, done: Sequence[Delivery]) -> None:
    for tenant, follower, kind in {(each.tenant, each.follower, each.kind) for each in done}:
        seqs = [each.seq for each in done if each.kind == kind]
        chosen = (deliveries.c.kind == kind) & deliveries.c.seq.in_(seqs)
        connection.execute(delete(deliveries).where(_owed_by(tenant, follower), chosen))


def retry(connection: Connection, tenant: str, follower: str) -> int:
    """Make every failed delivery due, those that were given up too. Gives their number."""
    failing = update(deliveries).where(_owed_by(tenant, follower), deliveries.c.attempts > 0)
    return connection.execute(failing.values(due=0)).rowcount


def purge(connection: Connection, tenant: str, follower: str, given_up_before: int) -> None:
    old = deliveries.c.due.is_(None) & (deliveries.c.tried_at < given_up_before)
    connection.execute(delete(deliveries).where(_owed_by(tenant, follower), old))


def _owed_by(tenant: str, follower: str) -> ColumnElement[bool]:
    return (deliveries.c.tenant == tenant) & (deliveries.c.follower == follower)
