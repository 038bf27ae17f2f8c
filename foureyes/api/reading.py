"""Reading a request: who sent it, and its body as exact JSON within the stated limits."""

import asyncio
from typing import Any

from starlette.types import Receive

from authz.errors import Invalid, TooLarge, Unauthenticated
from authz.tokens import Caller
from foureyes.api.problems import BodyTimeout
from foureyes.service.service import Service
from ledger import codec

MAX_BODY_BYTES = 8 << 20
BODY_SECONDS = 20

Headers = dict[bytes, bytes]


def bearer(service: Service, headers: Headers) -> Caller:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not token:
        raise Unauthenticated(
            "no_token", "Send `Authorization: Bearer TOKEN`. Make one with `foureyes token create`."
        )
    return service.authenticate(token.strip().decode("latin-1"))


async def read_body(headers: Headers, receive: Receive) -> bytes:
    declared = headers.get(b"content-length", b"0")
    chunks: list[bytes] = []
    size, more = 0, len(declared) < 10 and int(declared) <= MAX_BODY_BYTES
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while more and size <= MAX_BODY_BYTES:
                message = await receive()
                if message["type"] != "http.request":
                    raise TimeoutError
                chunks.append(message.get("body", b""))
                size, more = size + len(chunks[-1]), message.get("more_body", False)
    except TimeoutError:
        raise BodyTimeout(
            "body_timeout", f"The body did not arrive within {BODY_SECONDS} seconds. Send it again."
        ) from None
    if not chunks or size > MAX_BODY_BYTES:
        raise TooLarge("too_large", "The request is over 8 MiB. Send less at a time.")
    return b"".join(chunks)


def parse_body(body: bytes, wrapping_levels: int = 1) -> Any:
    """`wrapping_levels` are the API's own, around the caller's values. No body is an empty one."""
    try:
        return codec.loads_untrusted(body or b"{}", codec.MAX_DEPTH + wrapping_levels)
    except codec.BadJSON as error:
        raise Invalid("bad_json", str(error)) from None
