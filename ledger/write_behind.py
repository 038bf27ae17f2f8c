"""Storing rows in a thread, so that a long job keeps both Python and the database busy."""

import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, cast

from sqlalchemy import Connection

from ledger import bulk

SWITCH_SECONDS = 0.0002


class WriteBehind:
    """Stands in for a connection. Any use of it first waits for the rows that are on their way."""

    def __init__(self, connection: Connection, thread: ThreadPoolExecutor) -> None:
        self.dialect = connection.dialect
        self._connection, self._thread = connection, thread
        self._writing: Future[None] | None = None

    def as_connection(self) -> Connection:
        return cast(Connection, self)

    def start(self, writes: list[bulk.Write]) -> None:
        self.wait()
        self._writing = self._thread.submit(bulk.write, self._connection, writes)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()

    def __getattr__(self, name: str) -> Any:
        self.wait()
        return getattr(self._connection, name)


@contextmanager
def write_behind(connection: Connection) -> Iterator[WriteBehind]:
    # The thread needs the GIL several times a statement, and would wait 5 ms for it each time.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        with ThreadPoolExecutor(1, "write-behind") as thread:
            yield WriteBehind(connection, thread)
    finally:
        sys.setswitchinterval(usual)
