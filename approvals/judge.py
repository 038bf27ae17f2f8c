"""The one decision path, shared by propose, edit, claim and simulate."""

from approvals.action import Action, Decision, Requirement
from approvals.context import Context
from approvals.guards import GUARD_CODES, guard_reasons
from approvals.tallies import EXACT, ZERO, open_amount
from authz.assess import Assessment
from authz.reasons import Reason, matched


def judge(
    assessment: Assessment, context: Context, itself: Action | None = None, *, claim: bool = False
) -> Decision:
    """Add limits and guards to an assessment, and say which votes are needed.

    `itself` is the action being edited or claimed. A claim is judged against the history as it
    stood at the decision: what was proposed since was judged with this action already counted.
    """
    call, tool = assessment.call, assessment.tool
    if tool is None or assessment.out_of_reach:
        risk = tool.risk if tool else itself.decision.risk if itself else None
        return Decision(context.policy_version, assessment.tier, risk, tuple(assessment.reasons))

    reasons = list(assessment.reasons)
    earlier = itself.decision if itself and claim else None
    amounts, totals = dict(earlier.amounts) if earlier else {}, {}
    for charge in assessment.charges:
        limit, meter = charge.limit, charge.meter
        if charge.amount is None:
            reasons.append(matched("limit", limit, "", unevaluable=True))
            # Should it run, it may have used up the limit. Later calls must not pass as if not.
            if meter.sum:
                amounts[meter.sum] = max(limit.max, amounts.get(meter.sum, ZERO))
            continue
        if meter.sum:
            amounts[meter.sum] = charge.amount
        # Later actions were judged with only the earlier amount counted.
        as_before = earlier and charge.amount <= earlier.amounts.get(meter.sum or "", charge.amount)
        others = earlier.totals.get(meter.id) if earlier and as_before else None
        if others is None:
            total = context.history.total(meter, call, context.now)
            others = EXACT.subtract(total, open_amount(itself, meter))
        totals[meter.id] = others
        if EXACT.add(others, charge.amount) > limit.max:
            message = f"This would pass the limit {limit.name} of {limit.max:f}."
            reasons.append(matched("limit", limit, message))

    if earlier:
        reasons += [reason for reason in earlier.reasons if reason.code in GUARD_CODES]
    else:
        reasons += guard_reasons(call, tool, itself, context, needs_review=bool(reasons))

    kept = itself.decision.requirements if itself else ()
    return Decision(
        context.policy_version,
        assessment.tier,
        tool.risk,
        tuple(reasons),
        _requirements(reasons, tool.quorum, kept) if reasons or kept else (),
        tool.self_approval,
        amounts,
        totals,
        assessment.read or {},
    )


def _requirements(
    reasons: list[Reason], quorum: int, kept: tuple[Requirement, ...]
) -> tuple[Requirement, ...]:
    """The tool's quorum and each matched review, never less than what was asked before."""
    if any(reason.effect != "review" for reason in reasons):
        return ()
    wanted = [
        Requirement("quorum", quorum),
        *(
            Requirement(reason.name or reason.code, reason.quorum, reason.approvers)
            for reason in reasons
            if reason.code in ("rule", "limit", "budget", "grounded")
        ),
    ]
    highest: dict[tuple[str, str | None], int] = {}
    for each in (*wanted, *kept):
        highest[each.name, each.role] = max(each.quorum, highest.get((each.name, each.role), 0))
    return tuple(Requirement(name, count, role) for (name, role), count in highest.items())
