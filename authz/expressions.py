"""A policy's expressions, evaluated over a call's JSON values without losing a digit."""

import math
import re
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from authz.cel_cost import Shape, most_steps, shape_of
from authz.cel_runtime import Program
from authz.ids import storable
from authz.terms import is_id

MAX_AMOUNT_DIGITS = 40

_PLAIN_PATH = re.compile(r"(args|facts|result)(\.[A-Za-z_]\w*)+", re.ASCII)
_MENTION = re.compile(r"\b(args|facts|result|user|agent|now)\b(?:\.([A-Za-z_]\w*)\b(?!\s*\())?")
_UNHOLDABLE_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_NOT_A_NUMBER = re.compile(r"\s*[+-]?nan(\(\w*\))?\s*", re.IGNORECASE)
_CONVERSION = re.compile(r"\bdouble\s*\(")
_ABSENT = object()


class Unevaluable(Exception):
    """A field is missing, has the wrong type, or holds a value that CEL cannot."""


class _Input:
    """A variable or a field of one, measured and converted once for all the rules that read it."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.shape = shape_of(value)
        self._converted: Any = _ABSENT

    def for_cel(self) -> Any:
        if self._converted is _ABSENT:
            try:
                self._converted = _for_cel(self.value)
            except ValueError:
                self._converted = Unevaluable
        if self._converted is Unevaluable:
            raise Unevaluable
        return self._converted

    @cached_property
    def spells_nan(self) -> bool:
        return _spells_nan(self.value)


class Variables:
    """What the expressions of one call read, by name."""

    def __init__(self, **values: Any) -> None:
        self.values = values
        self._inputs: dict[tuple[str, str], _Input] = {}

    def input(self, key: tuple[str, str]) -> _Input:
        """`key` is a variable and one of its fields, or "" for the whole variable."""
        if (found := self._inputs.get(key)) is None:
            name, field = key
            value = self.values.get(name, _ABSENT)
            if field:
                value = value.get(field, _ABSENT) if isinstance(value, dict) else _ABSENT
            found = self._inputs[key] = _Input(value)
        return found


class Expression:
    """A compiled expression. A plain field, such as `args.amount`, is read without CEL."""

    def __init__(self, source: str, with_result: bool) -> None:
        self.source = source
        self.program = Program(source, with_result=with_result)
        self._path = source.split(".") if _PLAIN_PATH.fullmatch(source) else None
        mentions = dict.fromkeys(_MENTION.findall(source))
        # Only the fields that are named go to CEL, so that an odd value elsewhere changes nothing.
        self.reads: list[tuple[str, str]] = [
            (name, field) for name, field in mentions if not field or (name, "") not in mentions
        ]
        self._converts = _CONVERSION.search(source) is not None
        self.uses_result = any(name == "result" for name, _ in mentions)

    def steps(self, variables: Variables) -> int:
        """The most work that evaluating it can take. A plain field takes none."""
        if self._path is not None:
            return 0
        return _steps(self, *[variables.input(key).shape for key in self.reads])

    def is_true(self, variables: Variables) -> bool:
        value = self._value(variables)
        if not isinstance(value, bool):
            raise Unevaluable
        return value

    def amount(self, variables: Variables) -> Decimal:
        """The value as an amount that a limit adds up: an exact number, not negative."""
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
                value: Any = variables.values
                for part in self._path:
                    value = value[part]
                return value
            data: dict[str, Any] = {}
            for key in self.reads:
                (name, field), given = key, variables.input(key)
                if self._converts and given.spells_nan:
                    raise Unevaluable
                if field and isinstance(variables.values.get(name), dict):
                    data.setdefault(name, {})
                if given.value is not _ABSENT:
                    (data[name] if field else data)[field or name] = given.for_cel()
            return self.program.run(data)
        except (KeyError, TypeError, ValueError):
            raise Unevaluable from None


@lru_cache(maxsize=8192)
def expression(source: str, with_result: bool = False) -> Expression:
    """Compile, or raise `ValueError` with the cause."""
    return Expression(source.strip(), with_result)


@lru_cache(maxsize=65536)
def _steps(priced: Expression, *shapes: Shape) -> int:
    return most_steps(priced.program.tree, dict(zip(priced.reads, shapes, strict=True)))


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
