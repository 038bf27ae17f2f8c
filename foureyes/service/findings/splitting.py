"""The finding `splitting`: calls for one customer that each stay just under a rule's threshold."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Select, select

from approvals.action import Action
from authz.cel_syntax import Node, plain_path
from authz.expressions import Variables, expression
from authz.ids import folded, person
from authz.policy import Policy
from authz.policy_file import Rule
from foureyes.engine.reader import Reader
from foureyes.service.actions.judged import as_number
from foureyes.service.findings.expectations import answer, variables_of
from foureyes.service.findings.signs import Found, Sign, Stretch, Subject, add_up
from ledger import codec
from projections.action_rows import read_actions
from projections.schema import actions, links

CALLS, WITHIN = 3, timedelta(hours=24)
JUST_UNDER = Decimal("0.8")
"""The least share of the threshold. `CALLS` of these always pass it together."""
MAX_LOOKED_BACK = 2000
PAYLOADS_AT_ONCE = 50

_MAY_TAKE_EFFECT = ("pending", "approved", "running", "succeeded", "unknown")


class Threshold(NamedTuple):
    rule: Rule
    path: tuple[str, ...]
    """Within the arguments."""
    amount: Decimal

    def is_approached_by(self, arguments: Any) -> bool:
        number = as_number(value_at(arguments, self.path))
        return number is not None and self.amount * JUST_UNDER <= number <= self.amount


def splitting(reader: Reader, stretch: Stretch) -> Iterator[Found]:
    row, policy = actions.c, stretch.policy
    if not (tools := list(_thresholds(policy))):
        return iter(())
    query = select(row.seq, row.tool, row.outline).where(
        row.tenant == reader.tenant,
        row.tool.concat("").in_(tools),
        row.status.concat("").in_(_MAY_TAKE_EFFECT),
    )
    in_stretch = query.where(row.seq.between(stretch.start, stretch.end - 1))
    signs = list(_signs(reader, policy, reader.connection.execute(in_stretch).all()))
    if signs:
        signs += _signs(reader, policy, _earlier(reader, stretch, query, signs))
    return add_up(reader, stretch, signs, CALLS, WITHIN)


def value_at(value: Any, path: Sequence[str]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _earlier(
    reader: Reader, stretch: Stretch, query: Select[Any, Any, Any], signs: list[Sign]
) -> list[Any]:
    """The rows of the same customers' calls, from the day before."""
    row = actions.c
    first = reader.log.first_seq_at(min(sign.time for sign in signs) - WITHIN)
    query = query.where(row.seq.between(first, stretch.start - 1))
    named: dict[str, set[str]] = {"user": set(), "id": set(), "request": set()}
    for subject in (subject for sign in signs for subject in sign.subjects):
        kind, _, name = subject.whose.partition(" ")
        named[kind].add(name)
    linked = select(links.c.seq).where(
        links.c.tenant == reader.tenant,
        links.c.kind == "id",
        links.c.value.in_(sorted(named["id"])[:MAX_LOOKED_BACK]),
        links.c.seq >= first,
    )
    rows: set[Any] = set()
    for same in (
        row.on_behalf_of.in_(named["user"]),
        row.seq.in_(linked),
        row.request_id.in_(named["request"]),
    ):
        # Not ordered by the column itself, or the planner would walk the whole day in that order.
        newest = query.where(same).order_by((row.seq + 0).desc()).limit(MAX_LOOKED_BACK)
        rows.update(reader.connection.execute(newest))
    return list(rows)


def _signs(reader: Reader, policy: Policy, rows: Sequence[Any]) -> Iterator[Sign]:
    for first in range(0, len(rows), PAYLOADS_AT_ONCE):
        some = {each.seq: each for each in rows[first : first + PAYLOADS_AT_ONCE]}
        reader.cache.payloads.clear()
        near: dict[int, list[Threshold]] = {}
        for seq, text in reader.log.payloads(some):
            payload = reader.cache.payloads[seq] = codec.loads(text)
            thresholds = _thresholds(policy)[some[seq].tool]
            if found := [
                each for each in thresholds if each.is_approached_by(payload["arguments"])
            ]:
                near[seq] = found
        for action in read_actions(reader.log, [some[seq].outline for seq in near]):
            for threshold in near[action.seq]:
                if _stays_under(reader, policy, action, threshold):
                    subjects = _subjects(action, threshold)
                    yield Sign(action.seq, action.created_at, action.id, action.labels, subjects)


def _stays_under(reader: Reader, policy: Policy, action: Action, threshold: Threshold) -> bool:
    """Whether only the amount keeps the rule from applying, and the agent chose that amount."""
    if action.edited or threshold.rule.name in action.rules:
        return False
    if (variables := variables_of(reader, policy, action)) is None:
        return False
    larger = _with_value(variables.given["args"], threshold.path, threshold.amount + 1)
    condition = expression(threshold.rule.when)
    return answer(condition, Variables(**variables.given | {"args": larger})) is not False


def _with_value(holder: Any, path: tuple[str, ...], value: Decimal) -> Any:
    return holder | {path[0]: _with_value(holder[path[0]], path[1:], value)} if path else value


def _subjects(action: Action, threshold: Threshold) -> list[Subject]:
    """The customer is the end user. Where none is named, any id that the calls share will do."""
    ids = [action.business_id] if action.business_id else []
    if action.on_behalf_of:
        whose = [f"user {person(action.on_behalf_of)}"]
    else:
        whose = [f"request {folded(action.request_id)}"]
        ids += action.related_ids[:8]
    whose += (f"id {folded(each)}" for each in ids)
    rule, path, amount = threshold
    fields = (rule.name, ".".join(("args", *path)), f"{amount:f}")
    return [
        Subject("splitting", each, None, action.tool, None, *fields)
        for each in dict.fromkeys(whose)
    ]


@lru_cache(maxsize=64)
def _thresholds(policy: Policy) -> dict[str, list[Threshold]]:
    found = {
        name: [
            Threshold(rule, *bound)
            for rule in tool.rules
            for bound in dict.fromkeys(_bounds(expression(rule.when).program.tree))
        ]
        for name, tool in policy.file.tools.items()
        if tool.risk != "read"
    }
    return {name: thresholds for name, thresholds in found.items() if thresholds}


def _bounds(node: Node) -> Iterator[tuple[tuple[str, ...], Decimal]]:
    """Each argument that the condition compares with a number above which it holds."""
    match node:
        case Node("call", "_&&_" | "_||_", parts):
            for part in parts:
                yield from _bounds(part)
        case (
            Node("call", "_>_" | "_>=_", (value, Node("constant", bound)))
            | Node("call", "_<_" | "_<=_", (Node("constant", bound), value))
            | Node("call", "!_", (Node("call", "_<_" | "_<=_", (value, Node("constant", bound))),))
        ) if type(bound) in (int, float) and bound > 0:
            if value[:2] in (("call", "double"), ("call", "int")):
                value = value.children[0]
            if (path := plain_path(value)) and path[0] == "args":
                yield path[1:], Decimal(str(bound))
