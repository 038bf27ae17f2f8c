"""The short way from the socket to the writer, for the routes in `foureyes.api.commands`.

Reads of one action come this way too: inside FastAPI, each that waits holds far more memory.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Annotated, Any, NamedTuple, get_type_hints

from fastapi import Depends, FastAPI
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

from authz.errors import Invalid, NotFound
from authz.tokens import Caller
from foureyes.api import commands, queries
from foureyes.api.commands import Batch, BatchAnswers, Sender
from foureyes.api.routing import v1_router
from foureyes.service.inputs import MAX_WAIT_SECONDS, validate
from foureyes.service.long_poll import wait_for_action
from foureyes.service.service import Service
from foureyes.web import problems, request_log
from foureyes.web.reading import Headers, bearer, parse_body, parsed_size, read_body
from ledger import codec

Reply = tuple[int, list[tuple[bytes, bytes]], bytes]
"""A status, headers and a body."""
TheScope = Annotated[Scope, Depends(lambda: None)]

router = v1_router("runtimes")

_ACTION_PATH = re.compile(r"/v1/actions/([\w-]{1,256})/([a-z]+)", re.ASCII)
_READ_PATH = re.compile(r"/v1/actions/(act_[0-9a-f]{32})")
_WAIT_QUERY = re.compile(rb"(?:wait=([0-9]{1,2}(?:\.[0-9]{1,20})?))?")
_JSON = (b"content-type", b"application/json")
_WRAPPING_LEVELS = {"/v1/batch": 4, "/v1/events": 3}


class _Handler(NamedTuple):
    function: Callable[..., Awaitable[Any]]
    model: Any
    documented: APIRoute


Route = tuple[_Handler, tuple[Any, ...]]
"""A handler, and the arguments that the URL gives it."""


@router.post("/batch", response_model=BatchAnswers)
async def batch(sender: commands.From, body: Batch, scope: TheScope) -> Any:
    """Several calls in one request. They are decided in order, and each stands or falls alone."""
    each = sender._replace(size_bytes=sender.size_bytes // max(len(body.calls), 1))
    count = scope["app"].state.rate_limit.count
    started: list[Awaitable[Any] | Exception] = []
    for call in body.calls:
        try:
            found = None if call.path == "/v1/batch" else _find_command(call.path)
            if found is None:
                raise NotFound("not_found", "A batch takes the POST routes of actions and events.")
            (function, model, _), path_arguments = found
            if function not in _NEVER_LIMITED:
                count(sender.caller)
            checked = validate(model, call.body)
            if function is commands.claim and checked.wait:
                raise Invalid("invalid_input", "wait: it would hold up the batch. Send it alone.")
            started.append(function(each, checked, *path_arguments))
        except Exception as error:
            started.append(error)
    answers = []
    for pending in started:
        try:
            if isinstance(pending, Exception):
                raise pending
            status, answer = _success(await pending)
        except Exception as error:
            answer = problems.problem_for(error)
            status = answer["status"]
            request_log.failed(scope, answer, error)
        answers.append({"status": status, "body": answer})
    return {"answers": answers}


_HANDLERS = {
    route.path: _Handler(route.endpoint, get_type_hints(route.endpoint)["body"], route)
    for route in (*commands.router.routes, *router.routes)
    if isinstance(route, APIRoute)
}
_WAIT = next(
    _Handler(wait_for_action, None, route)
    for route in queries.router.routes
    if isinstance(route, APIRoute) and route.endpoint is queries.get_action
)
# A result or heartbeat that is turned away makes an outcome unknown. A batch's calls count singly.
_NEVER_LIMITED = {commands.report, commands.heartbeat, batch}


class Lane:
    def __init__(self, app: FastAPI, *, offers_shortcut: bool) -> None:
        self._app, self._offers_shortcut = app, offers_shortcut
        self._service: Service = app.state.service
        self._count: Callable[[Caller], None] = app.state.rate_limit.count

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" and self._offers_shortcut:
            scope["state"]["lane"] = self
        if (route := find_route(scope)) is None:
            await self._app(scope, receive, send)
            return
        try:
            headers = self._admit(scope, route[0])
            work = self._start(scope, route, headers, await read_body(scope, receive))
            status, fields, content = _reply(await work)
        except Exception as error:
            status, fields, content = _refusal(scope, error)
        await send({"type": "http.response.start", "status": status, "headers": fields})
        await send({"type": "http.response.body", "body": content})

    def serve(
        self, scope: Any, route: Route, body: bytes, answer: Callable[[Reply], None]
    ) -> asyncio.Future[Any] | None:
        """The same for a request that is all in memory. Keep what this gives until `answer`."""

        def finish(work: asyncio.Future[Any]) -> None:
            try:
                reply = _reply(work.result())
            except Exception as error:
                reply = _refusal(scope, error)
            except asyncio.CancelledError:
                return
            answer(reply)

        try:
            started = self._start(scope, route, self._admit(scope, route[0]), body)
        except Exception as error:
            answer(_refusal(scope, error))
            return None
        work = asyncio.ensure_future(started)
        work.add_done_callback(finish)
        return work

    def _admit(self, scope: Scope, handler: _Handler) -> Headers:
        scope["app"], scope["route"] = self._app, handler.documented
        headers = dict(scope["headers"])
        caller = scope["state"]["caller"] = bearer(self._service, headers)
        if handler.function not in _NEVER_LIMITED:
            self._count(caller)
        return headers

    def _start(self, scope: Scope, route: Route, headers: Headers, text: bytes) -> Awaitable[Any]:
        (function, model, _), arguments = route
        state: MutableMapping[str, Any] = scope["state"]
        if model is None:
            return function(self._service, state["caller"], *arguments)
        body = validate(model, parse_body(text, _WRAPPING_LEVELS.get(scope["path"], 1)))
        if function is commands.propose:
            state["request_id"], arguments = body.request_id, _idempotency_key(headers)
        elif function is batch:
            arguments = (scope,)
        sender = Sender(self._service, state["caller"], parsed_size(text), state["caller_is_gone"])
        return function(sender, body, *arguments)


def find_route(scope: Any) -> Route | None:
    method = scope.get("method")
    if method == "POST":
        return _find_command(scope["path"])
    # Only a well-formed read. FastAPI explains what is wrong with any other.
    path = method == "GET" and _READ_PATH.fullmatch(scope["path"])
    query = path and _WAIT_QUERY.fullmatch(scope["query_string"])
    if path and query and (seconds := float(query[1] or 0)) <= MAX_WAIT_SECONDS:
        return _WAIT, (path[1], seconds)
    return None


def _find_command(path: str) -> Route | None:
    if not path.startswith("/v1/actions/"):
        handler = _HANDLERS.get(path)
        return handler and (handler, ())
    handler = _HANDLERS.get(f"/v1/actions/{{id}}/{path.rpartition('/')[2]}")
    if handler is None or path.count("/") < 4:
        return None
    # An id that we could not have made is looked up as one that matches nothing.
    match = _ACTION_PATH.fullmatch(path)
    return handler, (match[1] if match else "",)


def _success(outcome: Any) -> tuple[int, Any]:
    if isinstance(outcome, tuple):
        action, created = outcome
        return 201 if created else 200, action
    return 200, outcome


def _reply(outcome: Any) -> Reply:
    status, answer = _success(outcome)
    content = codec.dumps(answer)
    return status, [_JSON, (b"content-length", b"%d" % len(content))], content


def _refusal(scope: Scope, error: Exception) -> Reply:
    problem = problems.problem_for(error)
    content = codec.dumps(problem)
    named = {"content-type": problems.MEDIA_TYPE, "content-length": str(len(content))}
    named |= request_log.failed(scope, problem, error)
    return problem["status"], [(k.encode(), v.encode()) for k, v in named.items()], content


def _idempotency_key(headers: Headers) -> tuple[str, ...]:
    try:
        return (headers[b"idempotency-key"].decode(),) if b"idempotency-key" in headers else ()
    except UnicodeDecodeError:
        raise Invalid(
            "invalid_input", "Idempotency-Key is not UTF-8. Send it in the body."
        ) from None
