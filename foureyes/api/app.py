"""The FastAPI application: the routes that are not the runtimes', and how errors become answers."""

from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from foureyes.api import (
    controls,
    delegations,
    evidence,
    findings,
    health,
    openapi,
    policy,
    queries,
    reconciliation,
    signed_grants,
    stats,
    stream,
    webhooks,
)
from foureyes.api.rate_limit import RateLimit
from foureyes.api.routing import problem_response
from foureyes.api.settings import ServerSettings
from foureyes.errors import Refusal
from foureyes.service.inputs import invalid_input
from foureyes.service.service import Service
from foureyes.web import problems, request_log


def create_app(service: Service, lifespan: Any = None) -> FastAPI:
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
    app.state.service, app.state.settings = service, ServerSettings.load()
    app.state.rate_limit = RateLimit(app.state.settings.rate_limit)
    parts = (queries, controls, delegations, policy, stats, evidence, webhooks, health, stream)
    for part in parts:
        app.include_router(part.router)
    app.include_router(findings.router)
    app.include_router(reconciliation.router)
    app.include_router(signed_grants.router)
    app.openapi = cache(lambda: openapi.document(app))  # type: ignore[method-assign]
    for kind in (Refusal, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _as_problem)
    return app


async def _as_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "bad_request")
        detail = f"{error.detail}. The routes are listed at /openapi.json."
        problem = problems.problem(error.status_code, code, detail)
        return problem_response(
            problem, request_log.failed(request.scope, problem, error) | dict(error.headers or {})
        )
    if isinstance(error, RequestValidationError):
        error = invalid_input([{**each, "loc": each["loc"][1:]} for each in error.errors()])
    problem = problems.problem_for(error)
    return problem_response(problem, request_log.failed(request.scope, problem, error))
