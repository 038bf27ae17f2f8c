"""What a passed deadline does to an action, and how a hold keeps an approval from being lost."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from approvals import events
from approvals.action import Action, Decision, Requirement
from approvals.evolve import Unrecorded, evolve
from authz.autonomy import Hold, tier_effect
from authz.policy import Policy
from authz.reasons import Reason
from authz.terms import BUILT_IN_TOOLS, bare_name

OUTLASTED = Reason(
    "outlasted_by_hold", "review", "Its approval ran out while a hold was on. It needs a new one."
)


def blocking_holds(action: Action, holds: Sequence[Hold]) -> list[Hold]:
    """The holds that keep an approved action from being claimed."""
    if action.status != "approved":
        return []
    return holds_against(action, holds, reviewed=bool(action.votes))


def holds_against(action: Action, holds: Sequence[Hold], *, reviewed: bool) -> list[Hold]:
    """The holds under which the action could not run, with or without a person's approval."""
    risk = action.decision.risk
    if risk is None or action.tool in BUILT_IN_TOOLS:
        return []
    passing = (None, "review") if reviewed else (None,)
    return [
        hold
        for hold in holds
        if hold.agent in (None, bare_name(action.owner))
        and hold.tool in (None, action.tool)
        and tier_effect(hold.cap, risk) not in passing
    ]


def lapse(action: Action, now: datetime, holds: Sequence[Hold]) -> events.Event | None:
    """The event that a passed deadline calls for."""
    if action.expires_at is None or now < action.expires_at:
        return None
    if action.status == "running":
        return events.Lost("failed" if action.decision.risk == "read" else "unknown")
    if any(hold.placed_at <= action.expires_at for hold in blocking_holds(action, holds)):
        return events.Held()
    return events.Expired("expired")


def as_of(action: Action, now: datetime, holds: Sequence[Hold]) -> Action:
    """The action with a passed deadline applied, whether or not that is recorded yet."""
    event = lapse(action, now, holds)
    return action if event is None else evolve(action, event, Unrecorded(now))


def after_hold(
    action: Action, now: datetime, holds: Sequence[Hold], policy: Policy
) -> events.Event | None:
    """The event that returns an approval to the queue, once the hold that outlasted it is gone."""
    if not action.outlasted_by_hold or blocking_holds(action, holds):
        return None
    if (tool := policy.tools.get(action.tool)) is None:
        return events.Expired("expired")
    decision = replace(
        action.decision,
        reasons=tuple(dict.fromkeys((*action.decision.reasons, OUTLASTED))),
        requirements=action.decision.requirements or (Requirement("quorum", tool.quorum),),
    )
    return back_to_review(action, decision, (), now + tool.expires_after)


def back_to_review(
    action: Action, decision: Decision, voters: tuple[str, ...], expires_at: datetime
) -> events.Reassessed:
    """A new revision begins if a vote on the last one would approve what its voter never saw."""
    is_new = action.outlasted_by_hold or not set(decision.reasons) <= set(action.decision.reasons)
    revision = action.revision + 1 if is_new and action.reviewed else None
    return events.Reassessed("pending", decision, voters, expires_at, revision)
