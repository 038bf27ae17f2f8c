"""A request for the lane that arrives in one piece skips ASGI and its task.

Any other request, and any that is pipelined, upgraded or last on its connection, is uvicorn's.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from foureyes.api.lane import Lane, Reply, Route, find_route
from foureyes.api.protocol import BoundedProtocol


class _Exchange:
    """What uvicorn's connection asks of the request in progress."""

    more_body = response_started = response_complete = disconnected = False
    keep_alive = True
    message_event = asyncio.Event()

    def __init__(self, scope: Any) -> None:
        self.scope = scope


class ShortcutProtocol(BoundedProtocol):
    _route: Route | None = None
    """Of the request being parsed, for as long as it may take the shortcut."""
    _body: list[bytes]
    _lane: Lane
    _work: asyncio.Future[Any] | None = None

    def parse(self, data: bytes) -> None:
        super().parse(data)
        if self._route is not None and not self.transport.is_closing():
            self._route = None
            super().on_headers_complete()
            for part in self._body:
                super().on_body(part)

    def on_headers_complete(self) -> None:
        # The scope keeps the headers. Trailers, which would override them, go here.
        self.headers = []
        parser, lane = self.parser, self.app_state.get("lane")
        if (
            lane is not None
            and (self.cycle is None or self.cycle.response_complete)
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (parser.should_upgrade() or self.flow.write_paused or b"%" in self.url)
        ):
            scope, (path, _, query) = self.scope, self.url.partition(b"?")
            scope["method"], scope["path"] = parser.get_method().decode(), path.decode("latin-1")
            scope["query_string"] = query
            self._route, self._lane, self._body = find_route(scope), lane, []
        if self._route is None:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._route is None:
            super().on_body(body)
        else:
            self._body.append(body)

    def on_message_complete(self) -> None:
        route, self._route = self._route, None
        if route is None:
            super().on_message_complete()
            return
        self.cycle = _Exchange(self.scope)  # type: ignore[assignment]
        self._exchange, body, self._body = self.cycle, b"".join(self._body), []
        self._work = self._lane.serve(self.scope, route, body, self._answer)

    def _answer(self, reply: Reply) -> None:
        exchange, self._work = self._exchange, None
        exchange.response_complete = True
        if self.transport.is_closing():
            return
        status, headers, content = reply
        headers = self.server_state.default_headers + headers
        if not exchange.keep_alive:
            headers.append((b"connection", b"close"))
        head = b"\r\n".join(map(b": ".join, headers))
        self.transport.write(b"%b%b\r\n\r\n%b" % (STATUS_LINE[status], head, content))
        if not exchange.keep_alive:
            self.transport.close()
        elif self.pipeline or self.last_words:
            self.on_response_complete()
        else:
            self.close_within(self.timeout_keep_alive)
