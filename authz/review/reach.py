"""Labels and `where`: bounds that reach nothing, bound nothing, or leave nobody to approve."""

from collections import Counter
from collections.abc import Iterator

from authz.errors import suggestion
from authz.labels import Where
from authz.permissions import Act, Holdings, matches
from authz.policy import Policy
from authz.policy_file import Role
from authz.review.people import headcounts
from authz.review.remarks import Remark, mistake, warning
from authz.scope import WHOLE_TENANT

MAX_NAMED = 5
_ACTS: tuple[Act, ...] = ("call", "approve")


def reach_mistakes(policy: Policy) -> Iterator[Remark]:
    declared = sorted({name for tool in policy.file.tools.values() for name in tool.labels})
    for name, role in policy.file.roles.items():
        for label in role.where:
            if label not in declared:
                yield mistake(
                    ("roles", name, "where", label),
                    f"no tool has this label, so the role reaches nothing."
                    f"{suggestion(label, declared)} Add it under a tool's `labels`.",
                )
        if role.where and role.deny and not (_gives(role) or role.inherits):
            yield mistake(
                ("roles", name, "where"),
                "a `deny` binds everywhere, so this bounds nothing. Write a rule instead.",
            )


def reach_warnings(policy: Policy) -> Iterator[Remark]:
    if any(role.where for role in policy.file.roles.values()):
        for name, role in policy.file.roles.items():
            yield from _role(policy, name, role)
        yield from _overridden(policy)
        yield from _short_of_approvers(policy)


def _role(policy: Policy, name: str, role: Role) -> Iterator[Remark]:
    holdings, path = policy.permissions.with_inherited([name]), ("roles", name, "where")
    if not role.where:
        if _gives(role) and any(where for _, where in holdings):
            yield warning(
                ("roles", name),
                "inherits a role with a `where`, but what it gives itself holds everywhere. "
                "If that is not meant, give it a `where` too.",
            )
        return
    held = [policy.file.roles[each.role] for each in holdings]
    for grant in sorted(WHOLE_TENANT.intersection(grant for each in held for grant in each.grants)):
        yield warning(
            path,
            f"the {grant} grant concerns the whole tenant, so a role with a `where` does not give "
            "it. Put it in a role of its own.",
        )
    if any(not values for _, where in holdings for _, values in where):
        yield warning(path, "no value is also in the `where` of a role that it inherits.")
    given = [tool for tool in policy.file.tools if any(_names(each, tool) for each in held)]
    for label in role.where:
        if lacking := [tool for tool in given if label not in policy.tools[tool].labels]:
            yield warning(
                (*path, label),
                f"the role does not reach {_some(lacking)}, for lack of this label. "
                "Add the label there, or give those tools through a role with no `where`.",
            )


def _overridden(policy: Policy) -> Iterator[Remark]:
    permissions, done = policy.permissions, set[Holdings]()
    labelled = [name for name, tool in policy.file.tools.items() if tool.labels]
    for member in policy.file.members:
        holdings = permissions.holdings(member)
        if member.startswith("group:"):
            holdings |= permissions.holdings("user:*")
        if holdings in done or not (bounded := frozenset(h for h in holdings if h.where)):
            continue
        done.add(holdings)
        unbounded = [
            tool
            for tool in labelled
            if any(
                permissions.allows(holdings, tool, act)
                and permissions.allows_somewhere(bounded, tool, act)
                for act in _ACTS
            )
        ]
        if unbounded:
            yield warning(
                ("members", member),
                f"also has {_some(unbounded)} through a role with no `where`, so no `where` "
                "bounds that. Look at its other roles, and at those of everyone.",
            )


def _short_of_approvers(policy: Policy) -> Iterator[Remark]:
    """Only where the tool has enough approvers in all, since `people` speaks of the rest."""
    people, named = headcounts(policy), dict[str, set[str]]()
    for each in policy.file.roles.values():
        for label, values in each.where.items():
            named.setdefault(label, set()).update(values)
    for name, tool in policy.file.tools.items():
        checks = [*tool.rules, *(limit for limit, _ in policy.limits.get(name, ()))]
        needs = [(each.approvers, each.quorum) for each in checks if each.then == "review"]
        if needs or tool.risk != "read":
            needs.insert(0, (None, tool.quorum))
        for label in sorted(named.keys() & tool.labels):
            for role, quorum in dict.fromkeys(needs):
                able, path = (
                    _able(policy, people, name, role, label),
                    ("tools", name, "labels", label),
                )
                if able[_SOMEWHERE] < quorum:
                    continue
                among = f" from {role}" if role else ""
                if short := [v for v in sorted(named[label]) if able[v] + able[_ANY] < quorum]:
                    yield warning(
                        path,
                        f"for {_some(short)}, too few members can give the {quorum} vote(s){among} "
                        "that a review needs. Add members, or lower the quorum.",
                    )
                elif able[_ANY] < quorum and (role, quorum) == needs[0]:
                    yield warning(
                        path,
                        "nobody can approve a call whose label has another value, or cannot be "
                        "evaluated. Give the tool to enough people through a role with no `where`.",
                    )


# No label's value is empty or holds a line feed.
_ANY, _SOMEWHERE = "", "\n"


def _able(
    policy: Policy, people: Counter[Holdings], tool: str, role: str | None, label: str
) -> Counter[str]:
    """How many can vote: for one value of the label, for `_ANY` value, and `_SOMEWHERE` at all."""
    able, roles = Counter[str](), policy.file.roles
    for holdings, count in people.items():
        approves = [w for each, w in holdings if matches(tool, "\n".join(roles[each].approve))]
        values = _values(approves, label)
        if role is not None:
            of_role = _values([where for each, where in holdings if each == role], label)
            values = of_role if _ANY in values else values if _ANY in of_role else values & of_role
        if values:
            able.update(dict.fromkeys([*values, _SOMEWHERE], count))
    return able


def _values(wheres: list[Where], label: str) -> set[str]:
    values = {value for where in wheres for value in dict(where).get(label, [_ANY])}
    return {_ANY} if _ANY in values else values


def _gives(role: Role) -> bool:
    return bool(role.call or role.approve or role.grants)


def _names(role: Role, tool: str) -> bool:
    return matches(tool, "\n".join([*role.call, *role.approve]))


def _some(names: list[str]) -> str:
    more = f" (+{len(names) - MAX_NAMED:,})" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more
