"""Reading a page of actions or events through the index of its rarest filter.

The index is chosen here. SQLite keeps no statistics, and PostgreSQL plans a prepared statement for
an average value, so either would scan the log for a rare one.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Column, Select, Table, select, true

from ledger.bulk import among, json_list
from ledger.schema import events
from projections.schema import actions, links
from projections.visibility import Condition
from projections.workspace import Workspace

FEW = 500
PAGE_ROWS = 1000

Query = Select[*tuple[Any, ...]]
Rows = list[tuple[int, str]]


class _Range(NamedTuple):
    """The part of an index on (tenant, ..., column, seq) that has one value."""

    column: Column[Any]
    value: object
    conditions: Sequence[Condition] = ()


class _Filter(NamedTuple):
    check: Condition
    """The filter as a condition, written so that the database cannot choose an index for it."""
    ranges: Sequence[_Range]
    """The index ranges that together hold every row that passes the filter."""


def has_link(table: Table, kind: str, value: str) -> Condition:
    link = links.alias()
    found = select(true()).where(link.c.tenant == table.c.tenant, link.c.seq == table.c.seq)
    return (
        found.where(link.c.kind == kind, link.c.value == value).correlate(table).scalar_subquery()
    )


def _ranges(column: Column[Any], value: object) -> list[_Range]:
    if column is not events.c.owner:
        return [_Range(column, value)]
    # Most events are their owner's own doing, so the index of owners holds the rest.
    return [_Range(events.c.actor, value), _Range(column, value, [column != events.c.actor])]


class Search:
    def __init__(self, workspace: Workspace, table: Table) -> None:
        self.checks: list[Condition] = []
        self.start = 0
        self.end: int | None = None
        self._connection, self._tenant, self._table = workspace.connection, workspace.tenant, table
        self._filters: list[_Filter] = []
        self._requests: set[str] | None = None

    def equal(self, **values: str | int | None) -> None:
        for name, value in values.items():
            if value is None:
                continue
            column = self._table.c[name]
            bare = column + 0 if isinstance(value, int) else column.concat("")
            self._filters.append(_Filter(bare == value, _ranges(column, value)))

    def one_of(self, name: str, values: Sequence[str]) -> None:
        if values:
            column = self._table.c[name]
            ranges = [each for value in values for each in _ranges(column, value)]
            self._filters.append(_Filter(column.concat("").in_(values), ranges))

    def linked(self, kind: str, value: str | None) -> None:
        if value is not None:
            index = _Range(links.c.value, value, [links.c.kind == kind])
            self._filters.append(_Filter(has_link(self._table, kind, value), [index]))

    def found_among(self, kind: str, values: Sequence[str], owner: str | None) -> None:
        """Say that each row has one of these links, or that owner. The checks must imply it."""
        ranges = [_Range(links.c.value, value, [links.c.kind == kind]) for value in values]
        if owner:
            ranges += _ranges(self._table.c.owner, owner)
        self._filters.append(_Filter(true(), ranges))

    def within(self, start: int, end: int | None) -> None:
        self.start = max(self.start, start)
        self.end = min((each for each in (self.end, end) if each is not None), default=None)

    def in_requests(self, request_ids: set[str]) -> None:
        """Tell the search that all its rows are in these few requests."""
        self._requests = request_ids

    def conditions(self) -> list[Condition]:
        return [*(each.check for each in self._filters), *self.checks]

    def page(
        self,
        limit: int,
        after: int | None = None,
        descending: bool = False,
        column: Column[Any] | None = None,
    ) -> Rows:
        """The first rows past `after`: a seq and `column`, or else an envelope or outline."""
        if column is None:
            column = events.c.envelope if self._table is events else actions.c.outline
        start, end = self.start, self.end
        if after is not None and descending:
            end = after if end is None else min(end, after)
        elif after is not None:
            start = max(start, after + 1)
        if end is not None and start >= end:
            return []
        cut = _Cut(self._connection.dialect.name, self._tenant, start, end, descending)
        if self._requests is not None:
            query = cut.whole(self._table, indexed=False).add_columns(column)
            query = query.where(among(self._table.c.request_id, "requests"), *self.conditions())
            return self._run(query.limit(limit), requests=json_list(self._requests))
        if not self._filters:
            query = cut.whole(self._table).add_columns(column).where(*self.checks)
            return self._run(query.limit(limit))
        rarest = self._filters[0]
        if len(self._filters) > 1:
            rarest = self._rarest(cut)
        found = (self._through(each, rarest, cut, column).limit(limit) for each in rarest.ranges)
        rows = {seq: value for query in found for seq, value in self._run(query)}
        return sorted(rows.items(), reverse=descending)[:limit]

    def pages(self, column: Column[Any] | None = None) -> Iterator[Rows]:
        after = None
        while rows := self.page(PAGE_ROWS, after, column=column):
            yield rows
            after = rows[-1][0]

    def _rarest(self, cut: "_Cut") -> _Filter:
        distances = []
        for each in self._filters:
            distances.append(self._distance(each, cut))
            if distances[-1] == float("inf"):
                break
        return self._filters[distances.index(max(distances))]

    def _distance(self, candidate: _Filter, cut: "_Cut") -> float:
        """Estimate how rare a filter is, by how far away its match number `FEW` lies."""
        queries = (cut.of(each).offset(FEW).limit(1) for each in candidate.ranges)
        seqs = [seq for query in queries if (seq := self._connection.scalar(query)) is not None]
        return min((-seq if cut.descending else seq for seq in seqs), default=float("inf"))

    def _through(self, index: _Range, served: _Filter, cut: "_Cut", column: Column[Any]) -> Query:
        if index.column.table is not links:
            return cut.of(index).add_columns(column).where(*self.conditions())
        rest = [each for each in self.conditions() if each is not served.check]
        row = select(column).where(self._table.c.tenant == self._tenant, *rest)
        value = row.where(self._table.c.seq == links.c.seq).correlate(links).scalar_subquery()
        return cut.of(index).add_columns(value).where(value.is_not(None))

    def _run(self, query: Query, **parameters: str) -> Rows:
        return [(seq, value) for seq, value in self._connection.execute(query, parameters)]


class _Cut(NamedTuple):
    """A stretch of the log, and the direction in which it is read."""

    dialect: str
    tenant: str
    start: int
    end: int | None
    descending: bool

    def whole(self, table: Table, *first: Column[Any], indexed: bool = True) -> Query:
        seq = table.c.seq if indexed else table.c.seq + 0
        query = select(table.c.seq).where(table.c.tenant == self.tenant)
        if self.start:
            query = query.where(seq >= self.start)
        if self.end is not None:
            query = query.where(seq < self.end)
        return query.order_by(*(each.desc() if self.descending else each for each in (*first, seq)))

    def of(self, index: _Range) -> Query:
        column, value, conditions = index
        if self.dialect == "sqlite" or column.table is links:
            return self.whole(column.table).where(column == value, *conditions)
        # `BETWEEN x AND x`, ordered by that column, makes PostgreSQL choose that column's index.
        return self.whole(column.table, column).where(column >= value, column <= value, *conditions)
