"""A PostgreSQL connection that is sent its next statement before it has answered the last.

psycopg's own pipelines share a transaction and a caller, so this uses its wrapper of libpq.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus
from psycopg.pq.abc import PGconn, PGresult
from sqlalchemy import Engine, PoolProxiedConnection

from ledger.bulk import Row
from ledger.database import Database, DatabaseUnavailable

Answer = TypeVar("Answer")


class _Statement(NamedTuple):
    text: str
    values: Row
    read: Callable[[PGresult | None], Any]
    answer: asyncio.Future[Any]


class Pipeline:
    """Each statement is a transaction of its own. They run in the order in which they are sent."""

    def __init__(self, database: Database, engine: Engine) -> None:
        self._database, self._engine = database, engine
        self._connection: PoolProxiedConnection | None = None
        self._libpq: PGconn
        self._socket = -1
        self._loop: asyncio.AbstractEventLoop
        self._statements: deque[_Statement] = deque()
        self._prepared: dict[str, bytes] = {}
        self._numbers = count()
        self._result: PGresult | None = None

    @property
    def backlog(self) -> int:
        return len(self._statements)

    def send(
        self, text: str, values: Row, read: Callable[[PGresult | None], Answer]
    ) -> asyncio.Future[Answer]:
        """`read` gets the result once it is committed, or None if the statement was rolled back.

        If that is not known, the answer is `DatabaseUnavailable`.
        """
        self._loop = asyncio.get_running_loop()
        statement = _Statement(text, values, read, self._loop.create_future())
        self._statements.append(statement)
        if self._connection is not None:
            if self.backlog == 1:
                self._loop.add_reader(self._socket, self._guarded, self._receive)
            self._guarded(self._transmit, statement)
        elif self.backlog == 1:
            self._loop.run_in_executor(None, self._connect).add_done_callback(self._connected)
        return statement.answer

    def close(self) -> None:
        if self._connection is not None:
            self._connection.invalidate()
        self._connection, self._prepared, self._result = None, {}, None

    def _connect(self) -> PoolProxiedConnection:
        self._database.require_answers()
        return self._engine.raw_connection()

    def _connected(self, opening: asyncio.Future[PoolProxiedConnection]) -> None:
        try:
            self._connection = opening.result()
        except Exception as error:
            self._fail(error)
            return
        driver: Any = self._connection.driver_connection
        self._libpq, self._socket = driver.pgconn, driver.pgconn.socket
        self._loop.add_reader(self._socket, self._guarded, self._receive)
        self._guarded(self._begin)

    def _begin(self) -> None:
        self._libpq.enter_pipeline_mode()
        for statement in self._statements:
            self._transmit(statement)

    def _transmit(self, statement: _Statement) -> None:
        if (name := self._prepared.get(statement.text)) is None:
            name = self._prepared[statement.text] = b"draft%d" % next(self._numbers)
            self._libpq.send_prepare(name, statement.text.encode())
        values = [each if type(each) is bytes else str(each).encode() for each in statement.values]
        self._libpq.send_query_prepared(name, values)
        self._libpq.pipeline_sync()
        if self._libpq.flush():
            self._loop.add_writer(self._socket, self._guarded, self._transmit_the_rest)

    def _transmit_the_rest(self) -> None:
        if not self._libpq.flush():
            self._loop.remove_writer(self._socket)

    def _receive(self) -> None:
        libpq = self._libpq
        libpq.consume_input()
        while self._statements and not libpq.is_busy():
            if libpq.status != ConnStatus.OK:
                raise psycopg.OperationalError(libpq.get_error_message())
            if (result := libpq.get_result()) is not None:
                self._take(result)
        if not self._statements:
            self._stop_listening()
        else:
            # uvloop tells of a reset socket once, and that read may have found only a last notice.
            self._loop.remove_reader(self._socket)
            self._loop.add_reader(self._socket, self._guarded, self._receive)

    def _take(self, result: PGresult) -> None:
        if result.status == ExecStatus.TUPLES_OK:
            self._result = result
        elif result.status == ExecStatus.FATAL_ERROR:
            if result.error_field(DiagnosticField.SEVERITY_NONLOCALIZED) != b"ERROR":
                raise psycopg.OperationalError(result.get_error_message())
            # It may be the preparing that failed, or the commit after the rows were sent.
            self._prepared.pop(self._statements[0].text, None)
            self._result = None
        elif result.status == ExecStatus.PIPELINE_SYNC:
            _, _, read, answer = self._statements[0]
            if not answer.done():
                answer.set_result(read(self._result))
            self._statements.popleft()
            self._result = None

    def _guarded(self, step: Callable[..., None], *arguments: object) -> None:
        try:
            step(*arguments)
        except Exception as error:
            self._stop_listening()
            self.close()
            self._fail(error)

    def _stop_listening(self) -> None:
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)

    def _fail(self, cause: Exception) -> None:
        while self._statements:
            if not (answer := self._statements.popleft().answer).done():
                answer.set_exception(DatabaseUnavailable(str(cause).partition("\n")[0]))
