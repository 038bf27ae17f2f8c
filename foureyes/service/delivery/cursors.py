"""Where each follower of a log has got to, and which process has its turn.

Seqs are gapless and commit in order, so a position alone says what has been seen. Times are in
microseconds. A clock that is wrong can cost a repeat or a delay, never an event.
"""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from foureyes.service.delivery.schema import cursors, deliveries
from ledger import bulk
from ledger.schema import checkpoints, heads

FINDINGS = "findings"
"""The cursor of the search for findings. It delivers nothing, so it has no standing."""


class Cursor(NamedTuple):
    tenant: str
    name: str
    position: int
    """The first seq that is still to be read."""
    checkpoint: int = 0
    """The size of the last checkpoint that was passed on."""
    holder: str | None = None
    held_until: int = 0
    """The end of the holder's lease or, with no holder, of the pause after a failure."""
    failures: int = 0
    error: str | None = None


class Standing(NamedTuple):
    """A cursor, and the work that lies before it."""

    cursor: Cursor
    size: int
    newest_checkpoint: int
    next_due: int | None


_STANDINGS = select(
    cursors,
    heads.c.size,
    select(func.coalesce(func.max(checkpoints.c.size), 0))
    .where(checkpoints.c.tenant == cursors.c.tenant)
    .scalar_subquery(),
    select(func.min(deliveries.c.due))
    .where(deliveries.c.tenant == cursors.c.tenant, deliveries.c.follower == cursors.c.name)
    .where(deliveries.c.due.is_not(None))
    .scalar_subquery(),
).join_from(cursors, heads, (heads.c.tenant == cursors.c.tenant) & (cursors.c.name != FINDINGS))


def position(connection: Connection, tenant: str, name: str = FINDINGS) -> int:
    return connection.scalar(select(cursors.c.position).where(_named(tenant, name))) or 0


def standings(connection: Connection, tenant: str | None = None) -> list[Standing]:
    query = _STANDINGS if tenant is None else _STANDINGS.where(cursors.c.tenant == tenant)
    return [Standing(Cursor._make(row[:-3]), *row[-3:]) for row in connection.execute(query)]


def take(
    connection: Connection, tenant: str, name: str, holder: str, now: int, until: int
) -> Cursor | None:
    """Lease the cursor, unless another process has it. No lock outlives the statement."""
    free = update(cursors).where(_named(tenant, name), cursors.c.held_until <= now)
    row = connection.execute(free.values(holder=holder, held_until=until).returning(cursors))
    return next(map(Cursor._make, row.all()), None)


def change(connection: Connection, taken: Cursor, **values: Any) -> bool:
    """Update a leased cursor. False, with nothing changed, if the lease has since been lost."""
    mine = _named(taken.tenant, taken.name) & (cursors.c.holder == taken.holder)
    return connection.execute(update(cursors).where(mine).values(values)).rowcount == 1


def move(connection: Connection, tenant: str, name: str, position: int) -> None:
    """Go back or forward. A turn that is under way can no longer save its own position."""
    moved = Cursor(tenant, name, position, checkpoint=max(position - 1, 0))
    bulk.write(connection, [(cursors, "upsert", [moved])])


def end_pause(connection: Connection, tenant: str, name: str) -> None:
    paused = _named(tenant, name) & cursors.c.holder.is_(None)
    connection.execute(update(cursors).where(paused).values(held_until=0))


def remove(connection: Connection, tenant: str, name: str) -> None:
    connection.execute(delete(cursors).where(_named(tenant, name)))
    owed = (deliveries.c.tenant == tenant) & (deliveries.c.follower == name)
    connection.execute(delete(deliveries).where(owed))


def _named(tenant: str, name: str) -> ColumnElement[bool]:
    return (cursors.c.tenant == tenant) & (cursors.c.name == name)
