"""By whose right a person decides an action: their own, or that of someone they stand in for."""

from collections.abc import Iterable
from typing import NamedTuple

from approvals.action import Action, Ballot
from authz.errors import Forbidden
from authz.ids import person
from authz.permissions import Roles
from authz.policy import Policy
from authz.terms import BUILT_IN_TOOLS, bare_name
from authz.tokens import Caller


class Right(NamedTuple):
    """A person, and whose roles they use."""

    voter: str
    groups: tuple[str, ...] = ()
    """Of whoever's roles they are."""
    lender: str | None = None

    @property
    def holder(self) -> str:
        return self.lender or self.voter

    def roles(self, action: Action, policy: Policy) -> Roles:
        return policy.permissions.roles_at(self.holder, self.groups, action.labels)


def right_of(ballot: Ballot) -> Right:
    return Right(ballot.voter, ballot.groups, ballot.lender)


def rights_of(caller: Caller) -> list[Right]:
    """Their own comes first."""
    lent = (Right(caller.principal, each.groups, each.lender) for each in caller.delegations)
    return [Right(caller.principal, caller.groups), *lent]


def reaches(right: Right, action: Action, policy: Policy) -> bool:
    """Being the second admin of a change is never lent."""
    if right.lender and action.tool in BUILT_IN_TOOLS:
        return False
    return policy.permissions.may_approve(right.holder, action.tool, right.groups, action.labels)


def objection(action: Action, right: Right, policy: Policy) -> Forbidden | None:
    """Why the action may not be decided by this right, if it may not."""
    if not right.voter.startswith("user:"):
        return Forbidden("not_a_person", "Only a person may decide. Use a user's token.")
    tool = policy.tools.get(action.tool)
    may_approve_own = tool and tool.self_approval and not right.lender
    if is_own_request(action, right.voter) and not may_approve_own:
        return Forbidden("own_request", "This was asked for on your behalf. Ask someone else.")
    if not reaches(right, action, policy):
        return Forbidden(
            "not_an_approver", f"No role of yours may approve {action.tool}. Ask someone who may."
        )
    if right.lender and is_own_request(action, right.lender):
        return Forbidden(
            "lenders_request",
            f"This was asked for on behalf of {bare_name(right.lender)}, for whom you stand in. "
            "Ask someone else.",
        )
    return None


def usable_rights(action: Action, caller: Caller, policy: Policy) -> list[Right]:
    """At least one, or it raises why there is none."""
    objections = {right: objection(action, right, policy) for right in rights_of(caller)}
    if usable := [right for right, refusal in objections.items() if refusal is None]:
        return usable
    raise min(filter(None, objections.values()), key=lambda each: each.code == "not_an_approver")


def is_own_request(action: Action, voter: str) -> bool:
    return action.on_behalf_of is not None and person(action.on_behalf_of) == person(voter)


def spent(ballots: Iterable[Ballot]) -> set[str]:
    """The folded names of those who have no vote left: each voter, and whoever they voted for."""
    return {person(name) for each in ballots for name in (each.voter, each.lender) if name}
