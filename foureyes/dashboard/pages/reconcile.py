"""Reconciling a statement, and settling the unknown outcomes that it explains."""

import asyncio
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from starlette.responses import Response

from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit
from foureyes.errors import Conflict, Forbidden, Invalid, NotFound, Refusal, TooLarge
from foureyes.service.actions.queries import list_events
from foureyes.service.inputs import validate
from foureyes.service.reconciliation import runs
from foureyes.service.reconciliation.request import Reconciliation
from foureyes.service.reconciliation.settling import Settlement, settle
from foureyes.service.terms import EventFilter

EARLIER_RUNS = 10

pages = Pages()


@pages.get("/audit/reconcile")
def form(visit: Visit, refusal: Refusal | None = None, **shown: Any) -> Response:
    with visit.read() as reader:
        reader.scope.require_somewhere("audit")
        tools = reader.policy.write_tools
        newest = EventFilter(type="statement.reconciled", order="desc", limit=EARLIER_RUNS)
        earlier = list_events(reader, newest)["items"]
    context = {"run": None, "settled": [], "tools": tools, "earlier": earlier} | shown
    return visit.page(
        "reconcile", status_of(refusal) if refusal else 200, refusal=refusal, **context
    )


@pages.post("/audit/reconcile", takes_file=True)
async def reconcile(visit: Visit) -> Response:
    try:
        wanted = validate(Reconciliation, _given(visit))
        await visit.service.query(visit.caller, lambda reader: runs.check(reader, wanted))
        if visit.file is None or not visit.file.filename:
            raise Invalid("bad_file", "Choose the statement's file.")
        with TemporaryDirectory(prefix="foureyes-statement-") as name:
            folder = Path(name)
            with (statement := folder / "statement").open("wb") as copy:
                await asyncio.to_thread(
                    copy.writelines, iter(partial(visit.file.file.read, 1 << 20), b"")
                )
            run = await runs.reconcile_in_child(
                visit.service, visit.caller, wanted, statement, folder
            )
    except (Invalid, TooLarge) as refusal:
        return await asyncio.to_thread(form, visit, refusal)
    return await asyncio.to_thread(form, visit, run=run)


@pages.post("/audit/reconcile/settle")
def settle_chosen(visit: Visit) -> Response:
    settled: list[tuple[Settlement, Refusal | None]] = []
    for chosen in visit.form.getlist("offer"):
        fields = dict(zip(("action_id", "outcome", "line"), chosen.split(), strict=False))
        wanted = validate(Settlement, fields | {"sha256": visit.text("sha256")})
        try:
            visit.write(settle(visit.caller, wanted))
            settled.append((wanted, None))
        except (Conflict, Forbidden, NotFound) as refusal:
            settled.append((wanted, refusal))
    return form(visit, settled=settled)


def _given(visit: Visit) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name in Reconciliation.model_fields:
        if not (text := visit.text(name).strip()):
            continue
        if name in ("match", "compare", "only"):
            given[name] = list(filter(None, map(str.strip, text.splitlines())))
        else:
            given[name] = _day(visit, name, text) if name in ("since", "until") else text
    return given


def _day(visit: Visit, name: str, text: str) -> datetime:
    """It begins at the viewer's midnight."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise Invalid("invalid_input", f"{name}: write it as 2030-01-31T09:00.") from None
    return time if time.tzinfo else time.replace(tzinfo=visit.zone)
