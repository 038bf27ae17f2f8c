"""Routes for load balancers, which are open and say nothing of any tenant, and for Prometheus."""

import asyncio
import hmac

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from foureyes import metrics
from foureyes.api.routing import Json, TheService
from foureyes.errors import Unauthenticated, Unavailable
from foureyes.web import problems

router = APIRouter(tags=["health"])


@router.get("/healthz", response_model=dict[str, str], openapi_extra={"security": []})
async def healthz(request: Request) -> Json:
    """The process is up."""
    return Json({"status": "ok"}, headers=request.app.state.identity)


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
    if not service.feed.connected:
        raise Unavailable("database_unavailable", "The database does not answer. See the log.")
    return Json({"status": "ok"})


@router.get("/metrics", include_in_schema=False)
async def get_metrics(request: Request, service: TheService) -> Response:
    """It speaks of every tenant, so no tenant's token opens it."""
    token = request.app.state.settings.metrics_token
    sent = dict(request.scope["headers"]).get(b"authorization", b"").partition(b" ")[2]
    if token is None or not hmac.compare_digest(sent, token.encode()):
        raise Unauthenticated(
            "no_token", "Set FOUREYES_METRICS_TOKEN on the server, and send it as the bearer token."
        )
    text = await asyncio.to_thread(metrics.exposition, service)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
