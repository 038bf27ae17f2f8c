"""A policy's expressions, evaluated over a call's JSON values without losing a digit."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from heapq import nlargest
from typing import Any

from authz.cel_runtime import Program
from authz.ids import storable
from authz.terms import is_id

MAX_AMOUNT_DIGITS = 40
MAX_COMPARISONS = 1_000_000

_PLAIN_PATH = re.compile(r"(args|facts|result)(\.[A-Za-z_]\w*)+", re.ASCII)
_MENTION = re.compile(r"\b(args|facts|result|user|agent|now)\b(?:\.([A-Za-z_]\w*)\b(?!\s*\())?")
_UNHOLDABLE_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_NOT_A_NUMBER = re.compile(r"\s*[+-]?nan(\(\w*\))?\s*", re.IGNORECASE)
_CONVERSION = re.compile(r"\bdouble\s*\(")
_SEARCH_IN_LOOP = re.compile(r"\.\s*(all|exists|exists_one|filter|map)\s*\(.*\bin\b", re.DOTALL)

Variables = dict[str, Any]


class Unevaluable(Exception):
    """A field is missing, has the wrong type, or holds a value that CEL cannot."""


class Expression:
    def __init__(self, source: str, with_result: bool) -> None:
        self.source = source
        self.program = Program(source, with_result=with_result)
        self._path = source.split(".") if _PLAIN_PATH.fullmatch(source) else None
        mentions = _MENTION.findall(source)
        # Only the fields that are named go to CEL, so that an odd value elsewhere changes nothing.
        self._whole = {name for name, field in mentions if not field}
        self._fields: dict[str, set[str]] = {}
        for name, field in mentions:
            if name not in self._whole:
                self._fields.setdefault(name, set()).add(field)
        self._converts = _CONVERSION.search(source) is not None
        self._searches_in_loop = _SEARCH_IN_LOOP.search(source) is not None
        self.uses_result = any(name == "result" for name, _ in mentions)

    def is_true(self, variables: Variables) -> bool:
        value = self._value(variables)
        if not isinstance(value, bool):
            raise Unevaluable
        return value

    def amount(self, variables: Variables) -> Decimal:
        """A term of a sum: an exact number, not negative."""
        value = self._value(variables)
        if type(value) not in (int, float, Decimal):
            raise Unevaluable
        # Binary arithmetic leaves noise past the fifteenth digit.
        amount = Decimal(f"{value:.15g}" if isinstance(value, float) else value)
        if not amount.is_finite() or amount < 0:
            raise Unevaluable
        if max(amount.adjusted(), -int(amount.as_tuple().exponent)) > MAX_AMOUNT_DIGITS:
            raise Unevaluable
        return amount

    def ids(self, variables: Variables) -> list[str]:
        """The value as ids. What is missing, or is no id, gives none."""
        try:
            value = self._value(variables)
        except Unevaluable:
            return []
        texts = map(_id_text, value if isinstance(value, list) else [value])
        # A line feed after an order number must not hide it from the guards and limits.
        return [text if is_id(text) else storable(text) for text in texts if text]

    def _value(self, variables: Variables) -> Any:
        try:
            if self._path is not None:
                value: Any = variables
                for key in self._path:
                    value = value[key]
                return value
            data = {name: _for_cel(variables[name]) for name in self._whole if name in variables}
            for name, fields in self._fields.items():
                source = variables.get(name)
                if isinstance(source, dict):
                    data[name] = {key: _for_cel(source[key]) for key in fields if key in source}
            if self._converts and _spells_nan(data):
                raise Unevaluable
            if self._searches_in_loop and math.prod(nlargest(2, _lengths(data))) > MAX_COMPARISONS:
                raise Unevaluable
            return self.program.run(data)
        except (KeyError, TypeError, ValueError):
            raise Unevaluable from None


@lru_cache(maxsize=8192)
def expression(source: str, with_result: bool = False) -> Expression:
    """Compile, or raise `ValueError` with the cause."""
    return Expression(source.strip(), with_result)


def _id_text(value: Any) -> str:
    if type(value) in (float, Decimal):
        number = Decimal(str(value))
        if not number.is_finite() or abs(number.adjusted()) > 256:
            return ""
        return str(int(number) if number == int(number) else number)
    return str(value) if type(value) in (str, int) else ""


def _spells_nan(value: Any) -> bool:
    """`double("NaN")` is neither over nor under any bound, so it would pass every rule."""
    if isinstance(value, dict | list):
        return any(map(_spells_nan, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and _NOT_A_NUMBER.fullmatch(value) is not None


def _lengths(value: Any) -> Iterator[int]:
    """Of each list and object. CEL bounds its loops, but not a search within one."""
    if isinstance(value, dict | list):
        yield len(value)
        for each in value.values() if isinstance(value, dict) else value:
            yield from _lengths(each)


def _for_cel(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        if _UNHOLDABLE_TEXT.search(value):
            raise ValueError("CEL cuts text at NUL")
    elif kind is dict:
        return {_for_cel(key): _for_cel(item) for key, item in value.items()}
    elif kind is list:
        return [_for_cel(item) for item in value]
    elif kind is int or kind is Decimal:
        return _number_for_cel(value)
    return value


def _number_for_cel(number: int | Decimal) -> int | float:
    if not -(2**63) <= number < 2**63:
        raise ValueError("CEL has no number so large")
    if number == int(number):
        return int(number)
    nearest = float(number)
    if not math.isfinite(nearest) or Decimal(repr(nearest)) != number:
        raise ValueError("CEL would round this number")
    return nearest
