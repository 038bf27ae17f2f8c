"""Naming a stand-in, and seeing who stands in for whom."""

from datetime import datetime

from starlette.responses import Response

from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit, redirect
from foureyes.errors import Conflict, Forbidden, Invalid, NotFound, Refusal
from foureyes.service.access import delegations
from foureyes.service.access.delegations import DelegationInput
from foureyes.service.inputs import validate

pages = Pages()


@pages.get("/stand-ins")
def stand_ins(visit: Visit, refusal: Refusal | None = None) -> Response:
    with visit.read() as reader:
        found, may_lend = delegations.list_delegations(reader), delegations.may_lend(reader)
    status = status_of(refusal) if refusal else 200
    return visit.page("stand_ins", status, delegations=found, may_lend=may_lend, refusal=refusal)


@pages.post("/stand-ins")
def lend(visit: Visit) -> Response:
    try:
        times = {name: _time(visit, name) for name in ("since", "until") if visit.text(name)}
        wanted = validate(DelegationInput, {"to": visit.text("to").strip(), **times})
        visit.write(lambda transaction: delegations.lend(transaction, wanted))
    except (Conflict, Forbidden, Invalid) as refusal:
        return stand_ins(visit, refusal)
    return redirect("/stand-ins#recorded")


@pages.post("/stand-ins/end")
def end(visit: Visit) -> Response:
    try:
        visit.write(lambda transaction: delegations.end_delegation(transaction, visit.text("id")))
    except (Forbidden, NotFound) as refusal:
        return stand_ins(visit, refusal)
    return redirect("/stand-ins#recorded")


def _time(visit: Visit, name: str) -> datetime:
    """The form's times have no zone. They are the viewer's."""
    try:
        time = datetime.fromisoformat(visit.text(name))
    except ValueError:
        raise Invalid("invalid_input", f"{name}: write it as 2030-01-31T09:00.") from None
    return time if time.tzinfo else time.replace(tzinfo=visit.zone)
