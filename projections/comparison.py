"""Comparing the derived tables with what a replay of the ledger gives."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, NullPool, Table, create_engine, select
from sqlalchemy.schema import CreateTable

from ledger.envelope import Envelope
from ledger.log import PAGE_EVENTS, DamagedLog, Log
from ledger.schema import events, payloads
from projections.replay import Replay
from projections.schema import ACTIONS_BY_ID, metadata
from projections.summaries import SEPARATOR

ROWS_AT_ONCE = 1000

Difference = tuple[int | None, str]
"""The event that a wrong row stems from, if it names one, and what is wrong."""


class Comparison:
    """Give it each event of a snapshot in turn, then ask for the differences."""

    def __init__(self, log: Log, scratch: Connection, replay: Replay) -> None:
        self._log, self._scratch, self._replay = log, scratch, replay
        self._page: list[Envelope] = []
        self._obstacle: Exception | None = None

    def add(self, envelope: Envelope) -> None:
        self._page.append(envelope)
        if len(self._page) == PAGE_EVENTS:
            self._replay_page()

    def differences(self) -> list[Difference]:
        """The first wrong row of each table."""
        self._replay_page()
        if self._obstacle:
            return [(None, f"The log cannot be replayed: {self._obstacle}.")]
        found = (_compare(table, self._log, self._scratch) for table in metadata.sorted_tables)
        return [difference for difference in found if difference]

    def _replay_page(self) -> None:
        page, self._page = self._page, []
        try:
            if self._obstacle is None:
                self._replay.add(page)
        except (DamagedLog, ValueError, TypeError, LookupError, ArithmeticError) as error:
            # These events may be forged: their checkpoint comes later.
            self._obstacle = error


@contextmanager
def comparing(log: Log) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory(prefix="foureyes-verify-") as folder:
        url = URL.create("sqlite", database=str(Path(folder, "replay.db")))
        with create_engine(url, poolclass=NullPool).connect() as scratch:
            for pragma in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -32000"):
                scratch.exec_driver_sql(f"PRAGMA {pragma}")
            for table in (events, payloads, *metadata.sorted_tables):
                scratch.execute(CreateTable(table))
            ACTIONS_BY_ID.create(scratch)
            yield Comparison(log, scratch, Replay(log, scratch))


def _compare(table: Table, log: Log, scratch: Connection) -> Difference | None:
    key = list(table.primary_key)
    query = select(table).where(table.c.tenant == log.tenant).order_by(*key)
    query = query.execution_options(yield_per=ROWS_AT_ONCE)
    with log.connection.execute(query) as stored, scratch.execute(query) as replayed:
        for found, right in zip_longest(stored.partitions(), replayed.partitions(), fillvalue=()):
            # Plain tuples compare several times as fast as rows.
            if list(map(tuple, found)) != list(map(tuple, right)):
                pair = next(pair for pair in zip_longest(found, right) if pair[0] != pair[1])
                return _describe(table, [column.name for column in key], *pair)
    return None


def _describe(table: Table, key: Sequence[str], found: Any, right: Any) -> Difference:
    def place(row: Any) -> list[Any]:
        # SQLite lets a column hold any type. Text then sorts after numbers.
        return [(isinstance(row._mapping[name], str), row._mapping[name]) for name in key]

    if found is None or (right is not None and place(right) < place(found)):
        row, fault = right, "is missing"
    elif right is None or place(found) < place(right):
        row, fault = found, "follows from no event"
    else:
        wrong = [each.name for each, a, b in zip(table.c, found, right, strict=True) if a != b]
        row, fault = right, f"differs from a replay of the log in {', '.join(wrong)}"
    names = ["id"] if "id" in table.c else key[1:]
    label = " ".join(str(row._mapping[name]) for name in names).replace(SEPARATOR, " ").strip()
    message = f"The row `{label}` of the table {table.name} {fault}. `foureyes rebuild` mends it."
    return row._mapping.get("seq"), message
