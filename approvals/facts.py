"""Facts that change between a proposal and its claim. They are judged too, and only tighten."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from approvals import events
from approvals.action import Action
from approvals.context import Context
from approvals.errors import Conflict
from approvals.events import Step
from approvals.same_call import business_ids
from authz.assess import Assessment, Call, assess, identify, require_few_ids
from authz.autonomy import Hold
from authz.policy import Policy
from authz.reasons import Reason
from authz.values import same

MAX_EVENTS_WITH_ALL_FACTS = 100
"""Past this many events of an action, only facts that change its assessment or ids are recorded."""
LABELS_CHANGED = Reason(
    "labels_changed", "deny", "What was looked up since gives other labels, and so other approvers."
)


def with_facts(call: Call, stated: dict[str, Any] | None, context: Context) -> Call:
    """The call with the facts that the runtime now states. One that it leaves out stands."""
    known = call.newer_facts or call.facts
    if stated and (plan := context.policy.history_plan(call.tool)):
        stated = plan.without_own_facts(stated)
    if not stated or same(known, newer := known | stated):
        return call
    first, second = (
        identify(context.policy, replace(call, facts=each, more_business_ids=0), context.now)
        for each in (call.facts, newer)
    )
    if set(business_ids(first)) != set(business_ids(second)):
        raise Conflict(
            "facts_differ",
            "These facts give another business id than the action's. Propose it as a new call.",
        )
    if _labels_differ(first, second):
        raise Conflict(
            "facts_differ",
            "These facts give other labels than the action's. Propose it as a new call.",
        )
    return replace(call, newer_facts=newer)


def _labels_differ(first: Call, second: Call) -> bool:
    """A label that could not be evaluated at first stays so, and keeps its stricter reach."""
    return any(value not in (None, second.labels.get(name)) for name, value in first.labels.items())


def has_newer_facts(call: Call) -> bool:
    return call.newer_facts is not None or call.newer_recalled is not None


def change_of_facts(action: Action, before: Call, after: Call, context: Context) -> Step | None:
    """The step that records newer facts, if the action may yet be claimed."""
    if after is before or action.status not in ("pending", "approved"):
        return None
    found = identify(context.policy, replace(after, facts=after.newer_facts or {}), context.now)
    known = {action.business_id, *action.related_ids}
    ids = tuple(
        each for each in (found.business_id, *found.related_ids) if each and each not in known
    )
    if ids:
        require_few_ids(found)
    elif len(action.seqs) > MAX_EVENTS_WITH_ALL_FACTS:
        old, new = (assess_all_facts(context.policy, c, (), context.now) for c in (before, after))
        if (old.reasons, old.charges) == (new.reasons, new.charges):
            return None
    return Step(events.FactsChanged(related_ids=ids), {"facts": after.newer_facts})


def assess_all_facts(
    policy: Policy, call: Call, holds: Sequence[Hold], now: datetime
) -> Assessment:
    """Every reason that the first or the newer facts give, and the larger of each two amounts."""
    found = assess(policy, call, holds, now)
    if has_newer_facts(call):
        facts, recalled = call.newer_facts or call.facts, call.newer_recalled or call.recalled
        as_now = replace(call, facts=facts, recalled=recalled)
        newer = assess(policy, as_now, holds, now)
        # Where a fact is lacking, the model is told to look it up instead.
        has_labels = call.labels and not (recalled and recalled.lacking)
        if has_labels and _labels_differ(
            identify(policy, call, now), identify(policy, as_now, now)
        ):
            newer.reasons.append(LABELS_CHANGED)
        first_read, newer_read = found.read or {}, newer.read or {}
        found.read = {
            name: tuple(sorted({*first_read.get(name, ()), *newer_read.get(name, ())}))
            for name in first_read | newer_read
        }
        found.reasons += [reason for reason in newer.reasons if reason not in found.reasons]
        for charge, other in zip(found.charges, newer.charges, strict=True):
            if charge.amount is not None:
                charge.amount = (
                    other.amount if other.amount is None else max(charge.amount, other.amount)
                )
    return found
