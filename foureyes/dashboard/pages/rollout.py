"""Who may do what, how far each agent is trusted and on what evidence, and the kill switch."""

from starlette.responses import Response

from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit, redirect
from foureyes.errors import Conflict, Invalid, NotFound, Refusal
from foureyes.service.access.tokens import agents_with_tokens
from foureyes.service.inputs import HoldInput, validate
from foureyes.service.rollout import holds
from foureyes.service.rollout.standings import permissions_by_role, standings_by_agent
from foureyes.service.terms import tier_effect

pages = Pages()


@pages.get("/rollout")
def rollout(visit: Visit, refusal: Refusal | None = None) -> Response:
    standings = permissions = None
    with visit.read() as reader:
        policy, on = reader.policy, holds.list_holds(reader)
        unnamed = agents_with_tokens(reader) if "agent:*" in policy.file.members else ()
        agents = sorted({*policy.agents, *unnamed})
        if not reader.scope.grants.isdisjoint(("admin", "audit")):
            standings, permissions = standings_by_agent(reader, agents), permissions_by_role(policy)
    return visit.page(
        "rollout",
        status_of(refusal) if refusal else 200,
        refusal=refusal,
        holds=on,
        policy=policy.file,
        agents=agents,
        standings=standings,
        permissions=permissions,
        tier_effect=tier_effect,
    )


@pages.post("/holds")
def place_hold(visit: Visit) -> Response:
    target = {name: visit.text(name) or None for name in ("agent", "tool")}
    fields = {"cap": visit.text("cap"), "reason": visit.text("reason").strip(), **target}
    try:
        hold = validate(HoldInput, fields)
        visit.write(lambda transaction: holds.place_hold(transaction, hold))
    except (Conflict, Invalid) as refusal:
        return rollout(visit, refusal)
    return redirect("/rollout#recorded")


@pages.post("/holds/lift")
def lift_hold(visit: Visit) -> Response:
    try:
        visit.write(lambda transaction: holds.lift_hold(transaction, visit.text("id")))
    except (Conflict, NotFound) as refusal:
        return rollout(visit, refusal)
    return redirect("/rollout#recorded")
