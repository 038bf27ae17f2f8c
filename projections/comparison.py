"""Comparing the derived tables with what a replay of the ledger gives."""

import tempfile
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import URL, Connection, Table, create_engine, select
from sqlalchemy.schema import CreateTable

from ledger.log import Log
from ledger.schema import payloads
from projections.projector import DamagedLog
from projections.replay import Progress, replay
from projections.schema import actions, metadata
from projections.workspace import SEPARATOR

ROWS_AT_ONCE = 1000

Difference = tuple[int | None, str]
"""The event that a wrong row stems from, if it names one, and what is wrong."""


def differences(log: Log, size: int, progress: Progress) -> list[Difference]:
    """The first wrong row of each table. `log` must be read in a snapshot of `size` events."""
    with tempfile.TemporaryDirectory(prefix="foureyes-verify-") as folder:
        engine = create_engine(URL.create("sqlite", database=str(Path(folder, "replay.db"))))
        try:
            with engine.connect() as scratch:
                for pragma in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -32000"):
                    scratch.exec_driver_sql(f"PRAGMA {pragma}")
                for table in (payloads, *metadata.sorted_tables):
                    scratch.execute(CreateTable(table))
                try:
                    replay(log, size, scratch, progress)
                except (DamagedLog, msgspec.ValidationError) as error:
                    return [(None, f"The log cannot be replayed: {error}.")]
                found = (_compare(table, log, scratch) for table in metadata.sorted_tables)
                return [difference for difference in found if difference]
        finally:
            engine.dispose()


def _compare(table: Table, log: Log, scratch: Connection) -> Difference | None:
    key = [actions.c.seq, actions.c.id] if table is actions else list(table.primary_key)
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
    names = [each.name for each in table.primary_key if each.name != "tenant"]
    label = " ".join(str(row._mapping[name]) for name in names).replace(SEPARATOR, " ")
    message = f"The row `{label}` of the table {table.name} {fault}. `foureyes rebuild` mends it."
    return row._mapping.get("seq"), message
