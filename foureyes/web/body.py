"""Reading a request's body, within limits on its size. `Connection` limits the time."""

from starlette.types import Receive, Scope

from foureyes.errors import Invalid, TooLarge, Unavailable

MAX_BODY_BYTES = 8 << 20
MAX_ARRIVING_BYTES = 128 << 20
"""For all the unfinished bodies in this process together. Small ones are always let in."""
SMALL_BODY_BYTES = 16 << 10

_arriving_bytes = 0


async def read_body(scope: Scope, receive: Receive) -> bytes:
    global _arriving_bytes
    for name, value in scope["headers"]:
        if name == b"content-length" and int(value) > MAX_BODY_BYTES:
            raise _too_large()
    received = bytearray()
    try:
        while (message := await receive())["type"] == "http.request":
            received += message["body"]
            _arriving_bytes += len(message["body"])
            if len(received) > MAX_BODY_BYTES:
                raise _too_large()
            if _arriving_bytes > MAX_ARRIVING_BYTES and len(received) > SMALL_BODY_BYTES:
                raise Unavailable(
                    "overloaded", "Too many large requests are arriving. Try again soon."
                )
            if not message.get("more_body"):
                return bytes(received)
    finally:
        _arriving_bytes -= len(received)
    raise Invalid("body_cut_short", "The connection closed before the body had arrived.")


def _too_large() -> TooLarge:
    return TooLarge("too_large", "The request is over 8 MiB. Send less at a time.")
