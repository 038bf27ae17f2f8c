"""CEL, made strict where it would be quietly wrong about JSON values.

In plain CEL `"600" == 600` is false, `80 / 100` is 0 and `50 + 0.5` is an error. Here the first is
an error, which counts as a match, and the others are ordinary arithmetic.
"""

import operator
import re
from collections.abc import Callable
from decimal import Decimal
from itertools import product
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

_T = cel.Type
_OBJECT = _T.Map(_T.STRING, _T.DYN)
_VARIABLES = {
    "args": _OBJECT,
    "facts": _OBJECT,
    "user": _T.STRING,
    "agent": _T.STRING,
    "now": _T.TIMESTAMP,
}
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

# The library cannot replace an operator, so calls are renamed in the parsed form. The names keep
# their length, and the framing bytes around them cannot belong to a string literal.
_RENAMED = {"_==_": "_eq_", "_!=_": "_ne_", "@in": "@is", "_/_": "_:_"}
_CAUSE = re.compile(r"<input>:\d+:\d+: (.*?)(?: \(in container ''\))?$", re.MULTILINE)


def _contains(item: Any, container: Any) -> bool:
    kinds = {_kind(member) for member in container}
    if kinds and _kind(item) not in kinds:
        raise TypeError("the value and the list are of different types")
    return any(_kind(member) is _kind(item) and member == item for member in container)


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)


def _in_decimal(operation: Callable[[Decimal, Decimal], Decimal]) -> Callable[..., float]:
    return lambda left, right: float(operation(Decimal(repr(left)), Decimal(repr(right))))


def _declare(name: str, result: Any, pairs: list[Any], function: Callable[..., Any]) -> Any:
    overloads = [
        cel.Overload(f"{name}{number}", result, list(pair), impl=function)
        for number, pair in enumerate(pairs)
    ]
    return cel.FunctionDecl(name, overloads)


_checkers = {
    False: cel.NewEnv(variables=_VARIABLES, extensions=_EXTENSIONS),
    True: cel.NewEnv(variables={**_VARIABLES, "result": _T.DYN}, extensions=_EXTENSIONS),
}
_runtime = cel.NewEnv(
    config=cel.NewEnvConfigFromYaml(
        "stdlib: {exclude_functions: [{name: _+_}, {name: _-_}, {name: _*_}]}"
    ),
    variables={**_VARIABLES, "result": _T.DYN},
    extensions=_EXTENSIONS,
    functions=[
        _declare("_eq_", _T.BOOL, _COMPARABLE, operator.eq),
        _declare("_ne_", _T.BOOL, _COMPARABLE, operator.ne),
        _declare("@is", _T.BOOL, _CONTAINED, _contains),
        _declare("_:_", _T.DOUBLE, _NUMBERS, _in_decimal(operator.truediv)),
        _declare("_+_", _T.DOUBLE, _MIXED, _in_decimal(operator.add)),
        _declare("_-_", _T.DOUBLE, _MIXED, _in_decimal(operator.sub)),
        _declare("_*_", _T.DOUBLE, _MIXED, _in_decimal(operator.mul)),
    ],
)


class Program:
    """A compiled expression. Raises `ValueError` if the source is not valid CEL."""

    def __init__(self, source: str, *, with_result: bool) -> None:
        checker = _checkers[with_result]
        self.may_be_condition = True
        try:
            self.may_be_condition = checker.compile(source).return_type() in (_T.BOOL, _T.DYN)
        except RuntimeError as error:
            for cause in _CAUSE.findall(str(error)) or ["it is too long or too deep"]:
                if not cause.endswith(("'(int, double)'", "'(double, int)'")):
                    raise ValueError(f"not a valid expression: {cause}") from None
        parsed = checker.compile(source, disable_check=True).serialize()
        for old, new in _RENAMED.items():
            frame = b"\x12" + bytes([len(old)]) + b"%s\x1a"
            parsed = parsed.replace(frame % old.encode(), frame % new.encode())
        self._program = _runtime.deserialize(parsed)

    def run(self, variables: dict[str, Any]) -> Any:
        """The value, or `ValueError`. The library returns its errors as truthy values."""
        try:
            value = self._program.eval(data=variables)
            if value.type() not in (_T.ERROR, _T.UNKNOWN):
                return value.plain_value()
        except RuntimeError:
            pass
        raise ValueError("the expression could not be evaluated")
