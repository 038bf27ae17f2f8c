"""Who may vote, when the votes suffice, and edit and approve."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from approvals import events
from approvals.action import Action, Ballot, Decision, Requirement
from approvals.commands import Vote, Withdraw
from approvals.context import Context
from approvals.errors import Conflict
from approvals.events import Step
from approvals.evolve import Unrecorded, evolve
from approvals.facts import assess_all_facts
from approvals.judge import judge
from approvals.recall import as_decided, with_history
from approvals.same_call import business_ids
from authz.assess import Call, assess, identify, require_few_ids
from authz.errors import Forbidden, Invalid
from authz.ids import person
from authz.labels import Labels
from authz.policy import Policy
from authz.tokens import Caller
from authz.values import same

MAX_EVENTS = 1000
"""Of one action, past which nobody may take it or withdraw a vote. It can still be decided."""


def objection(
    action: Action, voter: str, groups: tuple[str, ...], policy: Policy
) -> Forbidden | None:
    """Why this principal may not vote on this action, if they may not."""
    if not voter.startswith("user:"):
        return Forbidden("not_a_person", "Only a person may decide. Use a user's token.")
    tool = policy.tools.get(action.tool)
    if is_own_request(action, voter) and not (tool and tool.self_approval):
        return Forbidden("own_request", "This was asked for on your behalf. Ask someone else.")
    if not policy.permissions.may_approve(voter, action.tool, groups, action.labels):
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


def counted(
    requirement: Requirement, ballots: Sequence[Ballot], policy: Policy, labels: Labels
) -> int:
    # A role that has left the policy could never be met. The claim applies whatever replaced it.
    if requirement.role not in policy.file.roles:
        return len(ballots)
    roles = policy.permissions.roles_at
    return sum(requirement.role in roles(ballot.voter, ballot.groups, labels) for ballot in ballots)


def suffice(
    requirements: Sequence[Requirement], ballots: Sequence[Ballot], policy: Policy, labels: Labels
) -> bool:
    return all(counted(each, ballots, policy, labels) >= each.quorum for each in requirements)


def comment_payload(comment: str | None) -> dict[str, Any] | None:
    return {"comment": comment} if comment else None


def vote(action: Action, call: Call | None, command: Vote, context: Context) -> Iterator[Step]:
    policy, voter = context.policy, command.by
    _check_vote(action, command, policy)
    if command.arguments is not None and not (call and same(call.arguments, command.arguments)):
        edited = _edit(action, call, command.arguments, context)
        is_stale = call is not None and _surprises_editor(
            action, replace(call, arguments=command.arguments), edited.decision, context
        )
        yield Step(edited, {"arguments": command.arguments})
        if is_stale:
            raise _stale(edited.revision)
        action = evolve(action, edited, Unrecorded(context.now))

    roles = tuple(sorted(policy.permissions.roles_at(voter.principal, voter.groups, action.labels)))
    voted = events.Voted(
        command.decision, action.revision, roles, voter.groups, channel=command.channel
    )
    yield Step(voted, comment_payload(command.comment))
    if action.status == "suggested":
        return
    if command.decision == "reject":
        yield Step(events.Rejected("rejected"))
        return
    ballots = standing_votes(
        evolve(action, voted, Unrecorded(context.now, voter.principal)), policy
    )
    if suffice(action.decision.requirements, ballots, policy, action.labels):
        tool = policy.tools.get(action.tool)
        expires_at = context.now + tool.expires_after if tool else action.expires_at or context.now
        voters = tuple(ballot.voter for ballot in ballots)
        yield Step(events.Approved("approved", action.revision, voters, expires_at))


def withdraw(action: Action, command: Withdraw) -> Step:
    if action.status != "pending":
        raise Conflict(
            "not_pending",
            f"The action is {action.status}, so its votes stand. An approved one can be cancelled.",
        )
    if not (command.by.is_person and has_voted(action, command.by.principal)):
        raise Conflict("no_vote", "You have no vote on this revision to withdraw.")
    require_room(action)
    return Step(events.VoteWithdrawn(action.revision), comment_payload(command.comment))


def has_voted(action: Action, voter: str) -> bool:
    return any(person(ballot.voter) == person(voter) for ballot in action.votes)


def require_room(action: Action) -> None:
    """An action is read from all its events, so none may go back and forth without end."""
    if len(action.seqs) >= MAX_EVENTS:
        raise Conflict(
            "too_many_events", "This action has changed too often. Approve or reject it."
        )


def has_unseen_reason(action: Action, decision: Decision, on_first_facts: Decision) -> bool:
    """Whether newer facts give `decision` a reason that the action's voters were not shown."""
    return bool(set(decision.reasons).difference(on_first_facts.reasons, action.decision.reasons))


def _stale(revision: int) -> Conflict:
    return Conflict(
        "stale_revision", f"The action is at revision {revision}. Read it again before you vote."
    )


def _surprises_editor(action: Action, edited: Call, decision: Decision, context: Context) -> bool:
    """Whether facts that were stated or looked up since give the edited call an unseen reason."""
    policy = context.policy
    if policy.history_plan(edited.tool):
        edited = as_decided(policy, edited, action, context.past(edited, action.arguments_seq))
    elif edited.newer_facts is None:
        return False
    first = assess(policy, edited, context.holds, context.now)
    return has_unseen_reason(action, decision, judge(first, context, action))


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
    edited = with_history(replace(call, arguments=arguments), context, action)
    if policy.history_plan(call.tool):
        call = as_decided(policy, call, action, context.past(call, action.arguments_seq))
    old_ids, new_ids = (
        identify(policy, replace(each, business_id=None), now) for each in (call, edited)
    )
    # An id that comes from a fact is lost with it, and the lack is what the reviewer must hear of.
    lacks_facts = edited.recalled is not None and bool(edited.recalled.lacking)
    if not lacks_facts and (
        new_ids.business_id != old_ids.business_id
        or not set(business_ids(new_ids)).issubset(business_ids(old_ids))
    ):
        raise Forbidden(
            "not_editable", "An edit may not change the business id. Reject it instead."
        )

    if new_ids.labels != old_ids.labels:
        raise Forbidden("not_editable", "An edit may not change a label. Reject it instead.")

    require_few_ids(new_ids)

    assessment = assess_all_facts(policy, edited, context.holds, now)
    decision = judge(assessment, context, action)
    if decision.status != "pending":
        causes = [reason.message for reason in decision.reasons if reason.effect != "review"]
        raise Conflict(
            "edit_denied",
            " ".join(["The policy would not let the edited call run.", *causes]),
            details=assessment.details,
        )
    new_related = tuple(each for each in new_ids.related_ids if each not in old_ids.related_ids)
    return events.Edited(action.revision + 1, decision, new_related)
