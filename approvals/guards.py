"""The guards that are on by default: duplicates, rejections, the breaker and the flood."""

from collections.abc import Iterator
from datetime import timedelta

from approvals.action import Action
from approvals.context import Context
from approvals.evolve import as_of
from approvals.tallies import is_open_write
from authz.assess import Call
from authz.policy_file import Tool
from authz.reasons import Reason

MEMORY = timedelta(hours=24)
MAX_PENDING_IN_REQUEST = 20
GUARD_CODES = frozenset(
    {"duplicate", "pending_copy", "rejected_before", "recently_rejected", "breaker", "flood"}
)


def guard_reasons(
    call: Call, tool: Tool, itself: Action | None, context: Context, *, needs_review: bool
) -> list[Reason]:
    """`itself` is the action being edited, which never counts against itself."""
    request = context.history.request(call.request_id)
    reasons: list[Reason] = []
    if tool.risk != "read" and tool.duplicates != "none":
        reasons += _duplicates(call, tool, itself, context)

    if request.rejections and (
        twin := context.history.rejected_twin(call.tool, call.arguments, call.request_id)
    ):
        message = "A person already rejected this call. Stop proposing it, and tell the user."
        reasons.append(Reason("rejected_before", "deny", message, action_id=twin.id))
    elif (mark := context.history.subject(call).rejected) and mark.time > context.now - MEMORY:
        message = "A person rejected this tool on the same subject within the last 24 hours."
        reasons.append(Reason("recently_rejected", "review", message, action_id=mark.action_id))

    if (
        tool.breaker is not None
        and (failures := request.failures.get(call.tool, 0)) >= tool.breaker
    ):
        message = f"This tool has failed {failures} times in a row in this request."
        if tool.risk == "read":
            reasons.append(Reason("breaker", "deny", f"{message} Stop, and hand over to a person."))
        else:
            reasons.append(Reason("breaker", "review", message))

    # A read that would run adds nothing to the queue, and the hand-over to a person is one.
    floods = tool.risk != "read" or needs_review or reasons
    if floods and itself is None and request.pending >= MAX_PENDING_IN_REQUEST:
        message = f"This request has {request.pending} calls waiting for people. Wait for those."
        reasons.append(Reason("flood", "deny", message))
    return reasons


def _duplicates(
    call: Call, tool: Tool, itself: Action | None, context: Context
) -> Iterator[Reason]:
    own_id, since = itself.id if itself else None, context.now - MEMORY
    twins = [
        as_of(twin, context.now)
        for twin in context.history.live_twins(call.tool, call.arguments, since)
        if twin.id != own_id
    ]
    for twin in twins:
        if twin.status == "pending":
            message = f"The same call is already waiting for a person, as {twin.id}. Wait for it."
            yield Reason("pending_copy", "deny", message, action_id=twin.id)
            return
    for twin in twins:
        if twin.status != "expired":
            message = f"The same call was already made, as {twin.id}."
            yield Reason("duplicate", "review", message, "arguments", action_id=twin.id)
            return
    if tool.duplicates != "business_id" or tool.risk == "low":
        return
    if call.business_id is None:
        if tool.business_id:
            message = "The call has no usable business id, so a duplicate cannot be ruled out."
            yield Reason("duplicate", "review", message, "business_id", unevaluable=True)
        return
    tally = context.history.subject(call)
    earlier = next((each for each in reversed(tally.newest_open) if each != own_id), None)
    if earlier is None and tally.succeeded and tally.succeeded.time > since:
        earlier = tally.succeeded.action_id
    if earlier or tally.open > is_open_write(itself):
        named = f", as {earlier}" if earlier else ""
        message = f"This tool was already used on the same business id{named}."
        yield Reason("duplicate", "review", message, "business_id", action_id=earlier)
