"""Drafts on PostgreSQL. The event loop goes on during each statement."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from psycopg.adapt import Transformer
from psycopg.pq.abc import PGresult
from sqlalchemy import Connection
from sqlalchemy.dialects.postgresql.base import PGDialect
from sqlalchemy.util import await_, greenlet_spawn

from ledger import bulk
from ledger.appender import Head
from ledger.database import Database
from ledger.drafts import Drafts, NeedsLock, Result
from ledger.pipeline import Pipeline

WRITING_CONNECTIONS = 7

_UNMOVED = "SELECT FROM heads WHERE tenant = $1 AND peaks = $2 AND generation = $3"


class PostgresqlDrafts(Drafts):
    dialect = PGDialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]

    def __init__(self, database: Database) -> None:
        engine = database.new_engine(WRITING_CONNECTIONS + 1)
        self._reader = Pipeline(database, engine)
        self._writers = [Pipeline(database, engine) for _ in range(WRITING_CONNECTIONS)]
        self._last_used: dict[str, Pipeline] = {}
        self._transformer = Transformer()

    async def run(self, work: Callable[[Connection], Result]) -> Result:
        return await greenlet_spawn(work, self.as_connection())

    def rows(self, text: str, values: bulk.Row) -> Sequence[Any]:
        found = await_(self._reader.send(text, values, self._load))
        if found is None:
            raise NeedsLock
        return found

    def store(self, head: Head, writes: list[bulk.Write]) -> asyncio.Future[bool]:
        """The one statement takes the lock, writes and commits. It does not wait for the lock."""
        pipeline = self._last_used.get(head.tenant)
        if pipeline is None or not pipeline.backlog:
            pipeline = self._last_used[head.tenant] = min(self._writers, key=_backlog)
        guard = f"{_UNMOVED} FOR UPDATE SKIP LOCKED" if writes else _UNMOVED
        statement = bulk.guarded(writes, guard, (head.tenant, head.peaks, head.generation))
        return pipeline.send(*statement, _gave_a_row)

    def close(self) -> None:
        for pipeline in (self._reader, *self._writers):
            if not pipeline.backlog:
                pipeline.close()

    def _load(self, result: PGresult | None) -> Sequence[Any] | None:
        if result is None:
            return None
        self._transformer.set_pgresult(result)
        return self._transformer.load_rows(0, result.ntuples, tuple)


def _backlog(pipeline: Pipeline) -> int:
    return pipeline.backlog


def _gave_a_row(result: PGresult | None) -> bool:
    return result is not None and result.ntuples > 0
