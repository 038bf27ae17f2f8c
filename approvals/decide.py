"""The state machine: the events that a command calls for.

Both functions yield their steps one at a time. A `Refusal` may follow a step, as when a vote finds
that its action has expired, and the steps before it must still be recorded.
"""

from collections.abc import Iterator
from typing import Any

from approvals import commands, events, execution, taking, votes
from approvals.action import Action
from approvals.context import Context
from approvals.deadlines import after_hold, lapse
from approvals.errors import Conflict
from approvals.events import Step
from approvals.evolve import Unrecorded, evolve
from approvals.facts import change_of_facts, with_facts
from approvals.judge import judge
from approvals.recall import for_claim
from approvals.same_call import digest_of_ids
from authz.assess import Call, assess, require_few_ids
from authz.autonomy import is_spot_checked
from authz.terms import bare_name


def propose(command: commands.Propose, context: Context) -> Iterator[Step]:
    call = command.call
    require_few_ids(call)
    assessment = assess(context.policy, call, context.holds, context.now)
    decision = judge(assessment, context)
    status, tool = decision.status, assessment.tool
    expires_at = None
    if tool is not None and status in ("pending", "approved"):
        expires_at = context.now + tool.expires_after
    payload: dict[str, Any] = {"arguments": call.arguments}
    for name, value in (
        ("facts", call.facts),
        ("reason", command.reason),
        ("callback_url", command.callback_url),
        ("details", assessment.details),
    ):
        if value:
            payload[name] = value
    key = command.idempotency_key
    more = call.more_business_ids if call.related_ids else None
    proposed = events.Proposed(
        status,
        key,
        decision,
        expires_at,
        compensates=command.compensates,
        groups=call.groups,
        more_business_ids=more,
        sent_ids=digest_of_ids(command.sent_ids) or None,
        conversation_id=call.conversation_id,
        labels=call.labels,
        model=call.model,
        prompt_version=call.prompt_version,
        spot_check=status == "approved"
        and decision.risk != "read"
        and is_spot_checked(context.policy.file.rollout.get(bare_name(call.owner)), call.tool, key),
    )
    yield Step(proposed, payload)
    if tool is not None and status == "approved" and command.claim_id:
        yield Step(execution.claimed(1, command.claim_id, tool))


def decide(
    action: Action, call: Call | None, command: commands.Command, context: Context
) -> Iterator[Step]:
    """`call` is the action with its current arguments and facts, or None if they were erased."""
    now, holds = context.now, context.holds
    if passed := lapse(action, now, holds) or after_hold(action, now, holds, context.policy):
        yield Step(passed)
        action = evolve(action, passed, Unrecorded(now))
    if call and isinstance(command, commands.Claim | commands.Restate):
        if action.status in ("pending", "approved", "running"):
            call = for_claim(call, action, context)
        known, call = call, with_facts(call, command.facts, context)
        if change := change_of_facts(action, known, call, context):
            yield change
    match command:
        case commands.Report():
            yield from execution.report(action, call, command, context)
        case commands.Claim():
            yield from execution.claim(action, call, command, context)
        case commands.Vote():
            yield from votes.vote(action, call, command, context)
        case commands.Heartbeat():
            yield execution.heartbeat(action, command, context)
        case commands.Withdraw():
            yield votes.withdraw(action, command)
        case commands.Take():
            yield from taking.take(action, command, context)
        case commands.Release():
            yield from taking.release(action, command, context)
        case commands.Resolve():
            yield _resolve(action, command, context)
        case commands.Cancel():
            yield _cancel(action, command, context)


def _resolve(action: Action, command: commands.Resolve, context: Context) -> Step:
    right = votes.require_voter(action, command.by, context.policy)
    if action.status != "unknown":
        raise Conflict(
            "not_unknown", f"The action is {action.status}, so there is nothing to resolve."
        )
    return Step(events.Resolved(command.outcome, right.lender), {"comment": command.comment})


def _cancel(action: Action, command: commands.Cancel, context: Context) -> Step:
    lender = None
    if command.by.principal != action.owner and not command.by.holds_keys:
        lender = votes.require_voter(action, command.by, context.policy).lender
    if action.status not in ("pending", "approved"):
        raise Conflict(
            "not_cancellable",
            f"The action is {action.status}. Only a pending or approved one can be cancelled.",
        )
    return Step(events.Cancelled("cancelled", lender), votes.comment_payload(command.comment))
