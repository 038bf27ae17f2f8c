"""The dashboard's routes."""

from typing import NoReturn

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from foureyes.dashboard.pages import (
    action,
    audit,
    findings,
    live,
    overview,
    policy,
    privacy,
    queue,
    reconcile,
    report,
    rollout,
    several,
    sign_in,
    stand_ins,
    trace,
    versions,
)
from foureyes.dashboard.rendering import STATIC
from foureyes.dashboard.routing import Route, endpoint
from foureyes.dashboard.settings import DashboardSettings
from foureyes.dashboard.visit import Visit
from foureyes.errors import NotFound
from foureyes.service.service import Service

_PARTS = (
    sign_in,
    queue,
    several,
    action,
    trace,
    overview,
    rollout,
    policy,
    audit,
    report,
    privacy,
    reconcile,
    stand_ins,
    findings,
    versions,
    live,
)
ROUTES = [route for part in _PARTS for route in part.pages]


def mount_dashboard(app: FastAPI, service: Service) -> None:
    """Serve the dashboard at `/`."""
    settings = DashboardSettings.load()
    for route in ROUTES:
        answer = endpoint(route, service, settings)
        app.router.add_route(route.path, answer, [route.method], include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
    no_page = endpoint(Route("GET", "", _no_page, public=True), service, settings)
    no_route = app.router.default

    async def not_found(scope: Scope, receive: Receive, send: Send) -> None:
        answer = await no_page(Request(scope, receive)) if _wants_page(scope) else no_route
        await answer(scope, receive, send)

    app.router.default = not_found


def _wants_page(scope: Scope) -> bool:
    return (
        scope.get("method") == "GET"
        and not scope["path"].startswith("/v1/")
        and "text/html" in Headers(scope=scope).get("accept", "")
    )


def _no_page(_visit: Visit) -> NoReturn:
    raise NotFound("not_found", "There is no such page. Check the address.")
