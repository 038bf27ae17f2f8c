"""A policy's expressions, evaluated over a call's JSON values without losing a digit."""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from authz.cel_cost import Shape, most_steps, shape_of
from authz.cel_runtime import VARIABLE_NAMES, Program
from authz.cel_syntax import Node
from authz.ids import storable
from authz.labels import is_label_value
from authz.terms import is_id

MAX_AMOUNT_DIGITS = 40

_PLAIN_PATH = re.compile(r"(args|facts|result)(\.[A-Za-z_]\w*)+", re.ASCII)
_UNHOLDABLE_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_NOT_A_NUMBER = re.compile(r"\s*[+-]?nan(\(\w*\))?\s*", re.IGNORECASE)
_ABSENT = object()

Read = tuple[str, str]
"""A variable and one of its fields, or "" for the whole variable."""


class Unevaluable(Exception):
    """A field is missing, has the wrong type, or holds a value that CEL cannot."""


class _Input:
    """A variable or a field of one, converted once for all the rules that read it."""

    def __init__(self, value: Any) -> None:
        self.value = value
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


class Variables(dict[Read, _Input]):
    """What the expressions of one call can read. Each input is looked up when first wanted."""

    def __init__(self, **given: Any) -> None:
        self.given = given

    def __missing__(self, read: Read) -> _Input:
        name, field = read
        value = self.given.get(name, _ABSENT)
        if field:
            value = value.get(field, _ABSENT) if isinstance(value, dict) else _ABSENT
        self[read] = found = _Input(value)
        return found


class Expression:
    """A compiled expression. A plain field, such as `args.amount`, is read without CEL."""

    def __init__(self, source: str, with_result: bool, in_where: bool = False) -> None:
        self.source = source
        self.program = Program(source, with_result=with_result, in_where=in_where)
        self.plain_path = source.split(".") if _PLAIN_PATH.fullmatch(source) else None
        named = dict.fromkeys(_reads(self.program.tree))
        # Only the fields that are named go to CEL, so that an odd value elsewhere changes nothing.
        self.reads = [(name, field) for name, field in named if not (field and (name, "") in named)]
        self.uses_result = any(name == "result" for name, _ in named)
        self._converts = any(node[:2] == ("call", "double") for node in self.program.tree.walk())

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

    def label(self, variables: Variables) -> str | None:
        """The value as a label, or None. A list gives a label only if its items are all alike."""
        try:
            value = self._value(variables)
        except Unevaluable:
            return None
        items = value if isinstance(value, list) else [value]
        texts = {str(each).lower() if isinstance(each, bool) else _id_text(each) for each in items}
        return text if len(texts) == 1 and is_label_value(text := texts.pop()) else None

    def _value(self, variables: Variables) -> Any:
        try:
            if self.plain_path is not None:
                value: Any = variables.given
                for part in self.plain_path:
                    value = value[part]
                return value
            data: dict[str, Any] = {}
            for read in self.reads:
                (name, field), found = read, variables[read]
                if self._converts and found.spells_nan:
                    raise Unevaluable
                holder = data
                if field and isinstance(variables.given.get(name), dict):
                    holder = data.setdefault(name, {})
                if found.value is not _ABSENT:
                    holder[field or name] = found.for_cel()
            return self.program.run(data)
        except (KeyError, TypeError, ValueError):
            raise Unevaluable from None


@lru_cache(maxsize=8192)
def expression(source: str, with_result: bool = False, *, in_where: bool = False) -> Expression:
    """Compile, or raise `ValueError` with the cause. A fact's `where` reads an earlier call too."""
    return Expression(source.strip(), with_result, in_where)


class Prices:
    """The most steps that each of some expressions can take on a call. None takes none."""

    def __init__(self, expressions: Sequence[Expression | None]) -> None:
        self._priced = [None if each is None or each.plain_path else each for each in expressions]
        self._reads = list({read for each in self._priced if each for read in each.reads})
        self._of_shapes = lru_cache(maxsize=256)(self._work_out)

    def __call__(self, variables: Variables) -> list[int]:
        if not self._reads:
            return self._of_shapes()
        return self._of_shapes(*[shape_of(variables[read].value) for read in self._reads])

    def _work_out(self, *shapes: Shape) -> list[int]:
        known = dict(zip(self._reads, shapes, strict=True))
        return [
            most_steps(each.program.tree, {read: known[read] for read in each.reads}) if each else 0
            for each in self._priced
        ]


def _reads(node: Node) -> Iterator[Read]:
    is_field = node.kind in ("field", "has") and node.children[0].kind == "name"
    variable = node.children[0] if is_field else node
    if variable.kind == "name" and variable.value in VARIABLE_NAMES:
        yield variable.value, node.value if is_field else ""
    else:
        for child in node.children:
            yield from _reads(child)


def _id_text(value: Any) -> str:
    if type(value) in (float, Decimal):
        number = Decimal(str(value))
        if not number.is_finite() or abs(number.adjusted()) > 256:
            return ""
        return str(int(number) if number == int(number) else number)
    return str(value) if type(value) in (str, int) else ""


def _spells_nan(value: Any) -> bool:
    """Whether `double()` would make NaN of some text in it. NaN would pass every bound."""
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
