"""Putting a statement's rows beside the ledger's actions, in a scratch database on disk."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import groupby
from typing import Any, Literal, NamedTuple

from typing_extensions import TypedDict

from foureyes.errors import Invalid
from foureyes.service.reconciliation.claimed import Ran
from foureyes.service.reconciliation.columns import Column, key_of, key_of_row, shown_key
from foureyes.service.reconciliation.money import read_amount
from foureyes.service.reconciliation.request import Reconciliation
from foureyes.service.reconciliation.statement import Entry, text_of
from foureyes.service.reconciliation.workbook import Cell
from ledger import codec

MAX_WITHOUT_KEY = 10_000
"""How many actions with no value to match on are looked for in other ways."""
MAX_UNDER_ONE_KEY = 1000
MAX_NAMED = 20
"""How many lines and actions one item names."""

Kind = Literal["unapproved", "missing", "doubled", "differs", "unknown", "skipped"]
Why = Literal[
    "no_action",
    "no_id",
    "outside_period",
    "not_in_statement",
    "no_value",
    "erased",
    "more_rows",
    "values",
    "failed",
    "same_id",
    "named",
    "same_values",
    "undecided",
    "total",
    "remark",
    "header",
    "filter",
]


class Discrepancy(TypedDict):
    """`statement` and `ledger` are by column: the compared values of one row and one action."""

    key: str | None
    why: Why
    lines: list[int]
    action_ids: list[str]
    statement: dict[str, str]
    ledger: dict[str, Any]
    offer: Literal["succeeded", "failed"] | None


class _Line(NamedTuple):
    number: int
    cells: list[Cell]


class _Action(NamedTuple):
    id: str
    status: str
    values: list[Any]
    erased: bool
    settled: bool
    """A person said what became of it."""


_TABLES = """
CREATE TABLE lines (line INTEGER PRIMARY KEY, key TEXT, cells BLOB, names TEXT);
CREATE TABLE actions (seq INTEGER PRIMARY KEY, key TEXT, in_period INTEGER, action BLOB);
CREATE TABLE items (kind TEXT, place INTEGER, item BLOB);
"""
_OPEN = ("unknown", "running")


class Matching:
    """Give it the actions, then the rows, then call `finish`."""

    def __init__(self, wanted: Reconciliation, scratch: sqlite3.Connection) -> None:
        self._scratch, self._keys = scratch, len(wanted.match)
        self._fields = [pair.other for pair in wanted.pairs]
        self.columns = [Column(pair, wanted) for pair in wanted.pairs[self._keys :]]
        self.counts = Counter[str]()
        self._without_key: dict[int, _Action] = {}
        self._by_id: dict[str, list[int]] = defaultdict(list)
        """Those without a key, by their own id and their business id."""
        self._found_by: dict[str, Why] = {}
        self._undecided: list[_Action] = []
        self._has_row_without_id = False
        self.unexplained_line: int | None = None
        """The first row that no action was found for."""
        scratch.executescript(_TABLES)

    def add_actions(self, actions: Iterable[Ran]) -> None:
        absent, has_results = set(self._fields), False
        for action, values, in_period, erased in actions:
            key, compared = key_of(values[: self._keys]), values[self._keys :]
            kept = _Action(action.id, action.status, compared, erased, bool(action.resolved_by))
            if action.status == "succeeded" and not (erased or action.resolved_by):
                has_results = True
                absent -= {f for f, v in zip(self._fields, values, strict=True) if v is not None}
            for column, value in zip(self.columns, compared, strict=True):
                column.see_field(value)
            may_have_run = in_period and action.status != "failed"
            if key is None and may_have_run and len(self._without_key) < MAX_WITHOUT_KEY:
                self._without_key[action.seq] = kept
                for name in filter(None, (action.id, action.business_id)):
                    self._by_id[name].append(action.seq)
            row = (action.seq, key, in_period, codec.dumps(kept))
            self._scratch.execute("INSERT INTO actions VALUES (?, ?, ?, ?)", row)
        if has_results and absent:
            raise Invalid("invalid_input", f"No action has {min(absent)}. Check its spelling.")

    def add_rows(self, entries: Iterable[Entry]) -> None:
        sums = [Decimal()] * len(self.columns)
        for line, values, cells, skip in entries:
            compared = values[self._keys :]
            key = None if skip else key_of_row(line, values[: self._keys])
            amounts = [each and each.value() for each in map(read_amount, compared)]
            if not skip and key is None and self._is_bare_total(cells, amounts, sums):
                skip = "total"
            if skip == "filter":
                self.counts["skipped"] += 1
            elif skip:
                self._add("skipped", skip, None, [_Line(line, compared)], [])
            else:
                self.counts["rows"] += 1
                sums = [total + (each or 0) for total, each in zip(sums, amounts, strict=True)]
                for column, cell in zip(self.columns, compared, strict=True):
                    column.see_cell(line, cell)
                names = next((c for c in cells if c in self._by_id), None) if self._by_id else None
                row = (line, key, codec.dumps(compared), names)
                self._scratch.execute("INSERT INTO lines VALUES (?, ?, ?, ?)", row)

    def finish(self) -> None:
        self._scratch.executescript(
            "CREATE INDEX lines_by_key ON lines (key); CREATE INDEX actions_by_key ON actions (key)"
        )
        self._find_keys()
        both = self._scratch.execute(
            "SELECT key, 0, line, cells FROM lines UNION ALL "
            "SELECT key, 2 - in_period, seq, action FROM actions ORDER BY 1"
        )
        for key, group in groupby(both, lambda row: row[0]):
            if key is None:
                for _, side, number, data in group:
                    self._without_a_key(side, number, data)
            else:
                self._under_one_key(key, group)
        # An unknown action is offered as failed only if no row is left that could be it.
        for action in self._undecided:
            if self.counts["unapproved"] or not self.counts["rows"]:
                self._add("unknown", "undecided", None, [], [action])
            else:
                self._add("unknown", "not_in_statement", None, [], [action], "failed")
        self._scratch.execute("CREATE INDEX items_in_order ON items (kind, place)")

    def items(self, kind: Kind) -> Iterator[bytes]:
        """As JSON, in the order of the statement."""
        query = "SELECT item FROM items WHERE kind = ? ORDER BY place"
        return (item for (item,) in self._scratch.execute(query, (kind,)))

    def _is_bare_total(self, cells: list[Cell], amounts: list[Any], sums: list[Decimal]) -> bool:
        """A row with no id and no label, and nothing but numbers, one of them its column's sum."""
        has_sum = any(each and each == total for each, total in zip(amounts, sums, strict=True))
        only_numbers = all(read_amount(cell) for cell in cells if cell != "")
        return has_sum and only_numbers and self.counts["rows"] > 1

    def _find_keys(self) -> None:
        """An action with no result has no `result.refund_id`. It gets that of the row that fits it.

        A row fits if it names the action or its business id, or else if it has the same values.
        Each must be the other's only fit.
        """
        if not self._without_key:
            return
        known = [at for at, each in enumerate(self.columns) if not each.field.startswith("result.")]
        alike = defaultdict(list)
        for seq, action in self._without_key.items():
            # One that succeeded and gave no id is a fault to report, and no riddle to solve.
            has_no_result = action.settled or action.status in _OPEN
            if known and has_no_result and not action.erased:
                alike[tuple(Column.likeness_of_field(action.values[at]) for at in known)].append(
                    seq
                )
        unclaimed = self._scratch.execute(
            "SELECT line, key, cells, names FROM lines WHERE key IS NOT NULL "
            "AND NOT EXISTS (SELECT 1 FROM actions WHERE actions.key = lines.key)"
        )
        fits: dict[Why, dict[int, set[str]]] = {"named": {}, "same_values": {}}
        for line, key, data, names in unclaimed:
            cells = _cells(data)
            seqs = self._by_id.get(names) or alike.get(
                tuple(self.columns[at].likeness(line, cells[at]) for at in known), []
            )
            if len(seqs) == 1:
                keys = fits["named" if names else "same_values"].setdefault(seqs[0], set())
                if len(keys) < 2:
                    keys.add(key)
        for seq, action in self._without_key.items():
            why: Why = "named" if seq in fits["named"] else "same_values"
            if len(keys := fits[why].get(seq, set())) == 1:
                self._found_by[action.id] = why
                self._scratch.execute("UPDATE actions SET key = ? WHERE seq = ?", (*keys, seq))

    def _without_a_key(self, side: int, number: int, data: bytes) -> None:
        if side == 0:
            self._has_row_without_id = True
            self._add("unapproved", "no_id", None, [_Line(number, _cells(data))], [])
        elif side == 1:
            action = _Action(*codec.loads(data))
            if action.status == "succeeded":
                self._add("missing", "erased" if action.erased else "no_value", None, [], [action])
            elif action.status == "unknown" and number in self._without_key:
                self._undecided.append(action)
            elif action.status == "unknown":
                self._add("unknown", "undecided", None, [], [action])

    def _under_one_key(self, key: str, group: Iterable[Any]) -> None:
        lines: list[_Line] = []
        actions: list[_Action] = []
        nearby: list[_Action] = []
        for _, side, number, data in group:
            if side == 0:
                lines.append(_Line(number, _cells(data)))
            else:
                (actions if side == 1 else nearby).append(_Action(*codec.loads(data)))
            if len(lines) + len(actions) + len(nearby) > MAX_UNDER_ONE_KEY:
                raise Invalid(
                    "invalid_input",
                    f"Over {MAX_UNDER_ONE_KEY:,} rows and actions have the id {shown_key(key)!r}. "
                    "Match on a column that tells them apart.",
                )
        ran = [each for each in actions if each.status != "failed"]
        ran.sort(key=lambda each: each.status in _OPEN)
        if lines and not ran:
            if actions:
                self._add("differs", "failed", key, lines, actions)
            else:
                why: Why = "outside_period" if nearby else "no_action"
                self._add("unapproved", why, key, lines, nearby)
        elif len(lines) > len(ran):
            self._add("doubled", "more_rows", key, lines, ran)
            for action in ran:
                if action.status == "unknown":
                    self._add("unknown", "undecided", key, lines, [action])
        else:
            self._pair(key, lines, ran)

    def _pair(self, key: str, lines: list[_Line], actions: list[_Action]) -> None:
        """Several refunds may share an order's id. Those that agree are paired first."""
        left = []
        for line in lines:
            agreeing = (each for each in actions if self._agree(line, each))
            if (action := next(agreeing, None)) is None:
                left.append(line)
                continue
            actions.remove(action)
            why = self._found_by.get(action.id, "same_id")
            if action.status == "unknown":
                self._add("unknown", why, key, [line], [action], "succeeded")
            # Equal amounts are only a hint, until a person has confirmed it.
            if why == "same_values" and not action.settled:
                self._add("unapproved", why, key, [line], [action])
            elif action.status != "unknown":
                self.counts["matched"] += 1
        for line in left:
            self._add("differs", "values", key, [line], [action := actions.pop(0)])
            if action.status == "unknown":
                self._add("unknown", "undecided", key, [line], [action])
        for action in actions:
            if action.status == "succeeded":
                self._add("missing", "not_in_statement", key, [], [action])
            elif action.status == "unknown" and self._has_row_without_id:
                self._add("unknown", "undecided", key, [], [action])
            elif action.status == "unknown":
                offer: Any = "failed" if self.counts["rows"] else None
                self._add("unknown", "not_in_statement", key, [], [action], offer)

    def _agree(self, line: _Line, action: _Action) -> bool:
        has_no_result = action.settled or action.status in _OPEN
        return all(
            (value is None and has_no_result and column.field.startswith("result."))
            or column.agrees(line.number, cell, value)
            for column, cell, value in zip(self.columns, line.cells, action.values, strict=True)
        )

    def _add(
        self,
        kind: Kind,
        why: Why,
        key: str | None,
        lines: list[_Line],
        actions: list[_Action],
        offer: Literal["succeeded", "failed"] | None = None,
    ) -> None:
        names = [column.name for column in self.columns]
        numbers = sorted(line.number for line in lines)[:MAX_NAMED]
        item: Discrepancy = {
            "key": shown_key(key),
            "why": why,
            "lines": numbers,
            "action_ids": [action.id for action in actions[:MAX_NAMED]],
            "statement": dict(zip(names, map(text_of, lines[0].cells), strict=True))
            if lines
            else {},
            "ledger": dict(zip(names, actions[0].values, strict=True)) if actions else {},
            "offer": offer,
        }
        self.counts[kind] += 1
        if kind == "unapproved" and not actions:
            self.unexplained_line = min(numbers[0], self.unexplained_line or numbers[0])
        row = (kind, numbers[0] if numbers else None, codec.dumps(item))
        self._scratch.execute("INSERT INTO items VALUES (?, ?, ?)", row)


def _cells(data: bytes) -> list[Cell]:
    return [cell if isinstance(cell, str) else Decimal(cell) for cell in codec.loads(data)]
