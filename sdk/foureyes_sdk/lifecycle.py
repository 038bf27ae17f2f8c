"""The life of one call: propose, wait, claim, run, report. Every entry point comes through here."""

import os
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

from foureyes_sdk import values, wire
from foureyes_sdk.action import Action
from foureyes_sdk.channel import Answer, Channel, backoff
from foureyes_sdk.errors import (
    BY_STATUS,
    ActionError,
    ApiError,
    Held,
    InvalidCall,
    NoEffect,
    ResultLost,
    Unavailable,
    UsageError,
)
from foureyes_sdk.link import Link
from foureyes_sdk.reports import Report
from foureyes_sdk.request import Request

LONG_POLL_SECONDS = 55.0
NOTES_FIRST_SECONDS = 1.0
ErrorTypes = tuple[type[BaseException], ...]


@dataclass(slots=True)
class Call:
    """A call to propose. `details` holds the proposal's optional fields, such as `facts`."""

    request: Request
    tool: str
    arguments: dict[str, Any]
    key: str
    details: dict[str, Any] = field(default_factory=dict)
    no_effect: ErrorTypes = ()


class Ran(NamedTuple):
    """What a tool gave: the caller's value, what to record, and an error that it stands for."""

    value: Any
    record: Any
    error: BaseException | None = None


Runner = Callable[[Action], Awaitable[Ran]]
running: ContextVar[tuple[Action, str] | None] = ContextVar("foureyes_action", default=None)


def current_action() -> Action:
    """The action being run. Pass its `id` downstream as that system's idempotency key."""
    current = running.get()
    if current is None:
        raise UsageError("No action is running. Call current_action() inside a governed tool.")
    return current[0]


async def admit(channel: Channel, call: Call, wait_seconds: float) -> Action:
    """Return the action once it is ours to run, or has already succeeded. Otherwise raise."""
    deadline = time.monotonic() + wait_seconds
    claim_id = os.urandom(16).hex()
    action = await propose(channel, call, claim_id)
    pauses = backoff()
    while not action.execute and action.status != "succeeded":
        held = None
        if action.status == "approved":
            action, held = await _claim(channel, action, claim_id)
            if held is None and action.status != "approved":
                continue
        left = deadline - time.monotonic()
        if left <= 0 or action.status not in ("pending", "approved", "running"):
            raise held or BY_STATUS.get(action.status, ActionError)(action)
        if action.status != "pending":
            await channel.sleep(min(left, next(pauses)))
        action = await watch(channel, action, deadline)
    return action


async def propose(channel: Channel, call: Call, claim_id: str | None = None) -> Action:
    """Propose a call, or find the action that it already has. With `claim_id`, claim it too."""
    request = call.request
    if request.notes_sent is not None and not request.notes_sent.done():
        # A reviewer should find the intent beside the action, and a trace should read in order.
        await channel.wait_for(request.notes_sent, NOTES_FIRST_SECONDS)
    body = {
        "tool": call.tool,
        "arguments": call.arguments,
        "request_id": request.id,
        "idempotency_key": call.key,
        "on_behalf_of": request.on_behalf_of,
        "business_id": request.business_id,
        "callback_url": request.callback_url,
        **call.details,
    }
    if request.related_ids:
        body["related_ids"] = [*request.related_ids, *call.details.get("related_ids", ())]
    if claim_id is not None:
        body |= {"claim": True, "claim_id": claim_id}
    body = {name: value for name, value in body.items() if value is not None}
    while True:
        answer = await channel.ask("/v1/actions", wire.encode(body))
        action = _proposed(answer)
        if answer.status == 201 or not _is_stale_read(action):
            return action
        # A read that people review needs a key that the next run can find again.
        reviewed = bool(action.votes) or action.status == "expired"
        if claim_id is None and not reviewed:
            return action
        body["idempotency_key"] = f"after-{action.id}" if reviewed else os.urandom(16).hex()


async def watch(channel: Channel, action: Action, deadline: float) -> Action:
    """The action once it is not pending, or as last seen at the deadline. Outlasts a restart."""
    pauses = backoff()
    while True:
        seconds = max(0.0, min(deadline - time.monotonic(), LONG_POLL_SECONDS))
        try:
            path = f"{action_path(action.id)}?wait={seconds:.3f}"
            action = (await channel.exchange(path, None, seconds)).action()
            if action.status != "pending":
                return action
        except Unavailable:
            pass
        left = deadline - time.monotonic()
        if left <= 0:
            return action
        await channel.sleep(min(left, next(pauses)))


async def perform(
    link: Link, channel: Channel, call: Call, action: Action, run: Runner
) -> tuple[Ran, Action]:
    """Run a claimed action and report it. No trouble with the report ever reaches the caller."""
    link.heartbeats.start(action)
    token = running.set((action, call.key))
    started = time.perf_counter()
    try:
        try:
            ran = await run(action)
        finally:
            running.reset(token)
            link.heartbeats.stop(action)
    except BaseException as error:
        report = _report(call, action, Ran(None, described(error), error), started)
        if isinstance(error, Exception):
            await _deliver(link, channel, report)
        else:
            link.late_reports.put(report)  # A cancelled or interrupted caller must not be kept.
        raise
    return ran, await _deliver(link, channel, _report(call, action, ran, started)) or action


def stored_result(action: Action) -> Any:
    """The result of an action that succeeded earlier."""
    if action.erased or values.is_lost(action.result):
        why = "was erased" if action.erased else "could not be stored whole"
        raise ResultLost(
            action, f"This call already succeeded; do not repeat it. Its result {why}."
        )
    return values.unmarked(action.result)


def action_path(action_id: str) -> str:
    return f"/v1/actions/{quote(action_id, safe='')}"


def _proposed(answer: Answer) -> Action:
    try:
        return answer.action()
    except ApiError as error:
        if error.status in (400, 413, 422) and error.code != "idempotency_key_reused":
            raise InvalidCall(f"The call was not accepted: {error.detail}") from None
        raise


def _is_stale_read(action: Action) -> bool:
    undecided = action.execute or action.status in ("pending", "approved", "rejected")
    return action.risk == "read" and not undecided


async def _claim(channel: Channel, action: Action, claim_id: str) -> tuple[Action, Held | None]:
    body = wire.encode({"arguments": action.arguments, "claim_id": claim_id})
    answer = await channel.ask(f"{action_path(action.id)}/claim", body)
    if answer.status != 409 or not isinstance(answer.body, dict) or "action" not in answer.body:
        return answer.action(), None
    action = Answer(200, answer.body["action"]).action()
    if answer.body.get("code") == "held" and action.status == "approved":
        return action, Held(action, answer.body.get("detail"))
    return action, None


def _report(call: Call, action: Action, ran: Ran, started: float) -> Report:
    duration_ms = round((time.perf_counter() - started) * 1000)
    if ran.error is None:
        outcome = "succeeded"
    elif action.risk == "read" or isinstance(ran.error, (NoEffect, *call.no_effect)):
        outcome = "failed"
    else:
        outcome = "unknown"
    return Report(action.id, action.claim_id, outcome, values.recorded(ran.record), duration_ms)


def described(error: BaseException) -> dict[str, str]:
    try:
        message = str(error)
    except Exception:
        message = ""
    return {"error": type(error).__name__, "message": message}


async def _deliver(link: Link, channel: Channel, report: Report) -> Action | None:
    try:
        return await report.send(channel)
    except BaseException as error:
        link.late_reports.put(report)
        if not isinstance(error, Exception):
            raise
        return None
