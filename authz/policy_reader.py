"""From a policy's text to a `Policy`, or to every mistake in it."""

from collections.abc import Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from authz.errors import suggestion
from authz.permissions import matches
from authz.policy import Policy
from authz.policy_file import Check, PolicyFile
from authz.yaml_document import BadDocument, Document, Finding, Path

MAX_INHERITANCE_DEPTH = 9


@lru_cache(maxsize=32)
def read_policy(text: str) -> Policy:
    """For a text that someone offers. Raises `BadDocument` with every mistake and its line."""
    return _read(text, offered=True)


@lru_cache(maxsize=32)
def stored_policy(text: str) -> Policy:
    """For a text in the ledger, which cannot be corrected, so no guess at intent may refuse it."""
    return _read(text, offered=False)


def policy_warnings(policy: Policy) -> list[Finding]:
    """What is valid, but is unlikely to be what the author meant."""
    document = Document(policy.text)
    warnings = [*_unreachable_quorums(policy), *_idle_entries(policy)]
    return sorted({document.finding(path, message) for path, message in warnings})


def _read(text: str, *, offered: bool) -> Policy:
    document = Document(text)
    if document.data is None:
        raise BadDocument([Finding(1, "the file is empty. Start with `foureyes policy init`.")])
    tools, roles = _mapping(document.data, "tools"), _mapping(document.data, "roles")
    mistakes = [*_inheritance_mistakes(roles), *_repeated_names(document.data, ("limits",))]
    for name, tool in tools.items():
        mistakes += _repeated_names(tool, ("tools", name, "rules"))
    document.findings += [document.finding(path, message) for path, message in mistakes]
    context = {"tools": tools, "roles": roles, "offered": offered}
    return Policy(text, document.validate(PolicyFile, context))


def _mapping(data: Any, key: str) -> dict[str, Any]:
    return data[key] if isinstance(data, dict) and isinstance(data.get(key), dict) else {}


def _list(data: Any, key: str | int) -> list[Any]:
    return data[key] if isinstance(data, dict) and isinstance(data.get(key), list) else []


def _repeated_names(parent: Any, path: Path) -> Iterator[tuple[Path, str]]:
    seen = set()
    for index, item in enumerate(_list(parent, path[-1])):
        if isinstance(item, dict) and isinstance(name := item.get("name"), str):
            if name in seen:
                yield (*path, index, "name"), f"{name!r} is used twice. Rename one."
            seen.add(name)


def _inheritance_mistakes(roles: dict[str, Any]) -> Iterator[tuple[Path, str]]:
    parents = {
        name: [parent for parent in _list(role, "inherits") if isinstance(parent, str)]
        for name, role in roles.items()
    }
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(parents).static_order():
            depths[name] = max((depths[parent] + 1 for parent in parents.get(name, ())), default=0)
            if depths[name] == MAX_INHERITANCE_DEPTH + 1:
                message = f"more than {MAX_INHERITANCE_DEPTH} roles deep. Flatten the roles."
                yield ("roles", name, "inherits"), message
    except CycleError as error:
        circle = error.args[1][::-1]
        yield ("roles", circle[0], "inherits"), f"a circle: {' -> '.join(circle)}. Break it."


def _unreachable_quorums(policy: Policy) -> Iterator[tuple[Path, str]]:
    permissions = policy.permissions
    headcounts: dict[frozenset[str], int] = {}
    for member in policy.file.members:
        if not member.startswith("agent:"):
            roles = permissions.roles("user:*" if member.startswith("group:") else member)
            roles |= permissions.roles(member)
            # A group, or everyone, may be any number of people.
            people = 100 if member == "user:*" or member.startswith("group:") else 1
            headcounts[roles] = headcounts.get(roles, 0) + people

    def shortfall(tool: str, role: str | None, quorum: int) -> Iterator[str]:
        people = sum(
            count
            for roles, count in headcounts.items()
            if permissions.allows(roles, tool, "approve") and (role is None or role in roles)
        )
        if people < quorum:
            among = f" from {role}" if role else ""
            yield (
                f"a review of {tool} needs {quorum} vote(s){among}, but {people} member(s) can "
                "give one. Add members, or lower the quorum."
            )

    checks: list[tuple[Path, str, Check]] = [
        (("limits", index), tool, limit)
        for index, limit in enumerate(policy.file.limits)
        for tool in limit.tools
    ]
    for name, tool in policy.file.tools.items():
        if tool.risk != "read":
            for message in shortfall(name, None, tool.quorum):
                yield ("tools", name, "quorum"), message
        checks += [(("tools", name, "rules", n), name, rule) for n, rule in enumerate(tool.rules)]
    for path, name, check in checks:
        if check.then == "review":
            yield from ((path, text) for text in shortfall(name, check.approvers, check.quorum))


def _idle_entries(policy: Policy) -> Iterator[tuple[Path, str]]:
    tools = policy.file.tools
    for name, role in policy.file.roles.items():
        for key in ("call", "deny", "approve"):
            for index, pattern in enumerate(getattr(role, key)):
                if pattern not in tools and not any(matches(tool, pattern) for tool in tools):
                    message = f"{pattern!r} matches no tool.{suggestion(pattern, tools)}"
                    yield ("roles", name, key, index), message
    for agent in policy.file.rollout:
        if not policy.permissions.roles(f"agent:{agent}"):
            yield ("rollout", agent), f"has no role. Add `agent:{agent}` to `members`."
