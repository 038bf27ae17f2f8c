"""What the databases are relied on for."""

import os
import sqlite3
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import psycopg
import pytest

from ledger import database as databases
from ledger.database import Database, DatabaseUnavailable
from ledger.erasure import scrub
from ledger.statements import Backlog, Statement, send


@pytest.fixture
def database(postgres):
    with closing(Database(postgres.create_database())) as database:
        with database.transaction() as connection:
            connection.exec_driver_sql("CREATE TABLE t (n int UNIQUE INITIALLY DEFERRED)")
        yield database


def test_a_statement_that_was_sent_ahead_and_fails_undoes_its_transaction(database):
    backlog = Backlog()

    with pytest.raises(psycopg.errors.UndefinedColumn), database.transaction() as connection:
        backlog.allow(connection)
        try:
            send(connection, Statement("INSERT INTO t VALUES (%s)", [1]))
            send(connection, Statement("SELECT nonsense"))
        finally:
            backlog.wait()

    with database.connect() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM t").scalar() == 0


def test_a_lost_connection_fails_its_transaction_and_is_replaced(database, caplog):
    with pytest.raises(DatabaseUnavailable), database.transaction() as connection:
        send(connection, Statement("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(5)"))

    with database.connect() as connection:
        assert connection.exec_driver_sql("SELECT 2").scalar() == 2
    assert not caplog.records


def test_sqlite_makes_no_checkpoint_of_its_own_and_ours_keep_its_wal_small(tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "MAX_WAL_BYTES", 100_000)
    monkeypatch.setattr(
        databases, "_SQLITE_SETUP", (*databases._SQLITE_SETUP, "PRAGMA journal_size_limit = 100000")
    )
    with closing(Database(f"sqlite:///{tmp_path}/a.db")) as database:
        with database.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("CREATE TABLE t (data)")
            assert connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0

        for _ in range(100):
            with database.transaction() as connection:
                connection.exec_driver_sql("INSERT INTO t VALUES (zeroblob(20000))")

        assert os.path.getsize(tmp_path / "a.db-wal") < 200_000
        assert os.path.getsize(tmp_path / "a.db") > 1_800_000


@pytest.fixture
def erased(tmp_path):
    """A SQLite database whose WAL holds a deleted secret, and another process's connection."""
    with closing(Database(f"sqlite:///{tmp_path}/a.db")) as database:
        with database.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("CREATE TABLE t AS SELECT 'sec' || 'ret' AS data")
            connection.exec_driver_sql("DELETE FROM t")
        with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as other:
            yield database, other


def holds_the_secret(folder):
    return any(b"secret" in (folder / name).read_bytes() for name in ("a.db", "a.db-wal"))


def test_a_scrub_makes_no_checkpoint_while_another_process_writes(erased, tmp_path):
    database, other = erased
    other.execute("BEGIN IMMEDIATE")
    size = os.path.getsize(tmp_path / "a.db")
    assert holds_the_secret(tmp_path)

    with ThreadPoolExecutor() as threads:
        scrubbed = threads.submit(scrub, database)
        wait([scrubbed], timeout=0.3)
        size_meanwhile = os.path.getsize(tmp_path / "a.db")
        other.execute("COMMIT")

    assert size_meanwhile == size
    assert scrubbed.result() and not holds_the_secret(tmp_path)


def test_a_scrub_says_so_while_a_reader_keeps_the_old_pages(erased, tmp_path):
    database, other = erased
    other.execute("BEGIN")
    other.execute("SELECT * FROM t").fetchall()

    assert not scrub(database)
    other.execute("COMMIT")
    assert scrub(database) and not holds_the_secret(tmp_path)


def test_a_scrub_outlasts_short_reads_that_overlap(erased, tmp_path, monkeypatch):
    database, other = erased
    with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as another:
        readers = deque([other, another])

        def next_read(_seconds=None):
            readers[0].executescript("BEGIN; SELECT * FROM t")
            readers.rotate()
            readers[0].rollback()

        next_read()
        # However slow the machine, the wait is then as long as a few reads.
        clock = SimpleNamespace(sleep=next_read, monotonic=count(step=0.01).__next__)
        monkeypatch.setattr(databases, "time", clock)

        assert scrub(database) and not holds_the_secret(tmp_path)
