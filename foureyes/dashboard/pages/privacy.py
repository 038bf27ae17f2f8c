"""Forgetting a customer, with a dry run and a second admin, and the legal holds that forbid it."""

from starlette.responses import Response

from authz.errors import Conflict, Invalid, Refusal
from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit, redirect
from foureyes.service.changes import propose_erasure
from foureyes.service.inputs import validate
from foureyes.service.privacy import legal_holds
from foureyes.service.privacy.erasure import ErasureInput, Target, dry_run
from foureyes.service.privacy.legal_holds import LegalHoldInput

pages = Pages()


@pages.get("/audit/privacy")
def privacy(visit: Visit, refusal: Refusal | None = None) -> Response:
    sent = visit.form or visit.query
    kind, any_id = sent.get("kind", "user"), sent.get("id", "").strip()
    with visit.read() as reader:
        holds = legal_holds.list_legal_holds(reader)
        plan = dry_run(reader, validate(Target, {kind: any_id})) if any_id else None
    return visit.page(
        "privacy",
        status_of(refusal) if refusal else 200,
        kind=kind,
        any_id=any_id,
        plan=plan,
        holds=holds,
        refusal=refusal,
    )


@pages.post("/audit/privacy")
def propose(visit: Visit) -> Response:
    fields = {visit.text("kind"): visit.text("id"), "reason": visit.text("reason").strip()}
    try:
        wanted = validate(ErasureInput, fields)
        action = visit.write(lambda transaction: propose_erasure(transaction, wanted))
    except (Conflict, Invalid) as refusal:
        return privacy(visit, refusal)
    return redirect(f"/actions/{action['id']}#recorded")


@pages.post("/audit/legal-holds")
def place_legal_hold(visit: Visit) -> Response:
    hold = validate(LegalHoldInput, {name: visit.text(name).strip() for name in ("id", "reason")})
    placed = visit.write(lambda transaction: legal_holds.place_legal_hold(transaction, hold))
    if not placed["events"]:
        return redirect("/audit/privacy", unmatched=placed["id"])
    return redirect("/audit/privacy#recorded")


@pages.post("/audit/legal-holds/lift")
def lift_legal_hold(visit: Visit) -> Response:
    visit.write(lambda transaction: legal_holds.lift_legal_hold(transaction, visit.text("id")))
    return redirect("/audit/privacy#recorded")
