"""Who may approve an action, and the actions that nobody can."""

from datetime import datetime
from functools import cache

from typing_extensions import TypedDict

from approvals import approvers
from approvals.action import Action
from approvals.approvers import Approver as Approver
from approvals.rights import Right, objection, spent
from authz.ids import person
from authz.labels import Labels, labels_in
from foureyes.engine.reader import Reader
from foureyes.service.views import Page
from projections.action_rows import read_actions
from projections.delegations import all_delegations
from projections.filters import Paging, place_of
from projections.queue import all_pending

READ_AT_ONCE = 200


class Need(TypedDict):
    role: str | None
    quorum: int


class Stranded(TypedDict):
    """An action that nobody can approve. An admin need not be an auditor, so it has no payload."""

    id: str
    tool: str
    labels: Labels
    needs: list[Need]
    created_at: datetime
    expires_at: datetime | None


def who_may_approve(reader: Reader, action: Action) -> list[Approver]:
    """The members of the policy in force who may vote on the action, and then any stand-ins.

    Tell nobody else of the action. Those who have voted are among them.
    """
    found = {each.member: each for each in approvers.approvers(action, reader.policy)}
    for each in all_delegations(reader.workspace):
        right = Right(each.to, each.groups, each.lender)
        is_lent = each.holds_at(reader.now) and person(each.lender) not in spent(action.votes)
        if is_lent and not objection(action, right, reader.policy):
            own = found[each.to].roles if each.to in found else frozenset()
            found[each.to] = Approver(each.to, own | right.roles(action, reader.policy))
    return list(found.values())


def nobody_can_approve(reader: Reader, action: Action) -> bool:
    """Whether it waits for more votes than all who may approve it could give."""
    return approvers.nobody_can_approve(reader.current(action), reader.policy)


def list_stranded(reader: Reader, paging: Paging) -> Page[Stranded]:
    """The pending actions that nobody can approve, oldest first."""
    reader.scope.require("admin", "audit")
    suspects, found = _suspects(reader, place_of(paging.cursor) if paging.cursor else -1), []
    for first in range(0, len(suspects), READ_AT_ONCE):
        actions = read_actions(reader.log, suspects[first : first + READ_AT_ONCE])
        found += [each for each in actions if nobody_can_approve(reader, each)]
        if len(found) > paging.limit:
            break
    return {
        "items": [_stranded(reader, action) for action in found[: paging.limit]],
        "next_cursor": str(found[paging.limit - 1].seq) if len(found) > paging.limit else None,
    }


def _suspects(reader: Reader, after: int) -> list[str]:
    """The outlines of the pending actions, but for those whose approvers could meet any demand."""
    policy, version = reader.policy, reader.in_force.policy_version

    @cache
    def sure_approvers(tool: str, labels: str) -> set[str]:
        members = approvers.approvers_of(policy, tool, labels_in(labels))
        enough = approvers.are_enough(members, approvers.most_demanded(policy, tool), policy)
        return {person(each.member) for each in members} if enough else set()

    return [
        outline
        for tool, labels, user, decided_under, outline in all_pending(
            reader.workspace, reader.now, after
        )
        if decided_under != version
        or not (sure := sure_approvers(tool, labels or ""))
        or user in sure
    ]


def _stranded(reader: Reader, action: Action) -> Stranded:
    members = approvers.approvers(action, reader.policy)
    unmet = [
        each
        for each in action.decision.requirements
        if not approvers.are_enough(members, [each], reader.policy)
    ]
    return {
        "id": action.id,
        "tool": action.tool,
        "labels": action.labels,
        "needs": [
            {"role": role, "quorum": quorum}
            for role, quorum in dict.fromkeys((each.role, each.quorum) for each in unmet)
        ],
        "created_at": action.created_at,
        "expires_at": action.expires_at,
    }
