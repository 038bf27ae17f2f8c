"""Drafts on SQLite. They read on the event loop, and a thread stores each in one statement.

One statement, because Python must win back the GIL from the busy event loop after every one.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sqlalchemy import Connection, PoolProxiedConnection
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

from ledger import bulk
from ledger.appender import Head
from ledger.database import Database, DatabaseUnavailable
from ledger.drafts import Drafts, NeedsLock, Result

LOCK_WAIT_SECONDS = 0.5

_UNMOVED = "SELECT 1 FROM heads WHERE tenant = {} AND peaks = {} AND generation = {}"


class SqliteDrafts(Drafts):
    dialect = SQLiteDialect(paramstyle="qmark")

    def __init__(self, database: Database) -> None:
        self._database, self._engine = database, database.new_engine(2)
        self._thread = ThreadPoolExecutor(1, "store")
        self._reader: PoolProxiedConnection | None = None
        self._writer: PoolProxiedConnection | None = None
        self._statements: dict[bulk.Shape, str] = {}

    async def run(self, work: Callable[[Connection], Result]) -> Result:
        return work(self.as_connection())

    def rows(self, text: str, values: bulk.Row) -> Sequence[Any]:
        try:
            self._reader = self._reader or self._connect(wait_seconds=0)
            return _driver(self._reader).execute(text, values).fetchall()
        except sqlite3.OperationalError:
            raise NeedsLock from None

    def store(self, head: Head, writes: list[bulk.Write]) -> asyncio.Future[bool]:
        values = (head.tenant, head.peaks, head.generation, *bulk.json_lists(writes))
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self._thread, self._store, bulk.shape_of(writes), values)

    def close(self) -> None:
        if self._reader is not None:
            self._reader.invalidate()
        self._reader = None
        if self._writer is not None:
            self._thread.submit(self._close_writer).result()

    def _store(self, shape: bulk.Shape, values: bulk.Row) -> bool:
        try:
            self._writer = self._writer or self._connect(LOCK_WAIT_SECONDS)
            writer = _driver(self._writer)
            if not shape:
                return bool(writer.execute(_UNMOVED.format(*"???"), values).fetchall())
            if shape not in self._statements:
                self._statements[shape] = _define(writer, f"batch{len(self._statements)}", shape)
            with self._database.sqlite_turn(LOCK_WAIT_SECONDS):
                writer.execute(self._statements[shape], values)
            return True
        except (sqlite3.Error, DatabaseUnavailable):
            # The statement was rolled back. If the cause lasts, it is met and named under the lock.
            return False

    def _connect(self, wait_seconds: float) -> PoolProxiedConnection:
        connection = self._engine.raw_connection()
        _driver(connection).execute(f"PRAGMA busy_timeout = {round(wait_seconds * 1000)}")
        return connection

    def _close_writer(self) -> None:
        if self._writer is not None:
            self._writer.invalidate()
        self._writer, self._statements = None, {}


def _define(connection: sqlite3.Connection, name: str, shape: bulk.Shape) -> str:
    """A view that only this connection sees, and the statement that stores a batch through it."""
    columns = ["tenant", "peaks", "generation", *(f"rows{n}" for n in range(len(shape)))]
    unmoved = _UNMOVED.format("NEW.tenant", "NEW.peaks", "NEW.generation")
    inserts = (bulk.sqlite_insert(*each, f"NEW.rows{n}") for n, each in enumerate(shape))
    connection.executescript(
        f"""
        DROP VIEW IF EXISTS temp.{name};
        CREATE TEMP VIEW {name} AS SELECT {", ".join(f"NULL AS {each}" for each in columns)};
        CREATE TEMP TRIGGER {name} INSTEAD OF INSERT ON {name} BEGIN
            SELECT RAISE(ABORT, 'the head has moved') WHERE NOT EXISTS ({unmoved});
            {"; ".join(inserts)};
        END
        """
    )
    return f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})"


def _driver(connection: Any) -> sqlite3.Connection:
    driver: sqlite3.Connection = connection.driver_connection
    return driver
