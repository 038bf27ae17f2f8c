"""Reading a statement's ids and amounts in the light of their whole column."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from foureyes.errors import Invalid
from foureyes.service.reconciliation.money import Mark, read_amount
from foureyes.service.reconciliation.request import Pair, Reconciliation
from foureyes.service.reconciliation.statement import bad_file, text_of
from foureyes.service.reconciliation.workbook import EXCEL_DIGITS, Cell
from ledger import codec

_ROUNDED_ID = re.compile(r"[0-9][.,][0-9]+[Ee]\+[0-9]{2}")
_WHOLE_NUMBER = re.compile(r"([0-9]+)\.0+")
_NUMBER_AS_TEXT = re.compile(r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,40})?")
_SEPARATOR = "\x1f"


def key_of_row(line: int, cells: list[Cell]) -> str | None:
    for cell in cells:
        is_long_number = isinstance(cell, Decimal) and cell.adjusted() >= EXCEL_DIGITS
        if is_long_number or _ROUNDED_ID.fullmatch(text_of(cell)):
            raise bad_file(
                f"Line {line} has the id {text_of(cell)}, whose last digits a spreadsheet has "
                "lost. Use the file as it was downloaded, or import that column as text."
            )
    return key_of(list(map(text_of, cells)))


def key_of(values: list[Any]) -> str | None:
    """None if a part is absent. Case counts: another spelling may be another payment."""
    texts = [_text(value).strip() for value in values]
    whole = (number[1] if (number := _WHOLE_NUMBER.fullmatch(each)) else each for each in texts)
    key = _SEPARATOR.join(whole).encode(errors="backslashreplace").decode()
    return key if all(texts) else None


def shown_key(key: str | None) -> str | None:
    return key and key.replace(_SEPARATOR, " / ")


def number_in(value: Any) -> Decimal | None:
    """An action's number, which it may hold as text. "007" is no number."""
    is_text = isinstance(value, str) and _NUMBER_AS_TEXT.fullmatch(value)
    return Decimal(value) if is_text or type(value) in (int, Decimal) else None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else codec.dumps(value).decode()


class Column:
    """One column to compare. It is shown all values of both sides before it compares any."""

    def __init__(self, pair: Pair, wanted: Reconciliation) -> None:
        self.name, self.field = pair
        self._wanted = wanted
        self._compares_currency = any("currenc" in each.lower() for each in wanted.compare)
        self._marks: set[Mark | None] = set()
        self._currencies: set[str | None] = set()
        self._first_lines: dict[bool, int] = {}
        """By whether it is negative, the first line with such an amount."""
        self._ledger_has_negatives = False

    def see_cell(self, line: int, cell: Cell) -> None:
        if amount := read_amount(cell):
            self._marks.add(amount.shown_mark)
            self._currencies.add(amount.currency)
            if value := amount.value():
                self._first_lines.setdefault(value < 0, line)

    def see_field(self, value: Any) -> None:
        self._ledger_has_negatives |= (number_in(value) or 0) < 0

    @property
    def is_negated(self) -> bool:
        """Whether the statement writes as negative what the tool was given as positive."""
        if self._wanted.sign:
            return self._wanted.sign == "negative" and True in self._first_lines
        return True in self._first_lines and not self._ledger_has_negatives

    def agrees(self, line: int, cell: Cell, value: Any) -> bool:
        if (number := number_in(value)) is not None and read_amount(cell):
            return self.amount(line, cell) == number
        text = text_of(cell)
        return (text.lower() if isinstance(value, bool) else text) == _text(value).strip()

    def likeness(self, line: int, cell: Cell) -> Decimal | str:
        """Equal to `likeness_of_field` for a value that the cell may agree with."""
        with suppress(Invalid):
            if (amount := self.amount(line, cell)) is not None:
                return amount
        return text_of(cell)

    @staticmethod
    def likeness_of_field(value: Any) -> Decimal | str:
        number = number_in(value)
        return _text(value).strip() if number is None else number

    def amount(self, line: int, cell: Cell) -> Decimal | None:
        if (amount := read_amount(cell)) is None:
            return None
        marks = self._marks - {None}
        mark = self._wanted.decimal or (marks.pop() if len(marks) == 1 else None)
        if amount.is_ambiguous and mark is None:
            raise bad_file(
                f"Line {line} has {cell}, which may be {amount.point} or {amount.comma}. "
                "Name the decimal mark: --decimal point, or --decimal comma."
            )
        currencies = sorted(filter(None, self._currencies))
        if len(currencies) > 1 and not self._compares_currency:
            raise bad_file(
                f"The column {self.name!r} has several currencies: {', '.join(currencies)}. "
                "Keep one with --only, or --compare the currency too."
            )
        if self.is_negated and len(self._first_lines) > 1 and not self._wanted.sign:
            raise bad_file(
                f"The column {self.name!r} is negative on line {self._first_lines[True]} and "
                f"positive on line {self._first_lines[False]}. Say how it writes this tool's "
                "amounts with --sign negative or --sign positive, or keep only its rows with "
                "--only."
            )
        value = amount.value(mark)
        return value.copy_negate() if self.is_negated else value
