"""Following a log: take a cursor for one turn, read what is new, and save the outcome.

Nothing here takes a tenant's head lock, so no follower can hold up a write. Every call blocks.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, or_, select

from foureyes.engine.committer import unavailable
from foureyes.engine.reader import Reader
from foureyes.service.delivery import cursors, deliveries, schema
from foureyes.service.delivery.cursors import Cursor, Standing
from foureyes.service.delivery.deliveries import Delivery
from foureyes.service.service import Service
from ledger import bulk
from ledger.database import DatabaseUnavailable
from ledger.envelope import to_micros
from ledger.schema import checkpoints, events

SECOND = 1_000_000
MAX_PAUSE_SECONDS = 30
KEEP_GIVEN_UP = timedelta(days=30)
MAX_CHECKPOINTS_AT_ONCE = 100


class Progress(NamedTuple):
    """What a turn did. It is saved whole or not at all."""

    position: int
    owed: Sequence[Delivery] = ()
    settled: Sequence[Delivery] = ()
    error: str | None = None
    """Why the far side is down. The follower then pauses, for longer each time."""
    checkpoint: int | None = None
    more: bool = False
    """More events are waiting, so the next turn may start at once."""
    pause_seconds: float = 0
    """How long no process may take the next turn, to keep to the far side's limit on rate."""


class Stretch(NamedTuple):
    """The stored envelopes that were asked for, up to but not including seq `end`."""

    leaves: list[bytes]
    end: int
    more: bool


class SignedNote(NamedTuple):
    size: int
    time: int
    note: str


@contextmanager
def connected(service: Service, *, atomic: bool = False) -> Iterator[Connection]:
    database = service.database
    try:
        with database.transaction() if atomic else database.connect() as connection:
            yield connection
    except DatabaseUnavailable as error:
        raise unavailable(error) from None


def _writing(service: Service, *, atomic: bool = False) -> AbstractContextManager[Connection]:
    """A connection to write on. On SQLite it is always a transaction, whose end trims the WAL."""
    return connected(service, atomic=atomic or service.database.is_sqlite)


def backoff_micros(failures: int, max_seconds: int) -> int:
    return min(SECOND << min(failures - 1, 20), max_seconds * SECOND)


def survey(service: Service) -> list[Standing]:
    with connected(service) as connection:
        return cursors.standings(connection)


def begin(reader: Reader, name: str, position: int) -> None:
    """Give a follower its cursor, unless it has one."""
    bulk.write(
        reader.connection, [(schema.cursors, "ignore", [Cursor(reader.tenant, name, position)])]
    )


def take(service: Service, tenant: str, name: str, lease: timedelta) -> Cursor | None:
    now = service.clock()
    with _writing(service) as connection:
        holder, until = secrets.token_hex(8), to_micros(now + lease)
        return cursors.take(connection, tenant, name, holder, to_micros(now), until)


def renew(service: Service, taken: Cursor, lease: timedelta) -> bool:
    with _writing(service) as connection:
        return cursors.change(connection, taken, held_until=to_micros(service.clock() + lease))


def release(service: Service, taken: Cursor) -> None:
    with _writing(service) as connection:
        cursors.change(connection, taken, holder=None, held_until=0)


def save(service: Service, taken: Cursor, progress: Progress) -> bool:
    """End a turn. False, with nothing saved, if the lease has passed to someone else."""
    now = service.clock()
    failures = taken.failures + 1 if progress.error else 0
    backoff = backoff_micros(failures, MAX_PAUSE_SECONDS) if failures else 0
    pause = max(backoff, round(progress.pause_seconds * SECOND))
    resume_at = to_micros(now) + pause if pause else 0
    with _writing(service, atomic=bool(progress.owed or progress.settled)) as connection:
        if not cursors.change(
            connection,
            taken,
            position=progress.position,
            checkpoint=progress.checkpoint or taken.checkpoint,
            holder=None,
            held_until=resume_at,
            failures=failures,
            error=progress.error,
        ):
            return False
        bulk.write(connection, [(schema.deliveries, "upsert", progress.owed)])
        deliveries.settle(connection, progress.settled)
        if any(each.due is None for each in progress.owed):
            deliveries.purge(connection, taken.tenant, taken.name, to_micros(now - KEEP_GIVEN_UP))
        return True


def read_on(reader: Reader, start: int, span: int, types: Sequence[str] = ()) -> Stretch:
    """Among the next `span` events, those of the given types (`*` is a wildcard), or all."""
    size = reader.log.head().size
    end = max(start, min(size, start + span))
    wanted: list[Any] = [events.c.seq.between(start, end - 1)]
    if types:
        patterns = (each.replace("_", "/_").replace("*", "%") for each in types)
        wanted.append(or_(*(events.c.type.like(each, escape="/") for each in patterns)))
    return Stretch(_leaves(reader, *wanted), end, end < size)


def leaves_at(reader: Reader, seqs: Sequence[int]) -> list[bytes]:
    return _leaves(reader, events.c.seq.in_(seqs)) if seqs else []


def _leaves(reader: Reader, *wanted: Any) -> list[bytes]:
    query = select(events.c.envelope).where(events.c.tenant == reader.tenant, *wanted)
    return [leaf.encode() for leaf in reader.connection.scalars(query.order_by(events.c.seq))]


def checkpoints_between(reader: Reader, after_size: int, up_to_size: int) -> list[SignedNote]:
    query = select(checkpoints.c.size, checkpoints.c.time, checkpoints.c.note).where(
        checkpoints.c.tenant == reader.tenant,
        checkpoints.c.size.between(after_size + 1, up_to_size),
    )
    query = query.order_by(checkpoints.c.size).limit(MAX_CHECKPOINTS_AT_ONCE)
    return [SignedNote(*row) for row in reader.connection.execute(query)]


def position_at(reader: Reader, time: datetime) -> int:
    """Where a follower starts that wants the events from `time` on."""
    return reader.log.first_seq_at(time)
