"""The dashboard's routes."""

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from foureyes.api import stream
from foureyes.dashboard.pages import (
    action,
    audit,
    live,
    overview,
    policy,
    privacy,
    queue,
    rollout,
    sign_in,
    trace,
)
from foureyes.dashboard.rendering import STATIC
from foureyes.dashboard.routing import endpoint
from foureyes.dashboard.settings import DashboardSettings
from foureyes.service.service import Service

_PARTS = (sign_in, queue, action, trace, overview, rollout, policy, audit, privacy, live)
ROUTES = [route for part in _PARTS for route in part.pages]


def mount_dashboard(app: FastAPI, service: Service) -> None:
    """Serve the dashboard at `/`, and the API's live stream."""
    settings = DashboardSettings.load()
    app.include_router(stream.router)
    for route in ROUTES:
        answer = endpoint(route, service, settings)
        app.router.add_route(route.path, answer, [route.method], include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
