"""Routes for holds and tokens."""

from fastapi import Response

from foureyes.api.routing import Json, Paged, PathId, TheCaller, TheService, v1_router
from foureyes.service.access import tokens
from foureyes.service.access.tokens import TokenView
from foureyes.service.inputs import HoldInput
from foureyes.service.paging import page_of
from foureyes.service.rollout import holds
from foureyes.service.rollout.holds import HoldView
from foureyes.service.views import Page

router = v1_router("controls")


@router.post("/holds", status_code=201, response_model=HoldView)
async def place_hold(service: TheService, caller: TheCaller, body: HoldInput) -> Json:
    """Cap the tier of the tenant, an agent or a tool, or stop it, at once."""
    return Json(await service.submit(caller, lambda t: holds.place_hold(t, body)), 201)


@router.get("/holds", response_model=Page[HoldView])
async def list_holds(service: TheService, caller: TheCaller, paging: Paged) -> Json:
    """Those that are on, oldest first."""
    on = await service.query(caller, holds.list_holds)
    return Json(page_of(on, paging, lambda hold: hold["placed_at"]))


@router.delete("/holds/{id}", response_model=HoldView)
async def lift_hold(service: TheService, caller: TheCaller, id: PathId) -> Json:
    return Json(await service.submit(caller, lambda t: holds.lift_hold(t, id)))


@router.get("/tokens", response_model=Page[TokenView])
async def list_tokens(service: TheService, caller: TheCaller, paging: Paged) -> Json:
    """Tokens and dashboard sessions, oldest first."""
    return await service.query(caller, lambda r: Json(page_of(tokens.list_tokens(r), paging)))


@router.delete("/tokens/{id}", status_code=204)
async def revoke_token(service: TheService, caller: TheCaller, id: PathId) -> Response:
    await service.submit(caller, lambda t: tokens.revoke_token(t, id))
    return Response(status_code=204)
