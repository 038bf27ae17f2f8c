"""Where every request comes in.

The routes of `foureyes.api.runtimes` are served here and nowhere else: FastAPI would cost more for
each request than deciding and storing it does. Every other request is handed to FastAPI.
"""

import os
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import parse_qsl

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from foureyes.api import runtimes
from foureyes.api.rate_limit import RateLimit
from foureyes.api.reading import Headers, bearer, parse_body, parsed_size, single_values
from foureyes.errors import Invalid
from foureyes.service.inputs import validate
from foureyes.service.service import Command, Service
from foureyes.service.terms import codec
from foureyes.web import problems, request_log
from foureyes.web.body import read_body

PART_BYTES = 1 << 20
"""A batch's answer that is longer than this is sent in parts, as its client reads them."""

_JSON = (b"content-type", b"application/json")
_WRAPPING_LEVELS = {"/v1/batch": 4, "/v1/events": 3}
_ALSO_IN_FASTAPI = ("/v1/actions", "/v1/events")


class Entrance:
    def __init__(self, app: FastAPI) -> None:
        self._app = app
        self._service: Service = app.state.service
        self._rate_limit: RateLimit = app.state.rate_limit
        # Only pages care which scheme a proxy was asked in. The variable is uvicorn's own.
        proxies = os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1,::1")
        self._fastapi: Any = ProxyHeadersMiddleware(app, proxies)  # type: ignore[arg-type]
        self._logs_every_request = request_log.logs_every_request()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if self._logs_every_request:
            send = request_log.logging_the_answer(scope, send)
        try:
            route, action_id = runtimes.find_route(scope["path"])
            if route and (route.method == scope["method"] or route.path not in _ALSO_IN_FASTAPI):
                await self._serve(route, action_id, scope, receive, send)
            else:
                await self._fastapi(scope, receive, send)
        finally:
            scope["state"]["connection"].answered()

    async def _serve(
        self,
        route: runtimes.Route,
        action_id: str | None,
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        scope["app"], scope["route"], state = self._app, route, scope["state"]
        try:
            if route.method != scope["method"]:
                raise problems.WrongMethod(
                    "method_not_allowed", f"This route takes {route.method}."
                )
            # Reversed, so that a trailer cannot replace a header.
            headers = dict(reversed(scope["headers"]))
            caller = state["caller"] = bearer(self._service, headers)
            if route.is_rate_limited:
                self._rate_limit.count(caller)
            if route.method == "GET":
                query = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
                size_bytes, sent = 0, single_values(query)
            else:
                text = await read_body(scope, receive)
                size_bytes = parsed_size(text)
                sent = parse_body(text, _WRAPPING_LEVELS.get(route.path, 1))
            sender = runtimes.Sender(self._service, caller, size_bytes, scope, receive)
            body, argument = validate(route.model, sent), action_id
            if route.function is runtimes.propose:
                state["request_id"], argument = body.request_id, _idempotency_key(headers)
            work = route.start(sender, body, argument)
            if route.function is runtimes.batch:
                return await _send_in_parts(send, work)
            if isinstance(work, Command):
                work = self._service.submit(caller, work, size_bytes)
            status, answer = runtimes.status_and_answer(await work)
            fields, content = [_JSON], codec.dumps(answer)
        except Exception as error:
            problem = problems.problem_for(error)
            status, content = problem["status"], codec.dumps(problem)
            named = request_log.failed(scope, problem, error) | {
                "content-type": problems.MEDIA_TYPE
            }
            named |= {"allow": route.method} if status == 405 else {}
            fields = [(name.encode(), value.encode()) for name, value in named.items()]
        fields.append((b"content-length", b"%d" % len(content)))
        await send({"type": "http.response.start", "status": status, "headers": fields})
        return await send({"type": "http.response.body", "body": content})


async def _send_in_parts(send: Send, pieces: AsyncIterator[bytes]) -> None:
    part, started = bytearray(), False
    async for piece in pieces:
        part += piece
        if len(part) >= PART_BYTES:
            if not started:
                await send({"type": "http.response.start", "status": 200, "headers": [_JSON]})
            await send({"type": "http.response.body", "body": bytes(part), "more_body": True})
            part, started = bytearray(), True
    if not started:
        fields = [_JSON, (b"content-length", b"%d" % len(part))]
        await send({"type": "http.response.start", "status": 200, "headers": fields})
    await send({"type": "http.response.body", "body": bytes(part)})


def _idempotency_key(headers: Headers) -> str | None:
    try:
        return headers[b"idempotency-key"].decode() if b"idempotency-key" in headers else None
    except UnicodeDecodeError:
        raise Invalid(
            "invalid_input", "Idempotency-Key is not UTF-8. Send it in the body."
        ) from None
