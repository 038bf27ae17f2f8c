"""CEL, made strict where it would be quietly wrong about JSON values.

In plain CEL `"600" == 600` is false, `80 / 100` is 0 and `50 + 0.5` is an error. Here the first is
an error, which counts as a match, and the others are ordinary arithmetic.
"""

import operator
import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from itertools import product
from typing import Any
from zoneinfo import ZoneInfo

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings
from google.protobuf.message import DecodeError

from authz.cel_syntax import read_tree

_T = cel.Type
_OBJECT = _T.Map(_T.STRING, _T.DYN)
_VARIABLES = {
    "args": _OBJECT,
    "facts": _OBJECT,
    "user": _T.STRING,
    "agent": _T.STRING,
    "now": _T.TIMESTAMP,
    "said": _T.List(_T.STRING),
}
_OF_EARLIER_CALL = {"result": _T.DYN, "arguments": _OBJECT, "tool": _T.STRING}
VARIABLE_NAMES = (*_VARIABLES, *_OF_EARLIER_CALL)
TIME_IN_ZONE = "timestamp_in_zone"
"""What `timestamp` stands for in a policy that states its time zone."""
_OFFSET = re.compile(r"[+-][0-9]{2}:[0-9]{2}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_EXTENSIONS = [ext_strings.ExtStrings()]
_NUMBERS = list(product([_T.INT, _T.DOUBLE], repeat=2))
_MIXED = [(_T.INT, _T.DOUBLE), (_T.DOUBLE, _T.INT)]
_SCALARS = [_T.INT, _T.DOUBLE, _T.STRING, _T.BOOL]
_COMPARABLE = [
    *_NUMBERS,
    *((kind, kind) for kind in (_T.STRING, _T.BOOL, _T.LIST, _T.MAP, _T.TYPE)),
    *((kind, _T.NULL) for kind in (*_SCALARS, _T.LIST, _T.MAP, _T.NULL)),
]
_CONTAINED = [*((kind, _T.LIST) for kind in _SCALARS), (_T.STRING, _T.MAP)]

# The library cannot replace an operator, so the syntax tree calls ours by other names.
_RENAMED = {"_==_": "strict_eq", "_!=_": "strict_ne", "@in": "strict_in", "_/_": "exact_div"}
_CAUSE = re.compile(r"<input>:\d+:\d+: (.*?)(?: \(in container ''\))?$", re.MULTILINE)


def _contains(item: Any, container: Any) -> bool:
    kinds = (int, float) if type(item) in (int, float) else (type(item),)
    alike = [member for member in container if type(member) in kinds]
    if container and not alike:
        raise TypeError("the value and the list are of different types")
    return item in alike


def _in_decimal(operation: Callable[[Decimal, Decimal], Decimal]) -> Callable[..., float]:
    return lambda left, right: float(operation(Decimal(repr(left)), Decimal(repr(right))))


def _declare(name: str, result: Any, pairs: list[Any], function: Callable[..., Any]) -> Any:
    overloads = [
        cel.Overload(f"{name}{number}", result, list(pair), impl=function)
        for number, pair in enumerate(pairs)
    ]
    return cel.FunctionDecl(name, overloads)


def zone_named(name: str) -> tzinfo | None:
    """Takes a name such as `Asia/Shanghai`, or an offset such as `+08:00`."""
    try:
        return datetime.strptime(name, "%z").tzinfo if _OFFSET.fullmatch(name) else ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        return None


def _time_in_zone(zone: str, time: str | int | datetime) -> datetime:
    if isinstance(time, int):
        return datetime.fromtimestamp(time, UTC)
    if isinstance(time, str):
        if not _DATE.match(time):
            raise ValueError("a time begins with its date")
        time = datetime.fromisoformat(time)
    return time.replace(tzinfo=time.tzinfo or zone_named(zone)).astimezone(UTC)


def _sum(numbers: list[Any]) -> int | float:
    if any(type(each) not in (int, float) for each in numbers):
        raise TypeError("only numbers can be added up")
    total = sum([Decimal(repr(each)) for each in numbers], Decimal(0))
    return int(total) if total == int(total) and abs(total) < 2**63 else float(total)


_TIMES = [(_T.STRING, kind) for kind in (_T.STRING, _T.INT, _T.TIMESTAMP)]
_ADDED = [
    _declare(TIME_IN_ZONE, _T.TIMESTAMP, _TIMES, _time_in_zone),
    _declare("sum", _T.DYN, [(_T.LIST,)], _sum),
]
_checkers = {
    key: cel.NewEnv(variables=_VARIABLES | more, extensions=_EXTENSIONS, functions=_ADDED)
    for key, more in (("call", {}), ("result", {"result": _T.DYN}), ("where", _OF_EARLIER_CALL))
}
_runtime = cel.NewEnv(
    config=cel.NewEnvConfigFromYaml(
        "stdlib: {exclude_functions: [{name: _+_}, {name: _-_}, {name: _*_}]}"
    ),
    variables=_VARIABLES | _OF_EARLIER_CALL,
    extensions=_EXTENSIONS,
    functions=[
        *_ADDED,
        _declare("strict_eq", _T.BOOL, _COMPARABLE, operator.eq),
        _declare("strict_ne", _T.BOOL, _COMPARABLE, operator.ne),
        _declare("strict_in", _T.BOOL, _CONTAINED, _contains),
        _declare("exact_div", _T.DOUBLE, _NUMBERS, _in_decimal(operator.truediv)),
        _declare("_+_", _T.DOUBLE, _MIXED, _in_decimal(operator.add)),
        _declare("_-_", _T.DOUBLE, _MIXED, _in_decimal(operator.sub)),
        _declare("_*_", _T.DOUBLE, _MIXED, _in_decimal(operator.mul)),
    ],
)


class Program:
    """A compiled expression. Raises `ValueError` if the source is not valid CEL."""

    def __init__(self, source: str, *, with_result: bool, in_where: bool = False) -> None:
        checker = _checkers["where" if in_where else "result" if with_result else "call"]
        self.may_be_condition = True
        try:
            self.may_be_condition = checker.compile(source).return_type() in (_T.BOOL, _T.DYN)
        except RuntimeError as error:
            for cause in _CAUSE.findall(str(error)) or ["it is too long or too deep"]:
                if not cause.endswith(("'(int, double)'", "'(double, int)'")):
                    raise ValueError(f"not a valid expression: {cause}") from None
        parsed = checker.compile(source, disable_check=True).serialize()
        try:
            self.tree, strict = read_tree(parsed, _RENAMED)
        except DecodeError:
            raise ValueError("not a valid expression: it is too deep") from None
        self._program = _runtime.deserialize(strict)

    def run(self, variables: dict[str, Any]) -> Any:
        """The value, or `ValueError`. The library returns its errors as truthy values."""
        try:
            value = self._program.eval(data=variables)
            if value.type() not in (_T.ERROR, _T.UNKNOWN):
                return value.plain_value()
        except RuntimeError:
            pass
        raise ValueError("the expression could not be evaluated")
