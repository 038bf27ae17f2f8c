"""Limits on what one connection may cost the server, which uvicorn does not set itself.

A `Connection` stands between the socket and uvicorn, and speaks to both as an `asyncio.Protocol`.
It parses what passes only to see where each request begins and ends.
"""

import asyncio
import re
import socket
from http import HTTPStatus
from typing import Any, Literal

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from foureyes import metrics
from foureyes.service.terms import codec
from foureyes.web import problems

IDLE_SECONDS = 75
HEAD_SECONDS = 20
BODY_SECONDS = 5
SLOWEST_BYTES_A_SECOND = 32 << 10
MAX_HEAD_BYTES = 64 << 10
MAX_PIPELINED = 128
# Far past the largest body: a client that sends all before it reads must still hear the refusal.
MAX_DISCARDED_BYTES = 128 << 20
MAX_UNREAD_BYTES = 256 << 20
PIECE_BYTES = 8 << 10
"""The limits are checked after each piece of this size, so they are passed by no more."""

_UPGRADE = re.compile(rb"^upgrade:.*\n", re.IGNORECASE | re.MULTILINE)


class _Unread:
    """The answers of this process that wait for their clients to read them, oldest first."""

    def __init__(self) -> None:
        self._sizes: dict[asyncio.Transport, int] = {}
        self._total_bytes = 0

    def add(self, transport: asyncio.Transport) -> None:
        # An answer stays in memory whole until its end is sent, so the kernel's share counts too.
        taken = transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
        self._sizes[transport] = transport.get_write_buffer_size() + taken
        self._total_bytes += self._sizes[transport]
        while self._total_bytes > MAX_UNREAD_BYTES and len(self._sizes) > 1:
            self.remove(oldest := next(iter(self._sizes)))
            oldest.abort()

    def remove(self, transport: asyncio.Transport) -> None:
        self._total_bytes -= self._sizes.pop(transport, 0)


_unread = _Unread()


class Connection(asyncio.Protocol):
    """The application finds it in `scope["state"]`, and calls `answered` after each request."""

    def __init__(self, *, app_state: dict[str, Any], **options: Any) -> None:
        state = app_state | {"connection": self}
        self._uvicorn: asyncio.Protocol = HttpToolsProtocol(app_state=state, **options)
        self._parser = self._new_parser()
        self._loop = asyncio.get_running_loop()
        self._arriving: Literal["head", "body"] | None = None
        self._arriving_since: float | None = None
        self._head = bytearray()
        """The start of a head, kept from uvicorn until the rest has come."""
        self._received = self._answered = 0
        self._body_bytes = self._bytes_since_body = 0
        self._timer: asyncio.TimerHandle | None = None
        self._last_words: bytes | None = None
        """Sent before closing, once the requests that came whole are answered."""

    def answered(self) -> None:
        self._answered += 1
        if self._last_words is not None:
            self._close_if_answered()

    # Called by the event loop.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport
        self._uvicorn.connection_made(transport)
        self._timer = self._loop.call_later(IDLE_SECONDS, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._uvicorn.connection_lost(exc)
        _unread.remove(self._transport)
        if self._timer:
            self._timer.cancel()
        del self._uvicorn, self._parser  # Both refer to us, and would wait for the collector.

    def data_received(self, data: bytes) -> None:
        for start in range(0, len(data), PIECE_BYTES):
            if self._last_words is None and not self._transport.is_closing():
                self._pass_on(data[start : start + PIECE_BYTES])
        if self._arriving or self._timer:
            self._check_time()

    def pause_writing(self) -> None:
        self._uvicorn.pause_writing()
        _unread.add(self._transport)

    def resume_writing(self) -> None:
        self._uvicorn.resume_writing()
        _unread.remove(self._transport)

    # Called by the parser.

    def on_message_begin(self) -> None:
        self._arriving = "head"

    def on_headers_complete(self) -> None:
        self._arriving, self._arriving_since = "body", None
        self._body_bytes = self._bytes_since_body = 0

    def on_body(self, body: bytes) -> None:
        self._body_bytes += len(body)
        self._bytes_since_body = 0

    def on_message_complete(self) -> None:
        self._arriving = self._arriving_since = None
        self._received += 1

    def _pass_on(self, piece: bytes) -> None:
        received, starts_a_request = self._received, not self._arriving or bool(self._head)
        if received - self._answered > MAX_PIPELINED:
            return self._refuse(429, "too_many_pipelined", "Read answers before you send more.")
        self._arriving = self._arriving or "head"
        self._bytes_since_body += len(piece)
        try:
            self._parser.feed_data(piece)
        except httptools.HttpParserUpgrade as offer:
            first = starts_a_request and self._received == received + 1
            return self._decline_upgrade(piece, offer.args[0] if first else None, received)
        except httptools.HttpParserError:
            return self._refuse_piece(received)
        if self._bytes_since_body > MAX_HEAD_BYTES:
            self._received = received
            return self._refuse(431, "headers_too_large", "The URL and headers are over 64 KiB.")
        if self._body_bytes > MAX_DISCARDED_BYTES:
            return self._transport.close()
        if self._arriving == "head" and starts_a_request and self._received == received:
            self._head += piece
            return None
        if self._head:
            piece, self._head = bytes(self._head + piece), bytearray()
        return self._uvicorn.data_received(piece)

    def _decline_upgrade(self, piece: bytes, head_end: int | None, received: int) -> None:
        """Java's client offers HTTP/2 with each request, and the parser then skips the body."""
        head, offers = _UPGRADE.subn(b"", bytes(self._head + piece[:head_end]))
        if head_end is None or not offers:
            return self._refuse_piece(received)
        self._parser, self._head, self._received = self._new_parser(), bytearray(), received
        return self._pass_on(head + piece[head_end:])

    def _check_time(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, now = None, self._loop.time()
        if not self._arriving or self._last_words is not None:
            return
        # A request that waits behind another is not being read, which is not its fault.
        if self._arriving_since is None or self._answered < self._received:
            self._arriving_since = now
        body_seconds = BODY_SECONDS + self._body_bytes / SLOWEST_BYTES_A_SECOND
        due = self._arriving_since + (HEAD_SECONDS if self._arriving == "head" else body_seconds)
        if now < due:
            self._timer = self._loop.call_at(due + 0.01, self._check_time)
        elif self._arriving == "head":
            self._transport.close()
        else:
            self._refuse(408, "body_timeout", "The body stopped arriving. Send the request again.")

    def _refuse_piece(self, received: int) -> None:
        """uvicorn sees none of it. A sound request that ended in it is neither run nor blamed."""
        if self._received == received:
            return self._refuse(400, "bad_request", "This is not valid HTTP. Check the request.")
        self._received, self._last_words = received, b""
        return self._close_if_answered()

    def _refuse(self, status: int, code: str, detail: str) -> None:
        metrics.PROBLEMS.labels(status, code).inc()
        body = codec.dumps(problems.problem(status, code, detail))
        headers = {"content-type": problems.MEDIA_TYPE, "content-length": str(len(body))}
        headers |= problems.problem_headers(status) | {"connection": "close"}
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", *map(": ".join, headers.items())]
        self._last_words = "\r\n".join([*lines, "", ""]).encode() + body
        self._close_if_answered()

    def _close_if_answered(self) -> None:
        if self._answered >= self._received and not self._transport.is_closing():
            # Otherwise the request at fault has had an answer already.
            if self._answered == self._received and self._last_words:
                self._transport.write(self._last_words)
            self._transport.close()

    def _new_parser(self) -> httptools.HttpRequestParser:
        parser = httptools.HttpRequestParser(self)
        parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's own does.
        return parser
