"""The guards that are on by default: duplicates, rejections, the breaker and the flood."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from approvals.action import Action
from approvals.context import Context
from approvals.deadlines import OUTLASTED, as_of
from approvals.tallies import RequestTally, is_open_write
from authz.assess import Call
from authz.labels import labels_text
from authz.policy_file import Tool
from authz.reasons import Reason

MEMORY = timedelta(hours=24)
MAX_PENDING_IN_REQUEST = 20
GUARD_CODES = frozenset(
    {"duplicate", "pending_copy", "rejected_before", "recently_rejected", "breaker", "flood"}
    | {OUTLASTED.code}
)


def guard_reasons(
    call: Call, tool: Tool, itself: Action | None, context: Context, *, needs_review: bool
) -> list[Reason]:
    """`itself` is the action being edited, which never counts against itself."""
    request = context.history.request(call)
    reasons: list[Reason] = []
    if looks_for_duplicates(tool) and (
        found := _pending_copy(call, itself, context) or _duplicate(call, tool, itself, context)
    ):
        reasons.append(found)
    if found := _rejection(call, request, context):
        reasons.append(found)

    failures = sum([each.failures.get(call.tool, 0) for each in request])
    if tool.breaker is not None and failures >= tool.breaker:
        message = f"This tool has failed {failures} times in a row in this request."
        if tool.risk == "read":
            reasons.append(Reason("breaker", "deny", f"{message} Stop, and hand over to a person."))
        else:
            reasons.append(Reason("breaker", "review", message))

    # A read that would run adds nothing to the queue, and the hand-over to a person is one.
    floods = tool.risk != "read" or needs_review or reasons
    pending = sum([each.pending for each in request])
    if floods and itself is None and pending >= MAX_PENDING_IN_REQUEST:
        message = f"This request has {pending} calls waiting for people. Wait for those."
        reasons.append(Reason("flood", "deny", message))
    return reasons


def looks_for_duplicates(tool: Tool) -> bool:
    return tool.risk != "read" and tool.duplicates != "none"


def _pending_copy(call: Call, itself: Action | None, context: Context) -> Reason | None:
    for copy in _live(context.history.same_calls(call), itself, context):
        named = _named(copy.id, labels_text(copy.labels), call)
        if copy.status == "pending":
            message = f"The same call is already waiting for a person{_as(named)}. Wait for it."
        elif copy.status == "approved" and copy.reviewed and copy.owner == call.owner:
            message = f"The same call is already approved{_as(named)}. Claim that one."
        else:
            continue
        return Reason("pending_copy", "deny", message, action_id=named)
    return None


def _duplicate(call: Call, tool: Tool, itself: Action | None, context: Context) -> Reason | None:
    if near := next(_live(context.history.near_calls(call), itself, context), None):
        named = _named(near.id, labels_text(near.labels), call)
        message = f"The same call was already made{_as(named)}."
        return Reason("duplicate", "review", message, "arguments", action_id=named)
    if tool.duplicates != "business_id" or tool.risk == "low":
        return None
    if call.business_id is None and tool.business_id:
        message = "The call has no usable business id, so a duplicate cannot be ruled out."
        return Reason("duplicate", "review", message, "business_id", unevaluable=True)
    own_id = itself.id if itself else None
    for tally in context.history.subjects(call):
        earlier = next((each for each in reversed(tally.newest_open) if each != own_id), None)
        if earlier is None and tally.succeeded and tally.succeeded.time > context.now - MEMORY:
            earlier = tally.succeeded.action_id
        if earlier or tally.open > is_open_write(itself):
            named = _named(earlier, tally.labels, call)
            message = f"This tool was already used on the same business id{_as(named)}."
            return Reason("duplicate", "review", message, "business_id", action_id=named)
    return None


def _named(action_id: str | None, its_labels: str, call: Call) -> str | None:
    """A guard binds across regions, but names an action only if all who see the call reach it."""
    return action_id if not call.labels or its_labels == labels_text(call.labels) else None


def _as(action_id: str | None) -> str:
    return f", as {action_id}" if action_id else ""


def _live(actions: Iterable[Action], itself: Action | None, context: Context) -> Iterator[Action]:
    """Those that are open or succeeded lately, with their deadlines applied."""
    for stored in actions:
        action = as_of(stored, context.now, context.holds)
        if action.is_live(context.now - MEMORY) and (itself is None or action.id != itself.id):
            yield action


def _rejection(call: Call, request: Sequence[RequestTally], context: Context) -> Reason | None:
    for tally in request:
        for seq, action_id in reversed(tally.rejected_calls):
            if context.history.was_recorded_at(call, seq):
                message = (
                    "A person already rejected this call. Stop proposing it, and tell the user."
                )
                named = _named(action_id, tally.labels, call)
                return Reason("rejected_before", "deny", message, action_id=named)
    if call.business_id is None:
        marks = [(tally.rejected_tools.get(call.tool), tally.labels) for tally in request]
    else:
        marks = [(tally.rejected, tally.labels) for tally in context.history.subjects(call)]
    for mark, labels in marks:
        if mark and mark.time > context.now - MEMORY:
            message = "A person rejected this tool on the same subject within the last 24 hours."
            named = _named(mark.action_id, labels, call)
            return Reason("recently_rejected", "review", message, action_id=named)
    return None
