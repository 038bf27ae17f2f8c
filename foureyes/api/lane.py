"""The short way from the socket to the writer, for the routes in `foureyes.api.commands`."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, get_type_hints

from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from authz.errors import Invalid, NotFound
from foureyes.api import commands, problems
from foureyes.api.commands import Batch, BatchAnswers, Sender
from foureyes.api.reading import Headers, bearer, parse_body, read_body
from foureyes.api.routing import v1_router
from foureyes.service.inputs import validate
from foureyes.service.service import Service
from ledger import codec

Answer = tuple[int, Any]
Handler = tuple[Callable[..., Awaitable[Any]], Any]

router = v1_router("runtimes")

_ACTION_PATH = re.compile(r"/v1/actions/([\w-]{1,256})/([a-z]+)", re.ASCII)
_JSON = [(b"content-type", b"application/json")]
_WRAPPING_LEVELS = {"/v1/batch": 4, "/v1/events": 3}


@router.post("/batch", response_model=BatchAnswers)
async def batch(sender: commands.From, body: Batch) -> Any:
    """Several calls in one request. They are decided in order, and each stands or falls alone."""
    each = sender._replace(size_bytes=sender.size_bytes // max(len(body.calls), 1))
    started: list[Awaitable[Any] | Exception] = []
    for call in body.calls:
        try:
            found = None if call.path == "/v1/batch" else _find(call.path)
            if found is None:
                raise NotFound("not_found", "A batch takes the POST routes of actions and events.")
            (function, model), path_arguments = found
            started.append(function(each, validate(model, call.body), *path_arguments))
        except Exception as error:
            started.append(error)
    answers = [await _answer(call) for call in started]
    return {"answers": [{"status": status, "body": answer} for status, answer in answers]}


_HANDLERS: dict[str, Handler] = {
    route.path: (route.endpoint, get_type_hints(route.endpoint)["body"])
    for route in (*commands.router.routes, *router.routes)
    if isinstance(route, APIRoute)
}


class Lane:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = _find(scope["path"]) if scope.get("method") == "POST" else None
        if found is None:
            await self._app(scope, receive, send)
            return
        (function, model), arguments = found
        headers = dict(scope["headers"])
        started: Awaitable[Any] | Exception
        try:
            caller = bearer(self._service, headers)
            text = await read_body(headers, receive)
            body = validate(model, parse_body(text, _WRAPPING_LEVELS.get(scope["path"], 1)))
            if function is commands.propose:
                arguments = _idempotency_key(headers)
            started = function(Sender(self._service, caller, len(text)), body, *arguments)
        except Exception as error:
            started = error
        status, answer = await _answer(started)
        content = codec.dumps(answer)
        reply = [*(_JSON if status < 400 else _problem_headers(status))]
        reply.append((b"content-length", b"%d" % len(content)))
        await send({"type": "http.response.start", "status": status, "headers": reply})
        await send({"type": "http.response.body", "body": content})


def _find(path: str) -> tuple[Handler, tuple[str, ...]] | None:
    if not path.startswith("/v1/actions/"):
        handler = _HANDLERS.get(path)
        return handler and (handler, ())
    handler = _HANDLERS.get(f"/v1/actions/{{id}}/{path.rpartition('/')[2]}")
    if handler is None or path.count("/") < 4:
        return None
    # An id that we could not have made is looked up as one that matches nothing.
    match = _ACTION_PATH.fullmatch(path)
    return handler, (match[1] if match else "",)


async def _answer(started: Awaitable[Any] | Exception) -> Answer:
    try:
        if isinstance(started, Exception):
            raise started
        outcome = await started
    except Exception as error:
        problem = problems.problem_for(error)
        return problem["status"], problem
    if isinstance(outcome, tuple):
        action, created = outcome
        return 201 if created else 200, action
    return 200, outcome


def _idempotency_key(headers: Headers) -> tuple[str, ...]:
    try:
        return (headers[b"idempotency-key"].decode(),) if b"idempotency-key" in headers else ()
    except UnicodeDecodeError:
        raise Invalid(
            "invalid_input", "Idempotency-Key is not UTF-8. Send it in the body."
        ) from None


def _problem_headers(status: int) -> list[tuple[bytes, bytes]]:
    headers = {"content-type": problems.MEDIA_TYPE, **problems.problem_headers(status)}
    return [(name.encode(), value.encode()) for name, value in headers.items()]
