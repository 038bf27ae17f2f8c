"""Log lines and counts for requests: for each that fails, and at level debug for all."""

import logging
import re
import secrets
import time
from typing import Any

from starlette.types import Message, Scope, Send

from foureyes import metrics
from foureyes.web import problems

ID_HEADER = "x-request-id"
_ID = re.compile(rb"[\w.:-]{1,128}")

logger = logging.getLogger("foureyes.http")


def failed(scope: Scope, problem: dict[str, Any], error: Exception) -> dict[str, str]:
    """Log and count a failure, and give the headers for its answer.

    The problem's `detail` may quote input, so it is not logged.
    """
    status, state = problem["status"], scope.setdefault("state", {})
    metrics.PROBLEMS.labels(status, problem["code"]).inc()
    if status == 401 and (caller := state.get("caller")):
        scope["app"].state.rate_limit.disown(caller)
    fields = _fields(scope) | {"status": status, "code": problem["code"]}
    if status == 500:
        logger.error("a request failed", extra=fields, exc_info=error)
    else:
        level = logging.WARNING if status > 500 else logging.INFO
        logger.log(level, "a request was refused", extra=fields)
    state["logged"] = True
    return problems.problem_headers(status) | {ID_HEADER: _id(scope)}


def logs_every_request() -> bool:
    return logger.isEnabledFor(logging.DEBUG)


def logging_the_answer(scope: Scope, send: Send) -> Send:
    """Wraps `send`, to log the request when its answer starts, unless it was logged as failed."""
    started = time.monotonic()

    async def log_and_send(message: Message) -> None:
        if message["type"] == "http.response.start" and "logged" not in scope["state"]:
            header = ID_HEADER.encode(), _id(scope).encode()
            message["headers"] = [*message.get("headers", ()), header]
            duration_ms = round((time.monotonic() - started) * 1000, 1)
            outcome = {"status": message["status"], "duration_ms": duration_ms}
            logger.debug("a request was answered", extra=_fields(scope) | outcome)
        await send(message)

    return log_and_send


def _fields(scope: Scope) -> dict[str, Any]:
    caller = scope["state"].get("caller")
    return {
        "http_request_id": _id(scope),
        "request_id": scope["state"].get("request_id"),
        "method": scope["method"],
        # The route's pattern, not the URL: a sign-in link or a query may hold a secret.
        "route": getattr(scope.get("route"), "path", None),
        "tenant": caller and caller.tenant,
        "principal": caller and caller.principal,
    }


def _id(scope: Scope) -> str:
    if "http_request_id" not in (state := scope["state"]):
        sent = dict(scope["headers"]).get(ID_HEADER.encode(), b"")
        state["http_request_id"] = sent.decode() if _ID.fullmatch(sent) else secrets.token_hex(8)
    known: str = state["http_request_id"]
    return known
