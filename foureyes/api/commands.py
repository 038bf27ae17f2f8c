"""The routes that runtimes call for every tool call.

FastAPI reads these functions for the OpenAPI document. Requests reach them through
`foureyes.api.lane`, which costs a fraction of FastAPI's dependency injection.
"""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Header
from pydantic import Field
from typing_extensions import TypedDict

from approvals import commands
from authz.errors import Forbidden, Invalid
from authz.tokens import Caller
from foureyes.api.routing import v1_router
from foureyes.service import inputs
from foureyes.service.actions import Act, Propose, new_claim_id
from foureyes.service.changes import Decide
from foureyes.service.delivery.callbacks import seal_callback
from foureyes.service.long_poll import claim_when_decided
from foureyes.service.notes import Recorded, RecordNotes
from foureyes.service.service import Service
from foureyes.service.session import Transaction
from foureyes.service.views import ActionView

MAX_BATCH_CALLS = 100

router = v1_router("runtimes")


class Sender(NamedTuple):
    service: Service
    caller: Caller
    size_bytes: int
    is_gone: Callable[[], bool]

    def submit(self, command: Callable[[Transaction], Any]) -> Awaitable[Any]:
        return self.service.submit(self.caller, command, self.size_bytes)

    def require_agent(self) -> None:
        if not self.caller.is_agent:
            raise Forbidden("not_an_agent", "Only an agent may do this. Use an agent's token.")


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


@router.post(
    "/actions",
    status_code=201,
    responses={200: {"model": ActionView, "description": "A repeat: the action as it stands."}},
    **_action_route,
)
def propose(
    sender: From, body: inputs.Proposal, idempotency_key: Annotated[str | None, Header()] = None
) -> Awaitable[Any]:
    """Propose a tool call. A denial is recorded too, so read `status`, not the HTTP code."""
    sender.require_agent()
    if idempotency_key is not None:
        key = idempotency_key.removeprefix('"').removesuffix('"')
        if body.idempotency_key not in (None, key):
            raise Invalid("invalid_input", "The header and the body name different keys. Send one.")
        body = inputs.validate(inputs.Proposal, {**dict(body), "idempotency_key": key})
    if body.callback_url is not None:
        body.callback_url = seal_callback(sender.service, sender.caller.tenant, body.callback_url)
    return sender.submit(Propose(sender.caller, body))


@router.post("/actions/{id}/votes", **_action_route)
def vote(sender: From, body: inputs.VoteInput, id: str) -> Awaitable[Any]:
    """Approve, reject, or edit and approve."""
    command = commands.Vote(
        sender.caller, body.decision, body.revision, body.comment, body.arguments
    )
    sender.service.feed.wake_claims(sender.caller.tenant, id)
    return sender.submit(Decide(id, command))


@router.post("/actions/{id}/claim", **_action_route)
def claim(sender: From, body: inputs.ClaimInput, id: str) -> Awaitable[Any]:
    """Take the one permission to run an approved action."""
    command = commands.Claim(body.arguments, body.claim_id or new_claim_id(), body.facts)
    if not body.wait:
        return sender.submit(Act(id, command))
    service, caller, size_bytes, is_gone = sender
    return claim_when_decided(service, caller, id, command, body.wait, size_bytes, is_gone)


@router.post("/actions/{id}/result", **_action_route)
def report(sender: From, body: inputs.ResultInput, id: str) -> Awaitable[Any]:
    """Report the outcome. A repeat is harmless, and a late report is still recorded."""
    command = commands.Report(body.claim_id, body.outcome, body.result, body.duration_ms)
    return sender.submit(Act(id, command))


@router.post("/actions/{id}/heartbeat", **_action_route)
def heartbeat(sender: From, body: inputs.HeartbeatInput, id: str) -> Awaitable[Any]:
    """Renew the lease of a running action."""
    return sender.submit(Act(id, commands.Heartbeat(body.claim_id)))


@router.post("/actions/{id}/cancel", **_action_route)
def cancel(sender: From, body: inputs.CancelInput, id: str) -> Awaitable[Any]:
    """Withdraw an action that has not been claimed."""
    return sender.submit(Decide(id, commands.Cancel(sender.caller, body.comment)))


@router.post("/actions/{id}/resolve", **_action_route)
def resolve(sender: From, body: inputs.ResolveInput, id: str) -> Awaitable[Any]:
    """Say what became of an action whose outcome is unknown."""
    return sender.submit(Act(id, commands.Resolve(sender.caller, body.outcome, body.comment)))


@router.post("/events", response_model=Recorded)
def record_notes(sender: From, body: inputs.Notes) -> Awaitable[Any]:
    """Record notes, all or nothing."""
    sender.require_agent()
    return sender.submit(RecordNotes(sender.caller.principal, body.events))
