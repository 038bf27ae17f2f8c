"""An expression read beside its tool's schema: fields that are not there, types that cannot fit."""

import json
import operator
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from authz.cel_runtime import TIME_IN_ZONE
from authz.cel_syntax import Node, terms
from authz.errors import suggestion
from authz.expressions import Expression, Unevaluable, Variables, expression
from authz.review.remarks import LIKELY_TYPO, Remark, mistake, warning
from authz.review.value_types import Described, type_name
from authz.yaml_document import Path

_ORDERINGS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_COMPARISONS = {**_ORDERINGS, "_==_": operator.eq, "_!=_": operator.ne}
_FIRST_ARGUMENT = {
    **dict.fromkeys(["_-_", "_*_", "_/_", "_%_", "-_"], ("number",)),
    **dict.fromkeys(["_&&_", "_||_", "!_", "_?_:_"], ("boolean",)),
    **dict.fromkeys(["startsWith", "endsWith", "contains", "matches"], ("string",)),
    **dict.fromkeys(["lowerAscii", "upperAscii", "trim", "split", "replace"], ("string",)),
    "sum": ("array",),
    "size": ("string", "array", "object"),
}
# Functions that parse a text only when they run, each with a way to try one, and what it must be.
_PARSERS = {
    "matches": ("'a'.matches({}) in [true, false]", "RE2 pattern. RE2 has no lookahead"),
    "duration": ("duration({}) < duration('0s')", "duration. Write one like '90m' or '48h'"),
    "timestamp": (
        "timestamp({}) < now",
        "time. Write one like '2030-01-31T00:00:00Z', or state a `timezone`",
    ),
    TIME_IN_ZONE: (
        f"{TIME_IN_ZONE}('UTC', {{}}) < now",
        "time. Write one like '2030-01-31T00:00:00'",
    ),
    **dict.fromkeys(
        ["getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getHours"],
        ("now.getHours({}) < 0", "time zone. Write one like 'Asia/Shanghai' or '+08:00'"),
    ),
}
_NUMERAL = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_TEXT, _NUMBER = Described({"type": "string"}), Described({"type": "number"})
_Names = dict[str, Described]


class ExpressionReview:
    """`agents` are those that the policy names, or none if any agent has a role."""

    def __init__(self, tool: str, schema: Any, agents: Sequence[str]) -> None:
        self._tool, self._agents = tool, agents
        self._names = {"args": Described(schema), "user": _TEXT, "agent": _TEXT}
        self._names["said"] = Described({"type": "array", "items": {"type": "string"}})
        self._path: Path = ()
        self._remarks: list[Remark] = []

    def remarks(self, path: Path, reviewed: Expression, *types: str) -> list[Remark]:
        """`types` are those that its value may have."""
        self._path, self._remarks = path, []
        tree = reviewed.program.tree
        self._expect(tree, self._visit(tree, self._names), types)
        return self._remarks

    def _refuse(self, message: str) -> None:
        self._remarks.append(mistake(self._path, message))

    def _warn(self, message: str) -> None:
        self._remarks.append(warning(self._path, message))

    def _visit(self, node: Node, names: _Names) -> Described:
        if node.kind == "constant":
            return Described({"type": type_name(node.value)})
        if node.kind == "name":
            return names.get(node.value, Described())
        if node.kind == "loop":
            over = self._visit(node.children[0], names)
            self._expect(node.children[0], over, ("array", "object"))
            self._visit(node.children[3], names | {node.value: over.item()})
            return Described()
        values = [self._visit(child, names) for child in node.children]
        if node.kind in ("field", "has"):
            field = self._field(node.children[0], values[0], node.value)
            return field if node.kind == "field" else Described()
        return self._call(node, values) if node.kind == "call" and values else Described()

    def _field(self, node: Node, holder: Described, name: str) -> Described:
        self._expect(node, holder, ("object",))
        if (known := holder.field_names) and name not in known:
            message = f"the schema of {self._tool} has no {_text(node)}.{name}."
            message += f"{suggestion(name, known)} Correct it, or add it to `properties`."
            if holder.has_no_other_fields or suggestion(name, known, LIKELY_TYPO):
                self._refuse(message)
            else:
                self._warn(message)
        return holder.field(name)

    def _call(self, node: Node, values: list[Described]) -> Described:
        function, first, last = node.value, node.children[0], node.children[-1]
        if function in _FIRST_ARGUMENT:
            self._expect(first, values[0], _FIRST_ARGUMENT[function])
        if function in ("_&&_", "_||_"):
            self._expect(last, values[1], ("boolean",))
        if function in _PARSERS and (text := _constant_text(last)) is not None:
            trial, wanted = _PARSERS[function]
            if value_without_a_call(expression(trial.format(_quoted(text)))) is None:
                self._refuse(f"{text!r} is no {wanted}.")
        if function == "_[_]":
            name = _constant_text(last)
            return values[0].item() if name is None else self._field(first, values[0], name)
        if function in _COMPARISONS:
            self._compare(function, (first, values[0]), (last, values[1]))
        elif function == "@in":
            self._search(first, values[0], last, values[1])
        elif function == "_&&_" and (subject := _contradicted(node)):
            self._refuse(f"no {_text(subject)} meets all of these at once. Did you mean `||`?")
        return _NUMBER if function in ("size", "int", "double", "sum") else Described()

    def _search(self, item: Node, value: Described, among: Node, container: Described) -> None:
        self._expect(among, container, ("array", "object"))
        if among.kind != "list":
            if container.types == {"array"}:
                self._compare("_==_", (item, value), (among, container.item()))
            elif (name := _constant_text(item)) is not None:
                self._field(among, container, name)
        elif not among.children:
            self._warn("nothing is ever in an empty list. Fill it in.")
        for member in among.children if among.kind == "list" else ():
            if member.kind == "constant":
                self._compare("_==_", (item, value), (member, self._visit(member, {})))

    def _compare(self, function: str, *sides: tuple[Node, Described]) -> None:
        (left, left_value), (right, right_value) = sides
        if left == Node("constant", None):
            self._refuse("this cannot be evaluated. Write `null` on the right.")
        if "null" in (type_name(each.value) for each, _ in sides if each.kind == "constant"):
            return
        ours, theirs = left_value.types, right_value.types
        if ours and theirs and ours.isdisjoint(theirs):
            self._refuse(
                f"this can never be evaluated: {_text(left)} is {_either(ours)}, and "
                f"{_text(right)} is {_either(theirs)}. Write a number or `true` without quotes, "
                "or convert with double() or string()."
            )
            return
        for (node, value), (other, _) in (sides, sides[::-1]):
            if (text := _constant_text(other)) is None:
                continue
            if function not in _ORDERINGS:
                self._equate(node, value, text)
            elif _NUMERAL.fullmatch(text):
                self._warn(
                    f"{text!r} is text. A number cannot be compared with it, and among texts "
                    "'1000' comes before '300'. Remove the quotes."
                )

    def _equate(self, node: Node, value: Described, text: str) -> None:
        if (choices := value.choices) and text not in choices:
            hint = suggestion(text, map(str, choices))
            self._refuse(f"by the schema, {_text(node)} is never {text!r}.{hint} Correct one.")
        elif node.kind == "name" and value is _TEXT and text.startswith(f"{node.value}:"):
            self._refuse(f"`{node.value}` is a bare name. Remove `{node.value}:`.")
        elif node == Node("name", "agent") and self._agents and text not in self._agents:
            hint = suggestion(text, self._agents)
            self._refuse(f"`members` has no agent {text!r}.{hint} Correct it, or remove it.")

    def _expect(self, node: Node, value: Described, types: Sequence[str]) -> None:
        if (found := value.types) and found.isdisjoint(types):
            self._refuse(
                f"this can never be evaluated: {_text(node)} is {_either(found)} for "
                f"{self._tool}, and must be {_either(set(types))} here. Correct one."
            )


def value_without_a_call(condition: Expression) -> bool | None:
    """None if it cannot be evaluated."""
    try:
        return condition.is_true(Variables(now=datetime(2030, 1, 1, tzinfo=UTC)))
    except Unevaluable:
        return None


def _contradicted(conjunction: Node) -> Node | None:
    """A value that is compared with constants in ways that exclude each other."""
    tests = defaultdict(list)
    for term in terms(conjunction):
        if term.kind == "call" and term.value in _COMPARISONS:
            subject, bound = term.children
            kind = type_name(bound.value) if bound.kind == "constant" else None
            if kind == "number" or (kind == "string" and term.value not in _ORDERINGS):
                tests[subject, kind].append((_COMPARISONS[term.value], bound.value))
    for (subject, kind), each in tests.items():
        bounds = sorted({bound for _, bound in each})
        if kind == "string":
            tried = [*bounds, max(bounds, key=len) + "?"]
        else:
            between = [(low + high) / 2 for low, high in pairwise(bounds)]
            tried = [float("-inf"), *bounds, *between, float("inf")]
        if not any(all(test(value, bound) for test, bound in each) for value in tried):
            return subject
    return None


def _constant_text(node: Node) -> str | None:
    return node.value if node.kind == "constant" and isinstance(node.value, str) else None


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _text(node: Node) -> str:
    if node.kind == "field":
        return f"{_text(node.children[0])}.{node.value}"
    if node.kind == "constant":
        return repr(node.value)
    return str(node.value) if node.kind == "name" else "a value"


def _either(types: set[str]) -> str:
    return " or ".join(f"{'an' if name[0] in 'ao' else 'a'} {name}" for name in sorted(types))
