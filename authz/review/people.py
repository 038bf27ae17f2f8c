"""Roles and members: patterns that match no tool, and decisions that nobody can make."""

from collections import Counter
from collections.abc import Collection, Iterator

from authz.errors import suggestion
from authz.permissions import Holdings, matches
from authz.policy import Policy
from authz.policy_file import Check
from authz.review.remarks import Remark, mistake, warning
from authz.yaml_document import Path, retyping_hint

_MANY_PEOPLE = 100


def deny_mistakes(path: Path, pattern: str, tools: Collection[str]) -> Iterator[Remark]:
    if not _matches_any(pattern, tools):
        yield mistake(
            path,
            f"{pattern!r} matches no tool, so it denies nothing.{_closest(pattern, tools)} "
            f"Correct it, or remove it: a tool that is not listed is denied anyway."
            f"{retyping_hint(pattern)}",
        )


def people_remarks(policy: Policy) -> Iterator[Remark]:
    people = headcounts(policy)
    yield from _admins(policy, people)
    yield from _idle_roles(policy)
    yield from _misspelt_members(policy)
    yield from _unreachable_quorums(policy, people)


def headcounts(policy: Policy) -> Counter[Holdings]:
    """How many people have each set of roles. A group, or everyone, may be any number."""
    roles, people = policy.permissions.holdings, Counter[Holdings]()
    for member in policy.file.members:
        if not member.startswith("agent:"):
            many = member == "user:*" or member.startswith("group:")
            people[roles(member) | roles("user:*")] += _MANY_PEOPLE if many else 1
    return people


def _admins(policy: Policy, people: Counter[Holdings]) -> Iterator[Remark]:
    permissions = policy.permissions
    admins = sum(n for roles, n in people.items() if "admin" in permissions.grants(roles))
    if admins < 2:
        yield warning(
            ("members",),
            f"{'only one person has' if admins else 'no person has'} the admin grant, and a change "
            "needs two. Under this policy, only the command line on the server can change it.",
        )
    for member in policy.file.members:
        if member.startswith("agent:") and "admin" in permissions.grants(
            permissions.holdings(member)
        ):
            yield warning(
                ("members", member), "an agent never gets the admin grant. Only people do."
            )


def _idle_roles(policy: Policy) -> Iterator[Remark]:
    tools = policy.file.tools
    of_callers = policy.permissions.with_inherited(
        role
        for member, roles in policy.file.members.items()
        if not member.startswith("group:")
        for role in roles
    )
    for name, role in policy.file.roles.items():
        if role.deny and all(name != each.role for each in of_callers):
            message = "binds nobody. Give this role to an `agent:` or a `user:` under `members`."
            yield warning(("roles", name, "deny"), message)
        for key, patterns in (("call", role.call), ("approve", role.approve)):
            for index, pattern in enumerate(patterns):
                if not _matches_any(pattern, tools):
                    message = f"{pattern!r} matches no tool.{_closest(pattern, tools)}"
                    yield warning(("roles", name, key, index), message)


def _misspelt_members(policy: Policy) -> Iterator[Remark]:
    """A member that is there only to be denied, and is nearly the name of another."""
    file = policy.file
    for member, given in file.members.items():
        kind, _, name = member.partition(":")
        roles = [file.roles[each.role] for each in policy.permissions.with_inherited(given)]
        if not any(role.deny for role in roles) or any(role.call for role in roles):
            continue
        known = [*file.members, *(f"agent:{each}" for each in file.rollout)]
        others = {each.partition(":")[2] for each in known if each.startswith(f"{kind}:")}
        if hint := suggestion(name, others - {name}, 0.75):
            yield warning(("members", member), f"its `deny` binds only this exact name.{hint}")


def _unreachable_quorums(policy: Policy, people: Counter[Holdings]) -> Iterator[Remark]:
    permissions = policy.permissions

    def shortfall(tool: str, role: str | None, quorum: int) -> Iterator[str]:
        able = sum(
            count
            for roles, count in people.items()
            if permissions.allows_somewhere(roles, tool, "approve")
            and role in (None, *(each.role for each in roles))
        )
        if able < quorum:
            among = f" from {role}" if role else ""
            yield (
                f"a review of {tool} needs {quorum} vote(s){among}, but {able} member(s) can "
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
                yield warning(("tools", name, "quorum"), message)
        checks += [(("tools", name, "rules", n), name, rule) for n, rule in enumerate(tool.rules)]
    for path, name, check in checks:
        if check.then == "review":
            yield from (
                warning(path, text) for text in shortfall(name, check.approvers, check.quorum)
            )


def _matches_any(pattern: str, tools: Collection[str]) -> bool:
    return pattern in tools or ("*" in pattern and any(matches(tool, pattern) for tool in tools))


def _closest(pattern: str, tools: Collection[str]) -> str:
    return suggestion(pattern, tools, 0.4 if "*" in pattern else 0.6)
