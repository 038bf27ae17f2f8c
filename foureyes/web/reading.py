"""Reading a request: who sent it, and its body as exact JSON within the stated limits."""

import asyncio
from typing import Any

from starlette.types import Message, Receive, Scope

from authz.errors import Invalid, TooLarge, Unauthenticated, Unavailable
from authz.tokens import Caller
from foureyes.service.service import Service
from foureyes.web.problems import BodyTimeout
from ledger import codec

MAX_BODY_BYTES = 8 << 20
MAX_ARRIVING_BYTES = 128 << 20
BODY_SECONDS = 5
SLOWEST_BYTES_A_SECOND = 32 << 10
SMALL_BODY_BYTES = 16 << 10
BYTES_A_VALUE = 100

Headers = dict[bytes, bytes]

_arriving_bytes = 0


def bearer(service: Service, headers: Headers) -> Caller:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not token:
        raise Unauthenticated(
            "no_token", "Send `Authorization: Bearer TOKEN`. Make one with `foureyes token create`."
        )
    return service.authenticate(token.strip().decode("latin-1"))


async def read_body(scope: Scope, receive: Receive) -> bytes:
    global _arriving_bytes
    _check_size(int(dict(scope["headers"]).get(b"content-length", b"0")))
    received, more = bytearray(), True
    patience_ends = asyncio.get_running_loop().time() + BODY_SECONDS
    try:
        async with asyncio.timeout_at(patience_ends) as timeout:
            while more:
                message = await _part(receive)
                received += (chunk := message.get("body", b""))
                _arriving_bytes += len(chunk)
                _check_size(len(received))
                if _arriving_bytes > MAX_ARRIVING_BYTES and len(received) > SMALL_BODY_BYTES:
                    raise Unavailable(
                        "overloaded", "Too many large requests are arriving. Try again soon."
                    )
                if more := message.get("more_body", False):
                    timeout.reschedule(patience_ends + len(received) / SLOWEST_BYTES_A_SECOND)
    except TimeoutError:
        raise _too_slow() from None
    finally:
        _arriving_bytes -= len(received)
    return bytes(received)


def parsed_size(body: bytes) -> int:
    """About how much memory the body takes as objects: `[[],[],...]` grows twentyfold."""
    if len(body) < SMALL_BODY_BYTES:
        return len(body)
    return len(body) + BYTES_A_VALUE * (body.count(b",") + body.count(b"["))


def parse_body(body: bytes, wrapping_levels: int = 1) -> Any:
    """`wrapping_levels` are the API's own, around the caller's values. No body is an empty one."""
    try:
        return codec.loads_untrusted(body or b"{}", codec.MAX_DEPTH + wrapping_levels)
    except codec.BadJSON as error:
        raise Invalid("bad_json", str(error)) from None


async def _part(receive: Receive) -> Message:
    message = await receive()
    if message["type"] != "http.request":
        raise _too_slow()
    return message


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_BODY_BYTES:
        raise TooLarge("too_large", "The request is over 8 MiB. Send less at a time.")


def _too_slow() -> BodyTimeout:
    return BodyTimeout("body_timeout", "The body stopped arriving. Send the request again.")
