"""Forgetting a customer, with a dry run and a second admin, and the legal holds that forbid it."""

from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import Response

from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit, redirect
from foureyes.errors import Conflict, Invalid, NotFound, Refusal
from foureyes.service.inputs import validate
from foureyes.service.oversight.changes import propose_erasure
from foureyes.service.privacy import legal_holds
from foureyes.service.privacy.dry_run import Target, dry_run
from foureyes.service.privacy.erasure import ErasureInput
from foureyes.service.privacy.legal_holds import LegalHoldInput

pages = Pages()


@pages.get("/audit/privacy")
def privacy(visit: Visit, refusal: Refusal | None = None, form: str = "erasure") -> Response:
    """`form` names the form that was refused. It is shown again with what was typed in it."""
    sent = (visit.form or visit.query) if form == "erasure" else QueryParams()
    kind, any_id, plan = sent.get("kind", "user"), sent.get("id", "").strip(), None
    with visit.read() as reader:
        holds = legal_holds.list_legal_holds(reader)
        try:
            plan = dry_run(reader, validate(Target, _target(sent))) if any_id else None
        except (Invalid, NotFound) as mistake:
            refusal = mistake
    return visit.page(
        "privacy",
        status_of(refusal) if refusal else 200,
        kind=kind,
        any_id=any_id,
        include=sent.getlist("include"),
        plan=plan,
        holds=holds,
        refusal=refusal,
        refused_form=form,
    )


@pages.post("/audit/privacy")
def propose(visit: Visit) -> Response:
    fields = {"reason": visit.text("reason").strip(), "digest": visit.text("digest") or None}
    try:
        wanted = validate(ErasureInput, _target(visit.form) | fields)
        action = visit.write(lambda transaction: propose_erasure(transaction, wanted))
    except (Conflict, Invalid, NotFound) as refusal:
        return privacy(visit, refusal)
    return redirect(f"/actions/{action['id']}#recorded")


@pages.post("/audit/legal-holds")
def place_legal_hold(visit: Visit) -> Response:
    fields = {name: visit.text(name).strip() for name in ("id", "reason")}
    try:
        hold = validate(LegalHoldInput, fields)
        visit.write(lambda transaction: legal_holds.place_legal_hold(transaction, hold))
    except (Conflict, Invalid) as refusal:
        return privacy(visit, refusal, "place")
    return redirect("/audit/privacy#recorded")


@pages.post("/audit/legal-holds/lift")
def lift_legal_hold(visit: Visit) -> Response:
    try:
        visit.write(lambda transaction: legal_holds.lift_legal_hold(transaction, visit.text("id")))
    except NotFound as refusal:
        return privacy(visit, refusal, "lift")
    return redirect("/audit/privacy#recorded")


def _target(sent: QueryParams) -> dict[str, Any]:
    return {
        "include": sent.getlist("include"),
        sent.get("kind", "user"): sent.get("id", "").strip(),
    }
