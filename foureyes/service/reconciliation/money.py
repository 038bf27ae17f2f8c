"""Amounts as statements write them, read exactly."""

import re
from decimal import Decimal
from typing import Literal, NamedTuple

from authz.ids import nfkc

Mark = Literal["point", "comma"]

_CURRENCY = r"(?:[A-Z]{0,2}[$¥€£₹₩₽]|[A-Z]{3}|元|円)"
_AMOUNT = re.compile(
    rf"([-+(]?) ?({_CURRENCY})? ?([-+(]?) ?([0-9.,](?:[0-9.,' ]{{0,60}}[0-9])?)"
    rf" ?(\)?) ?({_CURRENCY})? ?([-)]?)"
)
_PLAIN = re.compile(r"-?[0-9]{1,40}(\.(?:[0-9]{1,2}|[0-9]{4,40}))?")
_WITH_EXPONENT = re.compile(r"-?[0-9](\.[0-9]{1,40})?[Ee][-+][0-9]{1,2}")
_SPELLINGS = str.maketrans({"−": "-", "–": "-", "’": "'"})
_SYMBOLS = {"CNY": "¥", "RMB": "¥", "元": "¥", "CN¥": "¥", "USD": "$", "US$": "$", "EUR": "€"}
_SYMBOLS |= {"GBP": "£"}
_WHOLE = r"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{0}' ][0-9]{{2,3}})*[{0}' ][0-9]{{3}})"
_DIGITS: dict[Mark, re.Pattern[str]] = {
    "point": re.compile(rf"({_WHOLE.format(',')})(?:\.([0-9]+))?"),
    "comma": re.compile(rf"({_WHOLE.format('.')})(?:,([0-9]+))?"),
}


class Amount(NamedTuple):
    """What a text is worth under each decimal mark, or None where it cannot be read that way."""

    point: Decimal | None
    comma: Decimal | None
    currency: str | None = None

    @property
    def is_ambiguous(self) -> bool:
        return None not in (self.point, self.comma) and self.point != self.comma

    @property
    def shown_mark(self) -> Mark | None:
        """The decimal mark that this text proves its column to have."""
        return "point" if self.comma is None else "comma" if self.point is None else None

    def value(self, mark: Mark | None = None) -> Decimal:
        first, second = (self.comma, self.point) if mark == "comma" else (self.point, self.comma)
        value = second if first is None else first
        assert value is not None
        return value


def read_amount(cell: str | Decimal) -> Amount | None:
    """None for what is no amount. A `Decimal` is a spreadsheet's number, which has no spelling."""
    if isinstance(cell, Decimal):
        return Amount(cell, cell)
    if _WITH_EXPONENT.fullmatch(cell):
        return Amount(Decimal(cell), None)
    if plain := _PLAIN.fullmatch(cell):
        value = Decimal(cell)
        return Amount(value, None if plain[1] else value)
    if not (parts := _AMOUNT.fullmatch(nfkc(cell).translate(_SPELLINGS))):
        return None
    outer, before, inner, digits, closing, after, last = parts.groups()
    signs = outer + inner + closing + last
    if signs not in ("", "+", "-", "()"):
        return None
    point, comma = (_value(digits, mark, signs in ("-", "()")) for mark in _DIGITS)
    if point is None and comma is None:
        return None
    currency = before or after
    return Amount(point, comma, _SYMBOLS.get(currency, currency))


def _value(digits: str, mark: Mark, is_negative: bool) -> Decimal | None:
    if not (parts := _DIGITS[mark].fullmatch(digits)):
        return None
    whole = re.sub("[^0-9]", "", parts[1]) or "0"
    return Decimal("-" * is_negative + whole + (f".{parts[2]}" if parts[2] else ""))
