"""The arguments and facts of a call that the policy's rules and limits read."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from authz.cel_syntax import paths_read
from authz.expressions import expression
from authz.policy import Policy
from foureyes.service.views import ActionView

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
