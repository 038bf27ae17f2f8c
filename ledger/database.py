"""Connections to SQLite or PostgreSQL, set up to be durable and to fail fast."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, create_engine, event, exc, make_url

LOCK_WAIT_SECONDS = 10
# Shorter than the wait, so that those queued behind a frozen process outlast its lock.
IDLE_TRANSACTION_SECONDS = 8

_SQLITE_SETUP = (
    f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}",
    "PRAGMA synchronous = FULL",
    "PRAGMA secure_delete = ON",
    "PRAGMA case_sensitive_like = ON",
    "PRAGMA cache_size = -32000",
    "PRAGMA wal_autocheckpoint = 4000",
)
_POSTGRESQL_SETUP = (
    "SET synchronous_commit = on",
    f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s'",
    f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'",
    # A statement prepared while a table was small would go on scanning it once it is large.
    "SET enable_seqscan = off",
    "SET jit = off",
)


class DatabaseUnavailable(Exception):
    """The database is away, full or locked. A write may or may not have been committed."""


class Database:
    def __init__(self, url: str) -> None:
        self.url = make_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        # Transactions are begun by hand below, so that a plain read costs one round trip.
        self.engine = create_engine(
            self.url,
            isolation_level="AUTOCOMMIT",
            pool_size=16,
            max_overflow=16,
            pool_timeout=5,
            pool_use_lifo=True,
            hide_parameters=True,
            connect_args={}
            if self.is_sqlite
            else {"connect_timeout": 3, "client_encoding": "utf8"},
        )
        event.listen(self.engine, "connect", self._set_up)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """A connection on which each statement stands alone."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if isinstance(error, exc.DBAPIError) and not (
                isinstance(error, exc.OperationalError) or error.connection_invalidated
            ):
                raise
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise DatabaseUnavailable(cause) from error

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A write transaction. It is durable when the block ends without an exception."""
        with self.connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            yield connection
            connection.commit()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection that sees one moment for as long as it is open, and blocks no writer."""
        with self.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield connection

    def close(self) -> None:
        self.engine.dispose()

    def _set_up(self, connection: Any, _record: object) -> None:
        for statement in _SQLITE_SETUP if self.is_sqlite else _POSTGRESQL_SETUP:
            connection.execute(statement)
        connection.commit()
