"""Routes for the keys that sign grants."""

from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Path

from foureyes.api.routing import Json, TheCaller, TheService, v1_router
from foureyes.errors import Invalid, NotFound
from foureyes.service.grants import keys
from foureyes.service.grants.keys import KeySet, Rotation
from foureyes.service.service import system
from foureyes.service.terms import check_tenant
from foureyes.web import problems

CACHE_SECONDS = 60

router = APIRouter()
_admin = v1_router("grants")


@router.get(
    "/tenants/{tenant}/jwks.json",
    tags=["grants"],
    response_model=KeySet,
    responses=problems.DOCUMENTED,
    openapi_extra={"security": []},
)
async def get_grant_keys(service: TheService, tenant: Annotated[str, Path()]) -> Json:
    """The public keys that verify this tenant's grants. It needs no token."""

    def read() -> KeySet:
        try:
            with service.read(system(check_tenant(tenant), "jwks")) as reader:
                return keys.key_set(reader, service.token_secret)
        except (Invalid, NotFound):
            # The service's own words would tell a stranger the names of other tenants.
            raise NotFound("not_found", "There is no such tenant. Check the address.") from None

    # Not `service.query`, which keeps a queue for each name that it is given.
    return Json(await to_thread(read), headers={"cache-control": f"max-age={CACHE_SECONDS}"})


@_admin.post("/grant-keys/rotate", response_model=KeySet)
async def rotate_grant_key(service: TheService, caller: TheCaller, body: Rotation) -> Json:
    """Sign grants with a new key. The older ones are published for another hour."""
    return Json(await service.submit(caller, lambda t: keys.rotate(t, service.token_secret, body)))


router.include_router(_admin)
