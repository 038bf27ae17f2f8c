"""Bounds on what a connection may send, which uvicorn's HTTP parser does not set itself."""

import asyncio
from math import inf
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from foureyes.web import problems
from ledger import codec

MAX_HEAD_BYTES = 64 << 10
HEAD_SECONDS = 20
MAX_PIPELINED = 128
# A client that sends all of a refused body before it reads would never see why it was refused.
MAX_DISCARDED_BYTES = 128 << 20


class BoundedProtocol(HttpToolsProtocol):
    _counted_scope: Any = None
    _bytes_since_body = _discarded_bytes = 0
    _closes_at = _alarm_at = inf
    _alarm: asyncio.TimerHandle | None = None
    last_words = b""
    """A refusal that ends the connection, once the requests before it are answered."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {"caller_is_gone": transport.is_closing}
        self.close_within(self.timeout_keep_alive)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unset_keepalive_if_required()
        if self._alarm:
            self._alarm.cancel()

    def data_received(self, data: bytes) -> None:
        if self.last_words:
            return
        self._bytes_since_body += len(data)
        self._unset_keepalive_if_required()
        self.parse(data)
        scope: Any = self.scope
        if scope is not self._counted_scope:
            self._counted_scope, self._bytes_since_body, self._discarded_bytes = scope, 0, 0
            self._closes_at = inf
        cycle = self.cycle
        if cycle is None or cycle.scope is not scope:
            self.close_within(HEAD_SECONDS)
        elif cycle.response_complete:
            self.close_within(HEAD_SECONDS if cycle.more_body else self.timeout_keep_alive)
        else:
            self._closes_at = inf
            if not cycle.more_body:
                return
        if self._bytes_since_body > MAX_HEAD_BYTES:
            self._refuse(431, "headers_too_large", "The URL and headers are over 64 KiB.")

    def on_headers_complete(self) -> None:
        # uvicorn reads on after each answer, so it would queue all that a client can send.
        if len(self.pipeline) < MAX_PIPELINED:
            return super().on_headers_complete()
        self._refuse(429, "too_many_pipelined", "Read some answers before you send more requests.")
        raise httptools.HttpParserError

    def on_body(self, body: bytes) -> None:
        self._bytes_since_body = 0
        if not self.cycle.response_complete:
            super().on_body(body)
            return
        self._discarded_bytes += len(body)
        if self._discarded_bytes > MAX_DISCARDED_BYTES:
            self.transport.close()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if not self.pipeline:
            # A large body pauses reading, and then we would not see its sender hang up.
            self.flow.resume_reading()

    def on_response_complete(self) -> None:
        if self.last_words and not self.pipeline:
            self._say_last_words()
        super().on_response_complete()

    def close_within(self, seconds: float) -> None:
        """One timer serves many deadlines, so that a request sets and cancels none."""
        self._closes_at = min(self._closes_at, self.loop.time() + seconds)
        if self._closes_at < self._alarm_at:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at = self._closes_at
            self._alarm = self.loop.call_at(self._alarm_at, self._ring)

    def parse(self, data: bytes) -> None:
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

    def _ring(self) -> None:
        is_due, self._alarm_at = self._closes_at <= self._alarm_at, inf
        if is_due:
            self.transport.close()
        else:
            self.close_within(inf)

    def _should_upgrade(self) -> bool:
        """Makes uvicorn leave alone a request that offers another protocol. `parse` takes it."""
        return True

    def _head_without_upgrade(self) -> bytes:
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        kept = [b"%s: %s" % header for header in self.scope["headers"] if header[0] != b"upgrade"]
        return b"\r\n".join([b"%s %s HTTP/%s" % (method, self.url, version), *kept, b"", b""])

    def _refuse(self, status: int, code: str, detail: str) -> None:
        if self.last_words:
            return
        body = codec.dumps(problems.problem(status, code, detail))
        head = f"content-type: {problems.MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\n"
        self.last_words = STATUS_LINE[status] + head.encode() + b"connection: close\r\n\r\n" + body
        cycle = self.cycle
        if self.pipeline and cycle.more_body:
            self.pipeline.popleft()  # It is the one at fault.
        elif cycle is None or cycle.response_complete or cycle.more_body:
            self._say_last_words()

    def _say_last_words(self) -> None:
        if not self.transport.is_closing():
            self.transport.write(self.last_words)
            self.transport.close()
