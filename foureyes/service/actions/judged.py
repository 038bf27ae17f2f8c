"""The arguments and facts of a call that the policy's rules and limits read."""

from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

from approvals.action import Action
from authz.cel_syntax import paths_read
from authz.expressions import expression
from authz.policy import Policy
from foureyes.engine.reader import Reader
from foureyes.service.actions.history_facts import history_facts
from foureyes.service.views import ActionView
from projections.visibility import is_bounded, sees

Path = tuple[str, ...]

_ROOTS = ("args", "facts")


def judged_values(policy: Policy, action: ActionView) -> dict[Path, Any]:
    """By path, such as `("args", "amount")`."""
    tool = policy.tools.get(action["tool"])
    sources = [rule.when for rule in tool.rules] if tool else []
    sources += [meter.sum for _, meter in policy.limits.get(action["tool"], ()) if meter.sum]
    call = {"args": action["arguments"] or {}, "facts": action["facts"] or {}}
    paths = dict.fromkeys(path for source in sources for path in _paths_of(source))
    return dict(found for path in paths for found in _values_at(call, path))


def judged_for_row(reader: Reader, action: ActionView) -> dict[Path, Any]:
    """With the facts from history, but for lists of calls and those from beyond a `where`."""

    def may_show(source: Action) -> bool:
        return not is_bounded(reader.scope) or sees(reader.workspace, reader.scope, [source])

    taken = history_facts(reader, action, may_show, with_lists=False)
    facts = (action["facts"] or {}) | {k: v for k, v in taken.items() if v is not None}
    return judged_values(reader.policy, {**action, "facts": facts})


def amount_of(policy: Policy, action: Action, view: ActionView) -> Decimal | None:
    """The argument `amount`, else what a limit adds up, else an argument that a rule compares."""
    arguments = view["arguments"] or {}
    if "amount" in arguments:
        return as_number(arguments["amount"])
    if action.decision.amounts:
        return max(action.decision.amounts.values())
    judged = judged_values(policy, view).items()
    numbers = (
        as_number(each) for path, each in judged if path[0] == "args" and type(each) is not str
    )
    return next((each for each in numbers if each is not None), None)


def as_number(value: Any) -> Decimal | None:
    try:
        number = Decimal(str(value)) if isinstance(value, str | int | float | Decimal) else None
    except InvalidOperation:
        return None
    return number if number is not None and number.is_finite() else None


@lru_cache(maxsize=4096)
def _paths_of(source: str) -> list[Path]:
    return [path for path in paths_read(expression(source).program.tree) if path[0] in _ROOTS]


def _values_at(call: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if len(path) == 1:
        yield from (((*path, name), value) for name, value in call[path[0]].items())
        return
    value = call
    for depth, name in enumerate(path):
        if not isinstance(value, dict):
            yield path[:depth], value
            return
        if name not in value:
            return
        value = value[name]
    yield path, value
