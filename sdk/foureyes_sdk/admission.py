"""Getting the right to run a call: propose it, wait for a decision, and claim it."""

import os
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from foureyes_sdk import wire
from foureyes_sdk.action import Action
from foureyes_sdk.call import Call
from foureyes_sdk.channel import Channel, backoff
from foureyes_sdk.errors import (
    BY_STATUS,
    ActionError,
    ApiError,
    Denied,
    Held,
    InvalidCall,
    NoEffect,
    Unavailable,
)
from foureyes_sdk.http import Answer
from foureyes_sdk.link import Link
from foureyes_sdk.memory import Memory
from foureyes_sdk.reports import never_started

LONG_POLL_SECONDS = 55.0
NOT_JOINED = (
    "The call was denied, and did not run. One with equal arguments has yet to run, and may be "
    "{}. Do not retry it. Tell the user. To tell such calls apart, the developer must give {}."
)

_unsure_claims = Memory()
"""The ids of claims that may have won without our hearing of it. The same call sends its again."""


async def admit(
    link: Link, channel: Channel, call: Call, wait_seconds: float, action_id: str | None = None
) -> Action:
    """Return the call's action once it is ours to run, or has already succeeded. Otherwise raise.

    With `action_id`, carry on with that action instead of proposing.
    """
    deadline = time.monotonic() + wait_seconds
    name = (call.key, call.ids)
    unsure_claim_id = _unsure_claims.take(name)
    claim_id = unsure_claim_id or os.urandom(16).hex()
    try:
        if action_id is None:
            action = await propose(link, channel, call, claim_id)
        else:
            action = await watch(channel, action_id, deadline)
        if unsure_claim_id and action.status == "unknown":
            action = await _give_back(channel, action, claim_id)
        pauses, may_be_ours = backoff(), True
        while not action.execute and action.status != "succeeded":
            held = None
            if action.status == "approved" or (action.status == "running" and may_be_ours):
                await link.outbox.arrived(channel, call.request)
                action, held = await _claim(channel, call, action, claim_id)
                may_be_ours = held is not None
                if action.execute or action.status == "succeeded":
                    break
            left = deadline - time.monotonic()
            if left <= 0 or action.status not in ("pending", "approved", "running"):
                raise held or BY_STATUS.get(action.status, ActionError)(action)
            if action.status != "pending":
                await channel.sleep(min(left, next(pauses)))
            action = await watch(channel, action.id, deadline, action)
        if unsure_claim_id and action.execute:  # Its lease has been running since it first won.
            renewal = wire.encode({"claim_id": claim_id})
            await channel.ask(f"{action_path(action.id)}/heartbeat", renewal)
    except (Unavailable, Held):
        _unsure_claims.put(name, claim_id)
        raise
    return action


async def propose(link: Link, channel: Channel, call: Call, claim_id: str | None = None) -> Action:
    """Propose a call, or find the action that it already has. With `claim_id`, claim it too."""
    await link.outbox.arrived(channel, call.request)
    body = call.proposal()
    if claim_id is not None:
        body |= {"claim": True, "claim_id": claim_id}
    while True:
        answer = await channel.ask("/v1/actions", wire.encode(body))
        if _key_is_taken(call, answer):
            body["idempotency_key"] = call.key = call.next_key()
            continue
        action = _accepted(answer)
        if answer.status == 201 or not _is_stale_read(action):
            return await _joined(channel, call, action)
        # A read that people review needs a key that the next run can find again.
        reviewed = bool(action.votes) or action.status == "expired"
        if claim_id is None and not reviewed:
            return action
        body["idempotency_key"] = f"after-{action.id}" if reviewed else os.urandom(16).hex()


async def watch(
    channel: Channel, action_id: str, deadline: float, last_seen: Action | None = None
) -> Action:
    """The action once it is not pending, or as last seen at the deadline. Outlasts a restart."""
    pauses = backoff()
    while True:
        # The first poll is short, because only a server that never answered raises Unavailable.
        seconds = max(0.0, min(deadline - time.monotonic(), LONG_POLL_SECONDS if last_seen else 1))
        path = f"{action_path(action_id)}?wait={seconds:.3f}"
        try:
            last_seen = (await channel.ask(path, None, seconds, retry=not last_seen)).action()
            if last_seen.status != "pending":
                return last_seen
        except Unavailable:
            if last_seen is None:
                raise
        left = deadline - time.monotonic()
        if left <= 0:
            return last_seen
        await channel.sleep(min(left, next(pauses)))


def action_path(action_id: str) -> str:
    return f"/v1/actions/{quote(action_id, safe='')}"


def _key_is_taken(call: Call, answer: Answer) -> bool:
    """Whether a key that the SDK made belongs to a call for another end user or other ids."""
    return (
        answer.code == "idempotency_key_reused"
        and "idempotency_key" not in call.details
        and {"on_behalf_of", "business_id", "related_ids"}.issuperset(
            answer.body.get("differing", ["unknown"])
        )
    )


def _accepted(answer: Answer) -> Action:
    try:
        return answer.action()
    except ApiError as error:
        if error.status in (400, 413, 422) and error.code != "idempotency_key_reused":
            raise InvalidCall(f"The call was not accepted: {error.detail}") from None
        raise


def _is_stale_read(action: Action) -> bool:
    """Whether this is an earlier run's read, whose answer should not be used again."""
    undecided = action.execute or action.status in ("pending", "approved", "rejected")
    return action.risk == "read" and not undecided


async def _joined(channel: Channel, call: Call, action: Action) -> Action:
    """For a call that was denied only as the copy of a waiting one, that one's action.

    It must provably be the same person's call, on the same thing.
    """
    if action.status != "denied":
        return action
    denials = {each["code"]: each for each in action.reasons if each["effect"] != "review"}
    if denials.keys() - {"flood"} != {"pending_copy"}:
        return action
    if not (waiting_id := denials["pending_copy"]["action_id"]):  # It has other labels.
        return action
    answer = await channel.ask(action_path(waiting_id))
    if answer.status == 404:  # It is another agent's.
        return action
    waiting = answer.action()
    same_request = waiting.request_id == call.request.id
    if call.unseen(action) and not (same_request and call.may_join):
        doubt = "about something else", "the tool a `business_id`"
    elif not same_request and call.request.on_behalf_of is None:
        doubt = "another person's", "the request an `on_behalf_of`"
    else:
        return waiting if call.may_join else action
    return replace(action, message=NOT_JOINED.format(*doubt))


async def _claim(
    channel: Channel, call: Call, action: Action, claim_id: str
) -> tuple[Action, Held | None]:
    """Claim on today's facts. A running action is ours if our unanswered claim had won it."""
    body: dict[str, Any] = {"arguments": action.arguments or {}, "claim_id": claim_id}
    if call.facts_now is not None:
        with suppress(NoEffect):  # An edit does not fit. The claim lets us report that.
            body["facts"] = await call.facts_now(action)
    answer = await channel.ask(f"{action_path(action.id)}/claim", wire.encode(body))
    if answer.status != 409 or answer.code is None or "action" not in answer.body:
        return _accepted(answer), None
    action = Answer(200, answer.body["action"]).action()
    if answer.code == "held":
        return action, Held(action, answer.body["detail"])
    if answer.code == "facts_differ":
        raise Denied(action, answer.body["detail"])
    if answer.code == "not_approved" and action.status == "running":
        return await _give_back(channel, action, claim_id), None
    return action, None


async def _give_back(channel: Channel, action: Action, claim_id: str) -> Action:
    """If it was this claim that won the action, record that the tool never started."""
    try:
        return await never_started(action.id, claim_id).send(channel)
    except ApiError:
        return action
