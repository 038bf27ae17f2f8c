"""Routes for load balancers. They are open, and say nothing about any tenant."""

import asyncio

from fastapi import APIRouter

from authz.errors import Unavailable
from foureyes.api import problems
from foureyes.api.routing import Json, TheService

router = APIRouter(tags=["health"])


@router.get("/healthz", response_model=dict[str, str], openapi_extra={"security": []})
async def healthz() -> Json:
    """The process is up."""
    return Json({"status": "ok"})


@router.get(
    "/readyz",
    response_model=dict[str, str],
    responses={503: problems.DOCUMENTED[503]},
    openapi_extra={"security": []},
)
async def readyz(service: TheService) -> Json:
    """The process can reach its database, and is not shutting down."""
    if service.feed.closing:
        raise Unavailable("shutting_down", "This server is shutting down. Use another.")
    await asyncio.to_thread(service.tenants)
    return Json({"status": "ok"})
