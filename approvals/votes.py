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
from approvals.rights import Right, objection, right_of, spent, usable_rights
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


def barred_voters(action: Action) -> list[str]:
    """The people whose queue should not show the action, whatever their roles."""
    ballots = action.votes if action.status == "pending" else ()
    names = [name for ballot in ballots for name in (ballot.voter, ballot.lender) if name]
    if action.on_behalf_of and not action.decision.self_approval:
        names.append(action.on_behalf_of)
    return [person(name) for name in names]


def require_voter(action: Action, caller: Caller, policy: Policy) -> Right:
    """Gives a right by which the caller may decide the action: their own, if that will do."""
    return usable_rights(action, caller, policy)[0]


def right_to_vote(action: Action, caller: Caller, policy: Policy) -> Right | None:
    """Of the caller's rights, the unspent one that meets the most needs. Their own wins a tie."""
    used, ballots = spent(action.votes), standing_votes(action, policy)
    lacking = {
        each.role
        for each in action.decision.requirements
        if counted(each, ballots, policy, action.labels) < each.quorum
    }
    unspent = (
        right
        for right in usable_rights(action, caller, policy)
        if used.isdisjoint({person(right.voter), person(right.holder)})
    )
    return max(unspent, key=lambda right: len(lacking & right.roles(action, policy)), default=None)


def standing_votes(action: Action, policy: Policy) -> list[Ballot]:
    """The approvals of people who may still vote on the action."""
    return [
        ballot
        for ballot in action.votes
        if ballot.decision == "approve" and not objection(action, right_of(ballot), policy)
    ]


def counted(
    requirement: Requirement, ballots: Sequence[Ballot], policy: Policy, labels: Labels
) -> int:
    # A role that has left the policy could never be met. The claim applies whatever replaced it.
    if requirement.role not in policy.file.roles:
        return len(ballots)
    roles = policy.permissions.roles_at
    return sum(
        requirement.role in roles(right.holder, right.groups, labels)
        for right in map(right_of, ballots)
    )


def suffice(
    requirements: Sequence[Requirement], ballots: Sequence[Ballot], policy: Policy, labels: Labels
) -> bool:
    return all(counted(each, ballots, policy, labels) >= each.quorum for each in requirements)


def comment_payload(comment: str | None) -> dict[str, Any] | None:
    return {"comment": comment} if comment else None


def vote(action: Action, call: Call | None, command: Vote, context: Context) -> Iterator[Step]:
    policy, voter = context.policy, command.by
    right = _check_vote(action, command, policy)
    if command.arguments is not None and not (call and same(call.arguments, command.arguments)):
        edited = _edit(action, call, command.arguments, context)
        is_stale = call is not None and _surprises_editor(
            action, replace(call, arguments=command.arguments), edited.decision, context
        )
        yield Step(edited, {"arguments": command.arguments})
        if is_stale:
            raise _stale(edited.revision)
        action = evolve(action, edited, Unrecorded(context.now))
        right = right_to_vote(action, voter, policy) or right

    roles = tuple(sorted(right.roles(action, policy)))
    voted = events.Voted(
        command.decision, action.revision, roles, right.groups, command.channel, right.lender
    )
    yield Step(voted, comment_payload(command.comment))
    if action.takes_ratings:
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


def _check_vote(action: Action, command: Vote, policy: Policy) -> Right:
    any_right = require_voter(action, command.by, policy)
    if command.arguments is not None and command.decision == "reject":
        raise Invalid("edit_with_rejection", "A rejection takes no `arguments`. Leave them out.")
    if action.status != "pending" and not action.takes_ratings:
        raise Conflict("not_pending", f"The action is {action.status}, and takes no more votes.")
    if command.revision != action.revision:
        raise _stale(action.revision)
    if right := right_to_vote(action, command.by, policy):
        return right
    # Whoever has approved may still stop what waits for others.
    if action.status == "pending" and command.decision == "reject":
        return any_right
    raise already_voted(action, command.by)


def already_voted(action: Action, caller: Caller) -> Conflict:
    if has_voted(action, caller.principal):
        return Conflict("already_voted", "You have voted on this revision. Someone else must now.")
    return Conflict(
        "vote_shared",
        "A person and their stand-in share one vote, and it was cast. Someone else must vote now.",
    )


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
