"""Searching the ledger, exporting from it, and checking that it is whole."""

import asyncio
from datetime import datetime
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import PlainTextResponse, Response

from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit, redirect
from foureyes.errors import Invalid, NotFound, Refusal
from foureyes.service.actions.queries import list_actions, list_events
from foureyes.service.audit import jobs
from foureyes.service.audit.checkpoints import list_checkpoints, make_checkpoint
from foureyes.service.audit.empty_search import unmatched_filters
from foureyes.service.audit.exports import ExportRequest
from foureyes.service.audit.signing_keys import list_keys
from foureyes.service.inputs import validate
from foureyes.service.terms import (
    EVENT_TYPES,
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
    return _results(visit, "events")


@pages.get("/audit/actions")
def actions(visit: Visit) -> Response:
    return _results(visit, "actions")


@pages.post("/audit/export")
async def export(visit: Visit) -> Response:
    """A POST, because an export is itself an event."""
    try:
        if visit.text("type"):
            raise Invalid("invalid_input", "An export holds whole actions. Set Event to Any.")
        filters = _in_zone(visit, _filters(visit.form, "actions"))
        wanted = validate(ExportRequest, filters | visit.given("format"))
        return visit.download(await jobs.export(visit.service, visit.caller, wanted))
    except (Invalid, NotFound) as refusal:
        tab = "actions" if visit.here.startswith("/audit/actions") else "events"
        return await asyncio.to_thread(_results, visit, tab, refusal)


@pages.get("/audit/key.txt")
def key_file(visit: Visit) -> Response:
    """Every key, as `foureyes key --all` prints them."""
    keys = list_keys(visit.service, visit.caller)
    return _text_file("key.txt", "".join(f"{each['key']}\n" for each in keys))


@pages.post("/audit/checkpoint.txt")
def checkpoint_file(visit: Visit) -> Response:
    signed = make_checkpoint(visit.service, visit.caller)
    return _text_file(f"checkpoint-{signed['size']}.txt", signed["note"])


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


def _text_file(name: str, text: str) -> Response:
    return PlainTextResponse(
        text, headers={"content-disposition": f'attachment; filename="{name}"'}
    )


def _filters(sent: QueryParams, tab: str) -> dict[str, str]:
    """Those that are filled in. The form has one field for a date, and one for its time."""
    names = [*audit_filters(), *["type"] * (tab == "events")]
    filters = {name: value for name in names if (value := sent.get(name, "").strip())}
    for name in filters.keys() & filters_of_kind("time"):
        if time := sent.get(f"{name}_time"):
            filters[name] += f"T{time}"
    return filters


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


def _results(visit: Visit, tab: str, refusal: Refusal | None = None) -> Response:
    """A mistake in a filter, or an export that was refused, is shown on the form."""
    filters = _filters(visit.form or visit.query, tab)
    paging = {"limit": PAGE_ROWS, "order": "desc", **visit.given("cursor")}
    found: Any = {"items": [], "next_cursor": None}
    unmatched = {}
    with visit.read() as reader:
        try:
            wanted = validate(EventFilter, _in_zone(visit, filters) | paging)
        except Invalid as mistake:
            refusal = mistake
        else:
            found = (list_events if tab == "events" else list_actions)(reader, wanted)
            unmatched = {} if found["items"] else unmatched_filters(reader, wanted)
    return visit.page(
        "audit",
        status_of(refusal) if refusal else 200,
        tab=tab,
        types=EVENT_TYPES,
        fields=audit_filters(),
        filters=filters,
        found=found,
        unmatched=unmatched,
        refusal=refusal,
    )
