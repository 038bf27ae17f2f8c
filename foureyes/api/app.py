"""The application: every route, and how errors become answers."""

from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from authz.errors import Refusal
from foureyes.api import (
    commands,
    controls,
    evidence,
    health,
    lane,
    openapi,
    policy,
    problems,
    queries,
    stats,
    webhooks,
)
from foureyes.api.routing import problem_response
from foureyes.dashboard.app import mount_dashboard
from foureyes.service.inputs import invalid_input
from foureyes.service.service import Service


def create_app(service: Service, lifespan: Any = None) -> ASGIApp:
    app = FastAPI(
        title="foureyes",
        summary="Audit and approval for the tool calls of AI agents.",
        version=version("foureyes"),
        lifespan=lifespan,
        # FastAPI's pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for part in (queries, commands, lane, controls, policy, stats, evidence, webhooks, health):
        app.include_router(part.router)
    mount_dashboard(app, service)
    app.openapi = cache(lambda: openapi.document(app))  # type: ignore[method-assign]
    for kind in (Refusal, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _as_problem)
    return lane.Lane(app, service)


async def _as_problem(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "bad_request")
        detail = f"{error.detail}. The routes are listed at /openapi.json."
        problem = problems.problem(error.status_code, code, detail)
        return problem_response(problem, dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        error = invalid_input([{**each, "loc": each["loc"][1:]} for each in error.errors()])
    return problem_response(problems.problem_for(error))
