"""Running an action once: the claim, its lease and the report."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from hashlib import sha256
from typing import Any

from approvals import events
from approvals.action import Action, Ballot, Decision, Outcome
from approvals.commands import Claim, Heartbeat, Report
from approvals.context import Context
from approvals.deadlines import back_to_review
from approvals.errors import Conflict
from approvals.events import Step
from approvals.facts import assess_all_facts, has_newer_facts
from approvals.judge import judge
from approvals.recall import as_decided
from approvals.votes import has_unseen_reason, standing_votes, suffice
from authz.assess import Assessment, Call, assess, ids_in_result
from authz.autonomy import Hold, binding_hold
from authz.policy_file import Tool
from authz.terms import MAX_IDS_IN_CALL, TIERS, bare_name
from authz.values import same

MAX_RECORDED_REFUSALS = 100
HELD = "A hold blocks this action. Do not run it. Claim it again once the hold is lifted."
_MILLISECOND = timedelta(milliseconds=1)


def claimed(
    revision: int, claim_id: str, tool: Tool, decision: Decision | None = None
) -> events.Claimed:
    return events.Claimed(
        "running", revision, _hash(claim_id), tool.lease // _MILLISECOND, decision
    )


def claim(action: Action, call: Call | None, command: Claim, context: Context) -> Iterator[Step]:
    """Ends without a `Refusal` only if the caller may run the action."""
    resent = action.status == "running" and action.claim_hash == _hash(command.claim_id)
    if action.claim_hash and not resent:
        raise Conflict("already_claimed", "The action was claimed before. Do not run it.")
    if action.status != "approved" and not resent:
        raise Conflict("not_approved", f"The action is {action.status}. Do not run it.")
    if call is None or not same(call.arguments, command.arguments):
        if action.refused_claims < MAX_RECORDED_REFUSALS and not command.predates_edit:
            yield Step(events.ClaimRefused("arguments_differ"), {"arguments": command.arguments})
        raise Conflict(
            "arguments_differ",
            "These are not the approved arguments. Claim with the action's `arguments`.",
        )

    if action.outlasted_by_hold:
        raise Conflict("held", HELD)

    policy, now = context.policy, context.now
    assessment, decision, ballots = _judge_claim(action, call, context, context.holds)

    def allows() -> bool:
        return decision.status in ("approved", "pending") and suffice(
            decision.requirements, ballots, policy, action.labels
        )

    hold = next((reason for reason in decision.reasons if reason.code == "hold"), None)
    if hold and not allows():
        assessment, decision, ballots = _judge_claim(action, call, context, ())
        if resent or hold.effect != "review" or allows():
            raise Conflict("held", HELD)
    if resent:
        # A tool that has left the policy is given no reasons but that one, and holds still bind it.
        agent = bare_name(action.owner)
        if assessment.tool is None and binding_hold(context.holds, agent, call.tool, TIERS[-1]):
            raise Conflict("held", HELD)
        if has_newer_facts(call) and not allows():
            raise Conflict(
                "not_approved",
                "The new facts forbid the action. Do not run it: report it as failed.",
            )
        return

    tool = assessment.tool
    if tool is not None and allows():
        changed = decision if decision != action.decision else None
        yield Step(claimed(action.revision, command.claim_id, tool, changed))
        return
    voters = tuple(ballot.voter for ballot in ballots)
    if tool is not None and decision.status == "pending":
        event = back_to_review(action, decision, voters, now + tool.expires_after)
    else:
        event = events.Reassessed("denied", decision, voters)
    yield Step(event, {"details": assessment.details} if assessment.details else None)
    raise Conflict(
        "not_approved",
        f"Under the policy and the facts now in force the action is {event.status}. Do not run it.",
    )


def _judge_claim(
    action: Action, call: Call, context: Context, holds: Sequence[Hold]
) -> tuple[Assessment, Decision, list[Ballot]]:
    """Judge the action again, and say which votes count.

    None do if newer facts give a reason that no voter saw.
    """
    policy, now = context.policy, context.now
    assessment = assess_all_facts(policy, call, holds, now)
    decision = judge(assessment, context, action, claim=True)
    if has_newer_facts(call):
        on_first_facts = judge(assess(policy, call, holds, now), context, action, claim=True)
        if has_unseen_reason(action, decision, on_first_facts):
            return assessment, decision, []
    return assessment, decision, standing_votes(action, policy)


def heartbeat(action: Action, command: Heartbeat, context: Context) -> Step:
    _require_claimant(action, command.claim_id)
    if action.status != "running" or action.lease_ms is None:
        raise Conflict(
            "not_running", f"The action is {action.status} and has no lease. Report its result."
        )
    return Step(events.LeaseRenewed(context.now + action.lease_ms * _MILLISECOND))


def report(action: Action, call: Call | None, command: Report, context: Context) -> Iterator[Step]:
    _require_claimant(action, command.claim_id)
    outcome = command.outcome
    if action.reported == outcome:
        return
    if action.reported in ("succeeded", "failed"):
        raise Conflict(
            "already_reported", f"The action was reported as {action.reported}, and that stands."
        )
    status: Outcome = outcome
    if action.status == "succeeded":
        status = "succeeded"
    elif outcome == "unknown" and (action.status == "failed" or action.decision.risk == "read"):
        status = "failed"
    flagged = action.resolved_by is not None and outcome not in (action.status, "unknown")
    related, more_ids = reported_ids(action, call, command.result, context) if call else ((), False)
    duration_ms = None if command.duration_ms is None else float(command.duration_ms)
    late = action.status != "running"
    yield Step(
        events.Reported(status, outcome, duration_ms, related, late, flagged, more_ids),
        {"result": command.result},
    )


def reported_ids(
    action: Action, call: Call, result: Any, context: Context
) -> tuple[tuple[str, ...], bool]:
    """The result's related ids that the action has room for, and whether there may be more."""
    policy = context.policy
    if policy.result_ids_read_history(call.tool):
        call = as_decided(policy, call, action, context.past(call, action.arguments_seq))
    related, skipped = ids_in_result(policy, call, result, context.now)
    room = max(MAX_IDS_IN_CALL - len(action.related_ids) - bool(action.business_id), 0)
    return related[:room], skipped or len(related) > room


def _require_claimant(action: Action, claim_id: str) -> None:
    if action.claim_hash != _hash(claim_id):
        raise Conflict("wrong_claim", "That `claim_id` did not win this action. Send the winner's.")


def _hash(claim_id: str) -> str:
    """The id lets its holder report, so the ledger, which many may read, keeps only its hash."""
    return sha256(claim_id.encode()).hexdigest()[:32]
