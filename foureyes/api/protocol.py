"""Bounds on what a connection may send, which uvicorn's HTTP parser does not set itself."""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from foureyes.api import problems
from foureyes.api.reading import ARRIVED
from ledger import codec

MAX_HEAD_BYTES = 64 << 10
HEAD_SECONDS = 20
# A client that sends all of a refused body before it reads would never see why it was refused.
MAX_DISCARDED_BYTES = 128 << 20


class BoundedProtocol(HttpToolsProtocol):
    _counted_scope: Any = None
    _bytes_since_body = _discarded_bytes = 0
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(self.timeout_keep_alive, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unset_keepalive_if_required()
        self._clear_deadline()

    def data_received(self, data: bytes) -> None:
        self._bytes_since_body += len(data)
        self._unset_keepalive_if_required()
        self._parse(data)
        scope: Any = self.scope
        if scope is not self._counted_scope:
            self._counted_scope, self._bytes_since_body, self._discarded_bytes = scope, 0, 0
            self._clear_deadline()
        cycle = self.cycle
        if cycle is not None and cycle.scope is scope and not cycle.response_complete:
            if self._deadline:
                self._clear_deadline()
            if not cycle.more_body:
                self._counted_scope[ARRIVED] = True
                return
        elif self._deadline is None:
            # An unfinished head, or the rest of a body that has had its answer.
            self._deadline = self.loop.call_later(HEAD_SECONDS, self.transport.close)
        if self._bytes_since_body > MAX_HEAD_BYTES:
            self._refuse(431, "headers_too_large", "The URL and headers are over 64 KiB.")

    def on_body(self, body: bytes) -> None:
        self._bytes_since_body = 0
        if not self.cycle.response_complete:
            super().on_body(body)
            return
        self._discarded_bytes += len(body)
        if self._discarded_bytes > MAX_DISCARDED_BYTES:
            self.transport.close()

    def _should_upgrade(self) -> bool:
        """Makes uvicorn leave alone a request that offers another protocol. `_parse` takes it."""
        return True

    def _parse(self, data: bytes) -> None:
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as offer:
                if self.scope["method"] == "CONNECT":
                    break
                # Java's client offers h2c on every request, and the parser then skips the body.
                data = self._head_without_upgrade() + data[offer.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            except httptools.HttpParserError:
                break
        return self._refuse(
            400, "bad_request", "This is not valid HTTP. Check the URL and headers."
        )

    def _head_without_upgrade(self) -> bytes:
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        kept = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([b"%s %s HTTP/%s" % (method, self.url, version), *kept, b"", b""])

    def _refuse(self, status: int, code: str, detail: str) -> None:
        if self.transport.is_closing():
            return
        body = codec.dumps(problems.problem(status, code, detail))
        head = f"content-type: {problems.MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\n"
        self.transport.write(
            STATUS_LINE[status] + head.encode() + b"connection: close\r\n\r\n" + body
        )
        self.transport.close()

    def _clear_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
