"""The short way from the socket to the writer, for the routes in `foureyes.api.commands`.

Reads of one action come this way too: inside FastAPI, each that waits holds far more memory.
"""

import re
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, get_type_hints

from fastapi import Depends, FastAPI
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

from authz.errors import Invalid, NotFound
from authz.tokens import Caller
from foureyes.api import commands, problems, queries, request_log
from foureyes.api.commands import Batch, BatchAnswers, Sender
from foureyes.api.reading import Headers, bearer, parse_body, parsed_size, read_body
from foureyes.api.routing import v1_router
from foureyes.service.inputs import validate
from foureyes.service.queries import MAX_WAIT_SECONDS, wait_for_action
from foureyes.service.service import Service
from ledger import codec

Answer = tuple[int, Any]
Handler = tuple[Callable[..., Awaitable[Any]], Any, APIRoute]
TheScope = Annotated[Scope, Depends(lambda: None)]

router = v1_router("runtimes")

_ACTION_PATH = re.compile(r"/v1/actions/([\w-]{1,256})/([a-z]+)", re.ASCII)
_READ_PATH = re.compile(r"/v1/actions/(act_[0-9a-f]{32})")
_WAIT_QUERY = re.compile(rb"(?:wait=([0-9]{1,2}(?:\.[0-9]{1,20})?))?")
_GET_ACTION = next(
    r for r in queries.router.routes if getattr(r, "endpoint", None) is queries.get_action
)
_JSON = (b"content-type", b"application/json")
_WRAPPING_LEVELS = {"/v1/batch": 4, "/v1/events": 3}


@router.post("/batch", response_model=BatchAnswers)
async def batch(sender: commands.From, body: Batch, scope: TheScope) -> Any:
    """Several calls in one request. They are decided in order, and each stands or falls alone."""
    each = sender._replace(size_bytes=sender.size_bytes // max(len(body.calls), 1))
    count = scope["app"].state.rate_limit.count
    started: list[Awaitable[Any] | Exception] = []
    for call in body.calls:
        try:
            found = None if call.path == "/v1/batch" else _find(call.path)
            if found is None:
                raise NotFound("not_found", "A batch takes the POST routes of actions and events.")
            (function, model, _), path_arguments = found
            if function not in _NEVER_LIMITED:
                count(sender.caller)
            started.append(function(each, validate(model, call.body), *path_arguments))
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


_HANDLERS: dict[str, Handler] = {
    route.path: (route.endpoint, get_type_hints(route.endpoint)["body"], route)
    for route in (*commands.router.routes, *router.routes)
    if isinstance(route, APIRoute)
}
# A result or heartbeat that is turned away makes an outcome unknown. A batch's calls count singly.
_NEVER_LIMITED = {commands.report, commands.heartbeat, batch}


class Lane:
    def __init__(self, app: FastAPI) -> None:
        self._app = app
        self._service: Service = app.state.service
        self._count: Callable[[Caller], None] = app.state.rate_limit.count

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = scope.get("method")
        if method == "POST" and (found := _find(scope["path"])):
            work = self._command(scope, receive, *found)
        elif method == "GET" and (wait := _plain_wait(scope)):
            work = self._wait(scope, *wait)
        else:
            await self._app(scope, receive, send)
            return
        scope["app"] = self._app
        try:
            status, answer = _success(await work)
            reply = [_JSON]
        except Exception as error:
            answer = problems.problem_for(error)
            status = answer["status"]
            named = {"content-type": problems.MEDIA_TYPE} | request_log.failed(scope, answer, error)
            reply = [(name.encode(), value.encode()) for name, value in named.items()]
        content = codec.dumps(answer)
        reply.append((b"content-length", b"%d" % len(content)))
        await send({"type": "http.response.start", "status": status, "headers": reply})
        await send({"type": "http.response.body", "body": content})

    async def _command(
        self, scope: Scope, receive: Receive, handler: Handler, arguments: tuple[Any, ...]
    ) -> Any:
        function, model, scope["route"] = handler
        headers, state = dict(scope["headers"]), scope["state"]
        caller = state["caller"] = bearer(self._service, headers)
        if function not in _NEVER_LIMITED:
            self._count(caller)
        text = await read_body(scope, receive)
        body = validate(model, parse_body(text, _WRAPPING_LEVELS.get(scope["path"], 1)))
        if function is commands.propose:
            state["request_id"], arguments = body.request_id, _idempotency_key(headers)
        elif function is batch:
            arguments = (scope,)
        return await function(Sender(self._service, caller, parsed_size(text)), body, *arguments)

    async def _wait(self, scope: Scope, action_id: str, seconds: float) -> Any:
        scope["route"] = _GET_ACTION
        caller = scope["state"]["caller"] = bearer(self._service, dict(scope["headers"]))
        self._count(caller)
        return await wait_for_action(self._service, caller, action_id, seconds)


def _plain_wait(scope: Scope) -> tuple[str, float] | None:
    """The id and seconds of a well-formed read. FastAPI explains what is wrong with any other."""
    path = _READ_PATH.fullmatch(scope["path"])
    query = path and _WAIT_QUERY.fullmatch(scope["query_string"])
    if path and query and (seconds := float(query[1] or 0)) <= MAX_WAIT_SECONDS:
        return path[1], seconds
    return None


def _find(path: str) -> tuple[Handler, tuple[Any, ...]] | None:
    if not path.startswith("/v1/actions/"):
        handler = _HANDLERS.get(path)
        return handler and (handler, ())
    handler = _HANDLERS.get(f"/v1/actions/{{id}}/{path.rpartition('/')[2]}")
    if handler is None or path.count("/") < 4:
        return None
    # An id that we could not have made is looked up as one that matches nothing.
    match = _ACTION_PATH.fullmatch(path)
    return handler, (match[1] if match else "",)


def _success(outcome: Any) -> Answer:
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
