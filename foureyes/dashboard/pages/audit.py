"""Searching the ledger, exporting from it, and checking that it is whole."""

import asyncio
from datetime import datetime
from typing import Any

from starlette.responses import Response, StreamingResponse

from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import Visit, redirect
from foureyes.errors import Invalid
from foureyes.service.actions.queries import list_actions, list_events
from foureyes.service.audit import jobs
from foureyes.service.audit.checkpoints import list_checkpoints, make_checkpoint
from foureyes.service.audit.empty_search import unmatched_filters
from foureyes.service.audit.exports import ExportRequest
from foureyes.service.audit.signing_keys import list_keys
from foureyes.service.inputs import validate
from foureyes.service.terms import (
    EVENT_TYPES,
    ActionFilter,
    EventFilter,
    Paging,
    audit_filters,
    filters_of_kind,
)

PAGE_ROWS = 50
PAGE_CHECKPOINTS = 10

pages = Pages()


@pages.get("/audit")
def events(visit: Visit) -> Response:
    filters = visit.given(*audit_filters(), "type")
    with visit.read() as reader:
        found = list_events(reader, wanted := validate(EventFilter, _page_of(visit, filters)))
        unmatched = {} if found["items"] else unmatched_filters(reader, wanted)
    return _results(visit, "events", filters=filters, found=found, unmatched=unmatched)


@pages.get("/audit/actions")
def actions(visit: Visit) -> Response:
    filters = visit.given(*audit_filters())
    with visit.read() as reader:
        found = list_actions(reader, wanted := validate(ActionFilter, _page_of(visit, filters)))
        unmatched = {} if found["items"] else unmatched_filters(reader, wanted)
    return _results(visit, "actions", filters=filters, found=found, unmatched=unmatched)


@pages.post("/audit/export")
async def export(visit: Visit) -> Response:
    """A POST, because an export is itself an event."""
    if visit.text("type"):
        raise Invalid("invalid_input", "An export holds whole actions. Set Event to Any.")
    filters = {name: value for name in audit_filters() if (value := visit.text(name).strip())}
    wanted = validate(ExportRequest, _in_zone(visit, filters) | visit.given("format"))
    download = await jobs.export(visit.service, visit.caller, wanted)
    headers = {"content-disposition": f'attachment; filename="{download.filename}"'}
    return StreamingResponse(download.chunks, headers=headers, media_type=download.media_type)


@pages.get("/audit/integrity")
def integrity(visit: Visit, report: object = None, refusal: Invalid | None = None) -> Response:
    paging = validate(Paging, {"limit": PAGE_CHECKPOINTS, **visit.given("cursor")})
    with visit.read() as reader:
        checkpoints = list_checkpoints(reader, paging)
    return visit.page(
        "integrity",
        422 if refusal else 200,
        checkpoints=checkpoints,
        keys=list_keys(visit.service, visit.caller),
        report=report,
        refusal=refusal,
    )


@pages.post("/audit/checkpoints")
def sign_checkpoint(visit: Visit) -> Response:
    make_checkpoint(visit.service, visit.caller)
    return redirect("/audit/integrity")


@pages.post("/audit/integrity")
async def verify(visit: Visit) -> Response:
    kept = visit.text("checkpoint").strip()
    try:
        report = await jobs.verify(visit.service, visit.caller, f"{kept}\n" if kept else None)
    except Invalid as refusal:
        return await asyncio.to_thread(integrity, visit, refusal=refusal)
    return await asyncio.to_thread(integrity, visit, report)


def _page_of(visit: Visit, filters: dict[str, str]) -> dict[str, Any]:
    return _in_zone(visit, filters) | {"limit": PAGE_ROWS, "order": "desc", **visit.given("cursor")}


def _in_zone(visit: Visit, filters: dict[str, str]) -> dict[str, Any]:
    """The form's times have no zone. They are the viewer's."""
    times = {}
    for name in filters.keys() & filters_of_kind("time"):
        try:
            time = datetime.fromisoformat(filters[name])
        except ValueError:
            raise Invalid("invalid_input", f"{name}: write it as 2030-01-31T09:00.") from None
        times[name] = time if time.tzinfo else time.replace(tzinfo=visit.zone)
    return {**filters, **times}


def _results(visit: Visit, tab: str, **results: Any) -> Response:
    return visit.page("audit", tab=tab, types=EVENT_TYPES, fields=audit_filters(), **results)
