"""Routes for stand-ins."""

from foureyes.api.routing import Json, Paged, PathId, TheCaller, TheService, v1_router
from foureyes.service.access import delegations
from foureyes.service.access.delegations import DelegationInput, DelegationView
from foureyes.service.paging import page_of
from foureyes.service.views import Page

router = v1_router("stand-ins")


@router.post("/delegations", status_code=201, response_model=DelegationView)
async def delegate(service: TheService, caller: TheCaller, body: DelegationInput) -> Json:
    """Lend your right to approve to a stand-in, for a time."""
    return Json(await service.submit(caller, lambda t: delegations.lend(t, body)), 201)


@router.get("/delegations", response_model=Page[DelegationView])
async def list_delegations(service: TheService, caller: TheCaller, paging: Paged) -> Json:
    """Those that you lent or were lent, and that are not over. Admins and auditors get all."""
    found = await service.query(caller, delegations.list_delegations)
    return Json(page_of(found, paging, lambda delegation: delegation["since"]))


@router.delete("/delegations/{id}", response_model=DelegationView)
async def end_delegation(service: TheService, caller: TheCaller, id: PathId) -> Json:
    """End it early, as its lender, its stand-in or an admin."""
    return Json(await service.submit(caller, lambda t: delegations.end_delegation(t, id)))
