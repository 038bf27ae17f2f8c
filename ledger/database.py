"""Connections to SQLite or PostgreSQL, set up to be durable and to fail fast."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine, create_engine, event, exc, make_url

from ledger.statements import Statement, send

LOCK_WAIT_SECONDS = 10
# Shorter than the lock's wait, so that a frozen process loses its lock before others give up.
IDLE_TRANSACTION_SECONDS = 8
MAX_CONNECTIONS = 32
MAX_WAL_BYTES = 32 << 20
_WAL_HEADERS_BYTES = 32 + 24
"""Of the file, and of one page in it."""

_SQLITE_SETUP = (
    f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}",
    "PRAGMA synchronous = FULL",
    "PRAGMA secure_delete = ON",
    "PRAGMA case_sensitive_like = ON",
    # A statement of many rows keeps a journal of its own, which would otherwise be a file.
    "PRAGMA temp_store = MEMORY",
    "PRAGMA cache_size = -32000",
    # On macOS, a plain fsync stops short of the disk.
    "PRAGMA fullfsync = ON",
    "PRAGMA wal_autocheckpoint = 0",
    f"PRAGMA journal_size_limit = {MAX_WAL_BYTES}",
)
_POSTGRESQL_SETUP = (
    "SET synchronous_commit = on",
    # Whatever the database's default, a statement must see what was committed before the lock.
    "SET default_transaction_isolation = 'read committed'",
    f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s'",
    f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'",
    # A statement prepared while a table was small would go on scanning or sorting it whole.
    "SET enable_seqscan = off",
    "SET enable_bitmapscan = off",
    "SET jit = off",
)
_POSTGRESQL_OPTIONS = {
    "application_name": "foureyes",
    "client_encoding": "utf8",
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "tcp_user_timeout": 10_000,
}
# PostgreSQL's idle timeout does not run for a client that froze in the middle of a statement.
_END_FROZEN_WRITERS = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = 'foureyes' AND usename = current_user
      AND datname = current_database() AND backend_xid IS NOT NULL
      AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
      AND state_change < now() - interval '{IDLE_TRANSACTION_SECONDS} seconds'
"""
_LOCK_NOT_AVAILABLE, _READ_ONLY, _NO_PRIVILEGE, _PAST_A_LIMIT = "55P03", "25006", "42501", "54"
_IDLE_TOO_LONG = "25P03"


class DatabaseUnavailable(Exception):
    """The database is away, full or locked. A write may or may not have been committed."""


class Locked(DatabaseUnavailable):
    """Someone else holds the lock. Nothing was committed."""


class Database:
    def __init__(self, url: str) -> None:
        self.url = make_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.name = str(self.url.set(drivername=self.url.get_backend_name(), query={}))
        """For people to read. It holds no password."""
        self.hung = False
        self._sockets: WeakKeyDictionary[Any, socket.socket] = WeakKeyDictionary()
        self._sqlite_writer = threading.Lock()
        self._wal = f"{os.path.realpath(self.url.database or '')}-wal"
        self.engine = self._new_engine(MAX_CONNECTIONS // 2)
        self._probe = self._new_engine(1)

    def connect(self) -> AbstractContextManager[Connection]:
        """A connection on which each statement stands alone."""
        self.require_answers()
        return _connected(self.engine)

    def require_answers(self) -> None:
        if self.hung:
            raise DatabaseUnavailable("it has stopped answering")

    def probe(self) -> AbstractContextManager[Connection]:
        """A connection for health checks. It has a pool of its own, and works even while `hung`."""
        return _connected(self._probe)

    @contextmanager
    def transaction(self, lock_wait_seconds: float = LOCK_WAIT_SECONDS) -> Iterator[Connection]:
        """A write transaction. It is durable when the block ends without an exception."""
        turn = self.sqlite_turn if self.is_sqlite else self._postgresql_turn
        with turn(lock_wait_seconds) as begin, self.connect() as connection:
            send(connection, Statement(begin))
            yield connection
            commit(connection)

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

    def syncs(self) -> bool:
        """False if PostgreSQL runs with `fsync` off, which no session can change."""
        with self.connect() as connection:
            return self.is_sqlite or connection.exec_driver_sql("SHOW fsync").scalar() == "on"

    def shares_sessions(self) -> bool:
        """True behind a pooler that lends a PostgreSQL session for a transaction at a time."""
        with self.connect() as one, self.connect() as other:
            ask = "SELECT pg_backend_pid()"
            # Unevenly, because a pooler may hand out its sessions in rotation.
            order = (one, one, other, other, one, other)
            pairs = {(each, each.exec_driver_sql(ask).scalar()) for each in order}
        return not len(pairs) == len({backend for _, backend in pairs}) == 2

    def give_up(self) -> None:
        """Fail every statement under way, and every new one until `hung` is cleared."""
        self.hung = True
        for reference in self._sockets.keyrefs():
            with suppress(OSError, KeyError, TypeError):
                self._sockets[reference()].shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Close the idle connections. New ones are made if they are needed."""
        self.engine.dispose()
        self._probe.dispose()

    @contextmanager
    def sqlite_turn(self, seconds: float) -> Iterator[str]:
        """Wait to be this process's only writer to SQLite. Afterwards, checkpoint a large WAL."""
        # SQLite's own waiters sleep and poll, so a busy tenant would starve the others.
        with _held(self._sqlite_writer, seconds):
            yield "BEGIN IMMEDIATE"
            # The write has committed, so no error may escape. The next write tries again.
            with suppress(OSError, DatabaseUnavailable, exc.DBAPIError):
                if os.stat(self._wal).st_size > MAX_WAL_BYTES:
                    self._checkpoint()

    def restart_wal(self, wait_seconds: float) -> bool:
        """Empty SQLite's WAL. False if a reader or a writer prevents it.

        Call it within `sqlite_turn`. `wal_checkpoint(TRUNCATE)` is not used, because it would go on
        without the write lock if it could not get it.
        """
        self._checkpoint(wait_seconds)
        with self.connect() as connection:
            run = connection.exec_driver_sql
            page_bytes: int = run("PRAGMA page_size").scalar_one()
            run("PRAGMA journal_size_limit = 0")
            try:
                # The first write after a whole checkpoint starts the WAL again, and cuts its file.
                run("PRAGMA user_version = 0")
                return os.stat(self._wal).st_size <= _WAL_HEADERS_BYTES + page_bytes
            finally:
                run(f"PRAGMA journal_size_limit = {MAX_WAL_BYTES}")

    def _checkpoint(self, wait_seconds: float = 0) -> None:
        """Copy the WAL's pages into the database's file, again and again for `wait_seconds`.

        Repeating gives readers time to finish: first those who need old pages, then those who began
        before the copy was complete.
        """
        # Before SQLite 3.51.3, a checkpoint that races a write can lose committed pages (its
        # "WAL-reset bug"). Its automatic ones hold no write lock, so ours are made under one.
        with self.connect() as holder, self.connect() as connection:
            holder.exec_driver_sql("BEGIN IMMEDIATE")
            ends = time.monotonic() + wait_seconds
            while True:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()
                if time.monotonic() >= ends:
                    break
                time.sleep(wait_seconds / 10)

    @contextmanager
    def _postgresql_turn(self, seconds: float) -> Iterator[str]:
        try:
            yield f"BEGIN; SET LOCAL lock_timeout = {round(seconds * 1000)}"
        except Locked:
            with self.connect() as connection:
                connection.exec_driver_sql(_END_FROZEN_WRITERS)
            raise

    def _new_engine(self, kept_connections: int) -> Engine:
        options = {k: v for k, v in _POSTGRESQL_OPTIONS.items() if k not in self.url.query}
        # Transactions are begun by hand above, so that a plain read costs one round trip.
        engine = create_engine(
            self.url,
            isolation_level="AUTOCOMMIT",
            pool_size=kept_connections,
            max_overflow=kept_connections,
            pool_timeout=5,
            pool_use_lifo=True,
            hide_parameters=True,
            connect_args={} if self.is_sqlite else options,
        )
        event.listen(engine, "connect", self._set_up, insert=not self.is_sqlite)
        if not self.is_sqlite:
            event.listen(engine, "close", self._forget)
        return engine

    def _set_up(self, connection: Any, _record: object) -> None:
        if self.is_sqlite:
            for statement in _SQLITE_SETUP:
                connection.execute(statement)
        else:
            # A duplicate, so that `give_up` cannot hit a descriptor that was closed and reused.
            self._sockets[connection] = socket.socket(fileno=socket.dup(connection.fileno()))
            connection.cursor().execute(";".join(_POSTGRESQL_SETUP))
        connection.commit()

    def _forget(self, connection: Any, _record: object) -> None:
        if duplicate := self._sockets.pop(connection, None):
            duplicate.close()


def commit(connection: Connection) -> None:
    """Make a `transaction` durable before its block ends."""
    connection.connection.commit()


@contextmanager
def _held(lock: threading.Lock, seconds: float) -> Iterator[None]:
    if not lock.acquire(timeout=seconds):
        raise Locked("another write is taking long")
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _connected(engine: Engine) -> Iterator[Connection]:
    driver = engine.dialect.loaded_dbapi
    try:
        with engine.connect() as connection:
            try:
                yield connection
            except driver.Error:
                # SQLAlchemy has not seen what was sent to the driver itself.
                if getattr(connection.connection.driver_connection, "closed", False):
                    connection.invalidate()
                raise
    except exc.TimeoutError as error:
        raise DatabaseUnavailable("every connection is in use") from error
    except (exc.DBAPIError, driver.Error) as error:
        original = getattr(error, "orig", error)
        state = getattr(original, "sqlstate", None) or ""
        if state == _READ_ONLY:
            # After a failover these connections lead to the old primary.
            engine.dispose()
        elif state.startswith(_PAST_A_LIMIT) or not (
            isinstance(original, driver.OperationalError)
            or getattr(error, "connection_invalidated", False)
            or state in (_NO_PRIVILEGE, _IDLE_TOO_LONG)
        ):
            raise
        cause = str(original).strip().partition("\n")[0]
        raise (Locked if state == _LOCK_NOT_AVAILABLE else DatabaseUnavailable)(cause) from error
