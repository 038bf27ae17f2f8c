"""The routes that runtimes call for every tool call. `foureyes.api.entrance` serves them.

FastAPI only reads these functions, for the OpenAPI document. Each gives the command to commit, or
something to await if it must wait first.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

from fastapi import Depends, Header, Query
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field
from starlette.types import Receive, Scope
from typing_extensions import TypedDict

from foureyes.api.routing import PathId, v1_router
from foureyes.errors import Forbidden, Invalid, NotFound
from foureyes.service import inputs
from foureyes.service.actions.in_order import outcomes_in_order
from foureyes.service.actions.lifecycle import Act, Propose, new_claim_id
from foureyes.service.actions.long_poll import claim_when_decided, wait_for_action
from foureyes.service.actions.notes import Recorded, RecordNotes
from foureyes.service.delivery.callbacks import seal_callback
from foureyes.service.oversight.changes import Decide
from foureyes.service.service import Command, Service
from foureyes.service.terms import Caller, codec, commands
from foureyes.service.views import ActionView
from foureyes.web import problems, request_log

MAX_BATCH_CALLS = 100

_commands, _reads = v1_router("runtimes"), v1_router("queries")
_ACTION_PATH = re.compile(r"/v1/actions/([^/]+)(/[a-z]+|)")
_ACTION_ID = re.compile(r"[\w-]{1,256}", re.ASCII)


@dataclass(slots=True)
class Sender:
    """Who sent a request, and about how much memory its body takes."""

    service: Service
    caller: Caller
    size_bytes: int
    scope: Scope
    receive: Receive

    def require_agent(self) -> None:
        if not self.caller.is_agent:
            raise Forbidden("not_an_agent", "Only an agent may do this. Use an agent's token.")


class Wait(BaseModel):
    model_config = ConfigDict(extra="forbid")

    wait: float = Field(
        0,
        ge=0,
        le=inputs.MAX_WAIT_SECONDS,
        description="Seconds to wait for the action to stop being pending.",
    )


class BatchCall(inputs.Input):
    path: str = Field(max_length=400, description="Any route on this page but /v1/batch.")
    body: dict[str, Any]


class Batch(inputs.Input):
    calls: list[BatchCall] = Field(max_length=MAX_BATCH_CALLS)


class BatchAnswer(TypedDict):
    status: int
    body: dict[str, Any]


class BatchAnswers(TypedDict):
    answers: list[BatchAnswer]


From = Annotated[Sender, Depends(lambda: None)]
_action_route: dict[str, Any] = {"response_model": ActionView}


@_commands.post(
    "/actions",
    status_code=201,
    responses={200: {"model": ActionView, "description": "A repeat: the action as it stands."}},
    **_action_route,
)
def propose(
    sender: From, body: inputs.Proposal, idempotency_key: Annotated[str | None, Header()] = None
) -> Command[Any]:
    """Propose a tool call. A denial is recorded too, so read `status`, not the HTTP code."""
    sender.require_agent()
    if idempotency_key is not None:
        key = idempotency_key.removeprefix('"').removesuffix('"')
        if body.idempotency_key not in (None, key):
            raise Invalid("invalid_input", "The header and the body name different keys. Send one.")
        body = inputs.validate(inputs.Proposal, {**dict(body), "idempotency_key": key})
    if body.callback_url is not None:
        body.callback_url = seal_callback(sender.service, sender.caller.tenant, body.callback_url)
    return Propose(sender.caller, body, sender.service.token_secret)


@_commands.post("/actions/{id}/votes", **_action_route)
def vote(sender: From, body: inputs.VoteInput, id: str) -> Command[Any]:
    """Approve, reject, or edit and approve."""
    command = commands.Vote(
        sender.caller, body.decision, body.revision, body.comment, body.arguments
    )
    sender.service.feed.wake_claims(sender.caller.tenant, id)
    return Decide(id, command)


@_commands.post("/actions/{id}/withdraw", **_action_route)
def withdraw_vote(sender: From, body: inputs.WithdrawInput, id: str) -> Command[Any]:
    """Take back your approval, while the action waits for others."""
    return Decide(id, commands.Withdraw(sender.caller, body.comment))


@_commands.post("/actions/{id}/take", **_action_route)
def take(sender: From, body: inputs.TakeInput, id: str) -> Command[Any]:
    """Show colleagues that you have it, for ten minutes. Take it again to keep it."""
    return Act(id, commands.Take(sender.caller, body.over))


@_commands.post("/actions/{id}/release", **_action_route)
def release(sender: From, body: inputs.ReleaseInput, id: str) -> Command[Any]:
    """Give back an action that you took."""
    return Act(id, commands.Release(sender.caller))


@_commands.post("/actions/{id}/claim", **_action_route)
def claim(sender: From, body: inputs.ClaimInput, id: str) -> Command[Any] | Awaitable[Any]:
    """Take the one permission to run an approved action."""
    command = commands.Claim(body.arguments, body.claim_id or new_claim_id(), body.facts)
    if body.wait:
        return _claim_when_decided(sender, id, command, body.wait)
    return Act(id, command, sender.service.token_secret)


@_commands.post("/actions/{id}/result", **_action_route)
def report(sender: From, body: inputs.ResultInput, id: str) -> Command[Any]:
    """Report the outcome. A repeat is harmless, and a late report is still recorded."""
    command = commands.Report(body.claim_id, body.outcome, body.result, body.duration_ms)
    return Act(id, command)


@_commands.post("/actions/{id}/heartbeat", **_action_route)
def heartbeat(sender: From, body: inputs.HeartbeatInput, id: str) -> Command[Any]:
    """Renew the lease of a running action."""
    return Act(id, commands.Heartbeat(body.claim_id))


@_commands.post("/actions/{id}/cancel", **_action_route)
def cancel(sender: From, body: inputs.CancelInput, id: str) -> Command[Any]:
    """Withdraw an action that has not been claimed."""
    return Decide(id, commands.Cancel(sender.caller, body.comment))


@_commands.post("/actions/{id}/resolve", **_action_route)
def resolve(sender: From, body: inputs.ResolveInput, id: str) -> Command[Any]:
    """Say what became of an action whose outcome is unknown."""
    return Act(id, commands.Resolve(sender.caller, body.outcome, body.comment))


@_commands.post("/events", response_model=Recorded)
def record_notes(sender: From, body: inputs.Notes) -> Command[Any]:
    """Record notes, all or nothing."""
    sender.require_agent()
    return RecordNotes(sender.caller.principal, body.events)


@_commands.post("/batch", response_model=BatchAnswers)
def batch(sender: From, body: Batch) -> Any:
    """Several calls in one request. They are decided in order, and each stands or falls alone."""
    return _answers(sender, [_command_for(sender, call) for call in body.calls])


@_reads.get("/actions/{id}", **_action_route)
def get_action(sender: From, body: Annotated[Wait, Query()], id: PathId) -> Awaitable[Any]:
    return wait_for_action(sender.service, sender.caller, id, body.wait)


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str
    function: Callable[..., Any]
    model: Any
    is_rate_limited: bool

    def start(self, sender: Sender, body: Any, argument: str | None) -> Any:
        """`argument` is the action's id or a proposal's key, for the routes that take one."""
        if argument is None:
            return self.function(sender, body)
        return self.function(sender, body, argument)


DOCUMENTED = [each for each in (*_reads.routes, *_commands.routes) if isinstance(each, APIRoute)]
_ROUTES = {
    each.path: Route(
        min(each.methods or ()),
        each.path,
        each.endpoint,
        get_type_hints(each.endpoint)["body"],
        # To turn away a result or heartbeat makes an outcome unknown. A batch's calls count singly.
        is_rate_limited=each.endpoint not in (report, heartbeat, batch),
    )
    for each in DOCUMENTED
}


def find_route(path: str) -> tuple[Route | None, str | None]:
    """The route for a path, and the id of the action that the path names."""
    if match := _ACTION_PATH.fullmatch(path):
        # An id that we could not have made is looked up as one that matches nothing.
        action_id = match[1] if _ACTION_ID.fullmatch(match[1]) else ""
        return _ROUTES.get("/v1/actions/{id}" + match[2]), action_id
    return _ROUTES.get(path), None


def status_and_answer(outcome: Any) -> tuple[int, Any]:
    """A proposal's outcome also says whether the action is new."""
    if isinstance(outcome, tuple):
        action, created = outcome
        return 201 if created else 200, action
    return 200, outcome


async def _claim_when_decided(
    sender: Sender, action_id: str, command: commands.Claim, seconds: float
) -> ActionView:
    # The body has been read, so the next message can only say that the caller hung up.
    hung_up = asyncio.ensure_future(sender.receive())
    service, caller, size_bytes = sender.service, sender.caller, sender.size_bytes
    try:
        await asyncio.sleep(0)  # If the vote came with it and goes first, one attempt is enough.
        return await claim_when_decided(
            service, caller, action_id, command, seconds, size_bytes, hung_up.done
        )
    finally:
        hung_up.cancel()


def _command_for(sender: Sender, call: BatchCall) -> Command[Any] | Exception:
    try:
        route, action_id = find_route(call.path)
        if route is None or route.method != "POST" or route.function is batch:
            raise NotFound("not_found", "A batch takes the POST routes of actions and events.")
        if route.is_rate_limited:
            sender.scope["app"].state.rate_limit.count(sender.caller)
        body = inputs.validate(route.model, call.body)
        if route.function is claim and body.wait:
            raise Invalid("invalid_input", "wait: it would hold up the batch. Send it alone.")
        command: Command[Any] = route.start(sender, body, action_id)
    except Exception as error:
        return error
    return command


async def _answers(sender: Sender, calls: list[Command[Any] | Exception]) -> AsyncIterator[bytes]:
    """The JSON of `BatchAnswers`, an answer at a time."""
    sound = [call for call in calls if isinstance(call, Command)]
    each_bytes = sender.size_bytes // max(len(calls), 1)
    outcomes = outcomes_in_order(sender.service, sender.caller, sound, each_bytes)
    yield b'{"answers":['
    for place, call in enumerate(calls):
        outcome = await anext(outcomes) if isinstance(call, Command) else call
        if isinstance(outcome, Exception):
            answer = problems.problem_for(outcome)
            status = answer["status"]
            request_log.failed(sender.scope, answer, outcome)
        else:
            status, answer = status_and_answer(outcome)
        yield b'%b{"status":%d,"body":%b}' % (b"," if place else b"", status, codec.dumps(answer))
    await anext(outcomes, None)  # An unfinished generator would need a task to close it.
    yield b"]}"
