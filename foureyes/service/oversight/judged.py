"""The arguments and facts of a call that the policy's rules and limits read."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from authz.cel_syntax import Node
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
    return [path for path in _paths(expression(source).program.tree) if path[0] in _ROOTS]


def _paths(node: Node, rest: Path = ()) -> Iterator[Path]:
    """What an expression reads, as far as the names are written out."""
    match node:
        case Node("name", name):
            yield (name, *rest)
        case Node("field" | "has", name, (holder,)) | Node(
            "call", "_[_]", (holder, Node("constant", str(name)))
        ):
            yield from _paths(holder, (name, *rest))
        case _:
            for child in node.children:
                yield from _paths(child)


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
