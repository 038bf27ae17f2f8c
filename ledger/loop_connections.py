"""PostgreSQL connections for use on the event loop, which goes on during each query."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from sqlalchemy import Connection, Dialect, Engine, Executable, exc
from sqlalchemy.util import await_, greenlet_spawn

from ledger.bulk import Statement
from ledger.database import Database, DatabaseUnavailable

MAX_CONNECTIONS = 8

Result = TypeVar("Result")


class LoopConnections:
    """They stay checked out: SQLAlchemy's pool and cursors cost more than the queries do."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._idle: list[Connection] = []
        self._room = asyncio.Semaphore(MAX_CONNECTIONS)

    @property
    def are_open(self) -> bool:
        return bool(self._idle)

    async def run(self, work: Callable[[Connection], Result]) -> Result:
        """Run code that was written for a blocking connection."""
        return await self._using(lambda connection: greenlet_spawn(work, connection))

    async def commit(self, statement: Statement) -> bool:
        """Run one statement as its own transaction. False if it gave no row, or was refused."""
        import psycopg

        async def execute(connection: Connection) -> bool:
            driver: Any = connection.connection.driver_connection
            try:
                return bool((await driver.execute(*statement, prepare=True)).rowcount)
            except psycopg.Error as error:
                if not driver.closed and error.diag.severity_nonlocalized == "ERROR":
                    return False
                raise _unavailable(error) from error

        return await self._using(execute)

    async def close(self) -> None:
        """Close the idle connections. New ones are made if they are needed."""
        while self._idle:
            await greenlet_spawn(_discard, self._idle.pop())

    @cached_property
    def _engine(self) -> Engine:
        return self._database.new_engine(MAX_CONNECTIONS, driver="postgresql+psycopg_async")

    async def _using(self, work: Callable[[Connection], Awaitable[Result]]) -> Result:
        async with self._room:
            self._database.require_answers()
            connection = self._idle.pop() if self._idle else await self._connect()
            try:
                return await work(connection)
            except (DatabaseUnavailable, exc.DBAPIError, asyncio.CancelledError):
                await greenlet_spawn(_discard, connection)
                raise
            finally:
                if not connection.closed:
                    self._idle.append(connection)

    async def _connect(self) -> Connection:
        try:
            return await greenlet_spawn(self._engine.connect)
        except exc.DBAPIError as error:
            raise _unavailable(error.orig) from error


def fetch(connection: Connection, query: Executable, parameters: dict[str, str]) -> Sequence[Any]:
    """All the rows of a query of text parameters. On the loop, it goes straight to the driver."""
    if not connection.dialect.is_async:
        return connection.execute(query, parameters).all()
    import psycopg

    async def rows() -> Sequence[Any]:
        driver: Any = connection.connection.driver_connection
        try:
            cursor = await driver.execute(
                _text(query, connection.dialect), parameters, prepare=True
            )
            return list(await cursor.fetchall())
        except psycopg.Error as error:
            raise _unavailable(error) from error

    return await_(rows())


@lru_cache(maxsize=32)
def _text(query: Any, dialect: Dialect) -> str:
    return str(query.compile(dialect=dialect))


def _unavailable(cause: object) -> DatabaseUnavailable:
    return DatabaseUnavailable(str(cause).partition("\n")[0])


def _discard(connection: Connection) -> None:
    connection.invalidate()
    connection.close()
