"""Who may approve an action, as far as the policy names them, and whether that is enough."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from approvals.action import Action, Requirement
from approvals.rights import right_of
from approvals.votes import standing_votes
from authz.ids import person
from authz.labels import Labels, labels_in
from authz.permissions import Roles
from authz.policy import Policy


class Approver(NamedTuple):
    member: str
    """As under `members`: `user:NAME`, `group:NAME`, or `user:*` for everyone."""
    roles: Roles
    """Those of the member's roles that reach the action."""

    @property
    def is_one_person(self) -> bool:
        return self.member.startswith("user:") and self.member != "user:*"


def approvers_of(policy: Policy, tool: str, labels: Labels) -> tuple[Approver, ...]:
    """The members who may approve calls of the tool that have these labels."""
    return _approvers(policy, tool, policy.permissions.bounding(labels))


def approvers(action: Action, policy: Policy) -> list[Approver]:
    members = approvers_of(policy, action.tool, action.labels)
    return without_requester(members, policy, action.tool, action.on_behalf_of)


def without_requester(
    members: Iterable[Approver], policy: Policy, tool: str, user: str | None
) -> list[Approver]:
    """Nobody approves their own request, unless the tool allows that."""
    if user is None or (tool in policy.tools and policy.tools[tool].self_approval):
        return list(members)
    return [
        each for each in members if not each.is_one_person or person(each.member) != person(user)
    ]


def nobody_can_approve(action: Action, policy: Policy) -> bool:
    """Whether it waits for more votes than all who may approve it could give."""
    if action.status != "pending":
        return False
    # A voter may have come in through a group, which the policy does not count.
    voters = [
        Approver(right.holder, right.roles(action, policy))
        for right in map(right_of, standing_votes(action, policy))
    ]
    return not are_enough(
        [*approvers(action, policy), *voters], action.decision.requirements, policy
    )


def most_demanded(policy: Policy, tool: str) -> list[Requirement]:
    """The votes that a call of the tool would need if all its rules and limits matched."""
    if tool not in policy.tools:
        return [Requirement("quorum", 1)]
    checks = [*policy.tools[tool].rules, *(limit for limit, _ in policy.limits.get(tool, ()))]
    reviews = (each for each in checks if each.then == "review")
    return [
        Requirement("quorum", policy.tools[tool].quorum),
        *(Requirement(each.name, each.quorum, each.approvers) for each in reviews),
    ]


def are_enough(
    members: Iterable[Approver], requirements: Iterable[Requirement], policy: Policy
) -> bool:
    """A group, or everyone, may be any number of people."""
    members = list(members)
    for need in requirements:
        binding = need.role in policy.file.roles
        able = [each for each in members if not binding or need.role in each.roles]
        people = {person(each.member) for each in able}
        if len(people) < need.quorum and all(each.is_one_person for each in able):
            return False
    return True


@lru_cache(maxsize=4096)
def _approvers(policy: Policy, tool: str, labels_text: str) -> tuple[Approver, ...]:
    permissions, labels, found = policy.permissions, labels_in(labels_text), []
    for member in policy.file.members:
        kind, _, name = member.partition(":")
        principal, groups = ("user:*", (name,)) if kind == "group" else (member, ())
        if permissions.may_approve(principal, tool, groups, labels):
            found.append(Approver(member, permissions.roles_at(principal, groups, labels)))
    return tuple(found)
