"""How a batch that is decided on the event loop, without the head's lock, reaches the database."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NoReturn, TypeVar, cast

from sqlalchemy import ClauseElement, Connection, Dialect, Executable

from ledger.appender import Head
from ledger.bulk import Row, Write

Result = TypeVar("Result")


class NeedsLock(Exception):
    """A draft cannot store half of itself, so its batch must be decided under the head's lock."""


class Drafts(ABC):
    """Goes straight to the driver: SQLAlchemy's pool and cursors cost more than the queries."""

    dialect: Dialect

    @abstractmethod
    async def run(self, work: Callable[[Connection], Result]) -> Result:
        """Run code that was written for a blocking connection, on which it may only `fetch`."""

    @abstractmethod
    def rows(self, text: str, values: Row) -> Sequence[Any]:
        """From within `run`."""

    @abstractmethod
    def store(self, head: Head, writes: list[Write]) -> asyncio.Future[bool]:
        """Store the rows, durably, if the head is still this one. False if nothing was stored.

        One tenant's calls take effect in the order in which they are made.
        """

    @abstractmethod
    def close(self) -> None:
        """Close the idle connections. New ones are made if they are needed."""

    def as_connection(self) -> Connection:
        return cast(Connection, self)

    def execute(self, *_query: object) -> NoReturn:
        raise NeedsLock

    scalar = scalars = execute


def fetch(
    connection: Connection | Drafts, query: Executable, parameters: dict[str, Any]
) -> Sequence[Any]:
    """All the rows of a query that was built once. It is the only way in which a draft reads."""
    if not isinstance(connection, Drafts):
        return connection.execute(query, parameters).all()
    text, defaults = _compiled(cast(ClauseElement, query), connection.dialect)
    return connection.rows(text, tuple([parameters.get(*each) for each in defaults]))


@lru_cache(maxsize=32)
def _compiled(query: ClauseElement, dialect: Dialect) -> tuple[str, list[tuple[str, Any]]]:
    compiled: Any = query.compile(dialect=dialect)
    return str(compiled), [(name, compiled.binds[name].value) for name in compiled.positiontup]
