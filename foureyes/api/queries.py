"""Routes that read actions, the queue, events, traces and tools."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from foureyes.api.routing import Json, Paged, PathId, TheCaller, TheService, v1_router
from foureyes.errors import Invalid
from foureyes.service.actions import approvers, queries
from foureyes.service.actions.approvers import Stranded
from foureyes.service.actions.reveal import reveal
from foureyes.service.audit import traces
from foureyes.service.inputs import RevealInput
from foureyes.service.paging import page_of
from foureyes.service.policy import versions as policies
from foureyes.service.policy.versions import ToolView
from foureyes.service.terms import ActionFilter, EventFilter, Id, Paging, QueueFilter
from foureyes.service.views import ActionView, EventView, Page

router = v1_router("queries")


class TraceFilter(Paging):
    request_id: Id | None = None
    conversation_id: Id | None = None
    business_id: Id | None = Field(None, description="A business id or a related id.")
    action_id: Id | None = None
    on_behalf_of: Id | None = Field(None, description="An end user, for all their requests.")


class ToolFilter(Paging):
    limit: int = Field(1000, ge=1, le=1000)
    on_behalf_of: Id | None = None


@router.get("/actions", response_model=Page[ActionView])
async def list_actions(
    service: TheService, caller: TheCaller, wanted: Annotated[ActionFilter, Query()]
) -> Json:
    return await service.query(caller, lambda reader: Json(queries.list_actions(reader, wanted)))


@router.post("/actions/{id}/reveal", response_model=ActionView)
async def reveal_action(
    service: TheService, caller: TheCaller, id: PathId, body: RevealInput
) -> Json:
    """The action with nothing masked. It needs the `reveal` grant, and is itself an event."""
    action = await service.submit(caller, lambda t: reveal(t, id, body.reason))
    return Json(action, headers={"cache-control": "no-store"})


@router.get("/approvals", response_model=Page[ActionView])
async def list_approvals(
    service: TheService, caller: TheCaller, wanted: Annotated[QueueFilter, Query()]
) -> Json:
    """What the caller may decide: unknown outcomes first, then pending actions by deadline."""
    return await service.query(caller, lambda reader: Json(queries.list_queue(reader, wanted)))


@router.get("/approvals/stranded", response_model=Page[Stranded])
async def list_stranded(service: TheService, caller: TheCaller, paging: Paged) -> Json:
    """For admins: the pending actions that nobody can approve under the policy in force."""
    return await service.query(caller, lambda reader: Json(approvers.list_stranded(reader, paging)))


@router.get("/events", response_model=Page[EventView])
async def list_events(
    service: TheService, caller: TheCaller, wanted: Annotated[EventFilter, Query()]
) -> Json:
    return await service.query(caller, lambda reader: Json(queries.list_events(reader, wanted)))


@router.get("/traces", response_model=Page[EventView])
async def get_trace(
    service: TheService, caller: TheCaller, trace: Annotated[TraceFilter, Query()]
) -> Json:
    """The whole chain of a request, conversation, business id, action or end user, oldest first."""
    if not any(getattr(trace, name) for name in traces.MEANINGS):
        raise Invalid(
            "invalid_input",
            "Name a `request_id`, `conversation_id`, `business_id`, `action_id` or `on_behalf_of`.",
        )
    wanted = EventFilter(**dict(trace))
    return await service.query(caller, lambda reader: Json(traces.trace(reader, wanted)))


@router.get("/tools", response_model=Page[ToolView])
async def list_tools(
    service: TheService, caller: TheCaller, wanted: Annotated[ToolFilter, Query()]
) -> Json:
    """The tools that the caller may call."""
    tools = await service.query(caller, lambda r: policies.callable_tools(r, wanted.on_behalf_of))
    return Json(page_of(tools, wanted))
