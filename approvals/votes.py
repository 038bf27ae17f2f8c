"""Who may vote, when the votes suffice, and edit and approve."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from approvals import events
from approvals.action import Action, Ballot, Decision, Requirement
from approvals.commands import Vote
from approvals.context import Context
from approvals.errors import Conflict
from approvals.events import Step
from approvals.evolve import Unrecorded, evolve
from approvals.facts import assess_all_facts
from approvals.judge import judge
from approvals.same_call import business_ids
from authz.assess import Call, assess, identify, require_few_ids
from authz.errors import Forbidden, Invalid
from authz.ids import person
from authz.policy import Policy
from authz.tokens import Caller
from authz.values import same


def objection(
    action: Action, voter: str, groups: tuple[str, ...], policy: Policy
) -> Forbidden | None:
    """Why this principal may not vote on this action, if they may not."""
    if not voter.startswith("user:"):
        return Forbidden("not_a_person", "Only a person may decide. Use a user's token.")
    tool = policy.tools.get(action.tool)
    if is_own_request(action, voter) and not (tool and tool.self_approval):
        return Forbidden("own_request", "This was asked for on your behalf. Ask someone else.")
    if not policy.permissions.may_approve(voter, action.tool, groups):
        return Forbidden(
            "not_an_approver", f"No role of yours may approve {action.tool}. Ask someone who may."
        )
    return None


def is_own_request(action: Action, voter: str) -> bool:
    return action.on_behalf_of is not None and person(action.on_behalf_of) == person(voter)


def barred_voters(action: Action) -> list[str]:
    """The people whose queue should not show the action, whatever their roles."""
    names = [ballot.voter for ballot in action.votes] if action.status == "pending" else []
    if action.on_behalf_of and not action.decision.self_approval:
        names.append(action.on_behalf_of)
    return [person(name) for name in names]


def require_voter(action: Action, caller: Caller, policy: Policy) -> None:
    if refusal := objection(action, caller.principal, caller.groups, policy):
        raise refusal


def standing_votes(action: Action, policy: Policy) -> list[Ballot]:
    """The approvals of people who may still vote on the action."""
    return [
        ballot
        for ballot in action.votes
        if ballot.decision == "approve"
        and not objection(action, ballot.voter, ballot.groups, policy)
    ]


def counted(requirement: Requirement, ballots: Sequence[Ballot], policy: Policy) -> int:
    # A role that has left the policy could never be met. The claim applies whatever replaced it.
    if requirement.role not in policy.file.roles:
        return len(ballots)
    roles = policy.permissions.roles
    return sum(requirement.role in roles(ballot.voter, ballot.groups) for ballot in ballots)


def suffice(requirements: Sequence[Requirement], ballots: Sequence[Ballot], policy: Policy) -> bool:
    return all(counted(each, ballots, policy) >= each.quorum for each in requirements)


def comment_payload(comment: str | None) -> dict[str, Any] | None:
    return {"comment": comment} if comment else None


def vote(action: Action, call: Call | None, command: Vote, context: Context) -> Iterator[Step]:
    policy, voter = context.policy, command.by
    _check_vote(action, command, policy)
    if command.arguments is not None and not (call and same(call.arguments, command.arguments)):
        edited = _edit(action, call, command.arguments, context)
        yield Step(edited, {"arguments": command.arguments})
        if call and call.newer_facts is not None:
            first = assess(
                policy, replace(call, arguments=command.arguments), context.holds, context.now
            )
            if has_unseen_reason(action, edited.decision, judge(first, context, action)):
                raise _stale(edited.revision)
        action = evolve(action, edited, Unrecorded(context.now))

    roles = tuple(sorted(policy.permissions.roles(voter.principal, voter.groups)))
    voted = events.Voted(command.decision, action.revision, roles, voter.groups)
    yield Step(voted, comment_payload(command.comment))
    if action.status == "suggested":
        return
    if command.decision == "reject":
        yield Step(events.Rejected("rejected"))
        return
    ballots = standing_votes(
        evolve(action, voted, Unrecorded(context.now, voter.principal)), policy
    )
    if suffice(action.decision.requirements, ballots, policy):
        tool = policy.tools.get(action.tool)
        expires_at = context.now + tool.expires_after if tool else action.expires_at or context.now
        voters = tuple(ballot.voter for ballot in ballots)
        yield Step(events.Approved("approved", action.revision, voters, expires_at))


def has_unseen_reason(action: Action, decision: Decision, on_first_facts: Decision) -> bool:
    """Whether newer facts give `decision` a reason that the action's voters were not shown."""
    return bool(set(decision.reasons).difference(on_first_facts.reasons, action.decision.reasons))


def _stale(revision: int) -> Conflict:
    return Conflict(
        "stale_revision", f"The action is at revision {revision}. Read it again before you vote."
    )


def _check_vote(action: Action, command: Vote, policy: Policy) -> None:
    require_voter(action, command.by, policy)
    if command.arguments is not None and command.decision == "reject":
        raise Invalid("edit_with_rejection", "A rejection takes no `arguments`. Leave them out.")
    if action.status not in ("pending", "suggested"):
        raise Conflict("not_pending", f"The action is {action.status}, and takes no more votes.")
    if command.revision != action.revision:
        raise _stale(action.revision)
    voted = any(person(ballot.voter) == person(command.by.principal) for ballot in action.votes)
    # Whoever has approved may still stop what waits for others.
    if voted and not (action.status == "pending" and command.decision == "reject"):
        raise Conflict("already_voted", "You have voted on this revision. Someone else must now.")


def _edit(
    action: Action, call: Call | None, arguments: dict[str, Any], context: Context
) -> events.Edited:
    policy, now = context.policy, context.now
    if call is None or action.status != "pending":
        raise Conflict("not_pending", "Only a pending action can be edited. Vote on it as it is.")
    editable = policy.tools[action.tool].editable if action.tool in policy.tools else []
    old = call.arguments
    locked = sorted(
        field
        for field in (old.keys() | arguments.keys()) - set(editable)
        if field not in old or field not in arguments or not same(old[field], arguments[field])
    )
    if locked:
        raise Forbidden(
            "not_editable",
            f"{', '.join(locked[:10])} may not be changed. Send all the arguments, and change only "
            f"the tool's editable fields: {', '.join(editable) or 'it has none'}.",
        )
    edited = replace(call, arguments=arguments)
    old_ids, new_ids = (
        identify(policy, replace(each, business_id=None), now) for each in (call, edited)
    )
    if new_ids.business_id != old_ids.business_id or not set(business_ids(new_ids)).issubset(
        business_ids(old_ids)
    ):
        raise Forbidden(
            "not_editable", "An edit may not change the business id. Reject it instead."
        )

    require_few_ids(new_ids)

    assessment = assess_all_facts(policy, edited, context.holds, now)
    decision = judge(assessment, context, action)
    if decision.status != "pending":
        causes = [reason.message for reason in decision.reasons if reason.effect != "review"]
        raise Conflict(
            "edit_denied",
            " ".join(
                ["The policy would not let the edited call run.", *causes, *assessment.details]
            ),
        )
    new_related = tuple(each for each in new_ids.related_ids if each not in old_ids.related_ids)
    return events.Edited(action.revision + 1, decision, new_related)
