"""Understanding a request to the API: who sent it, its query, and its body as exact JSON."""

from collections import Counter
from typing import Any

from foureyes.errors import Invalid, Unauthenticated
from foureyes.service.service import Service
from foureyes.service.terms import Caller, codec
from foureyes.web.body import SMALL_BODY_BYTES

BYTES_A_VALUE = 100

Headers = dict[bytes, bytes]


def bearer(service: Service, headers: Headers) -> Caller:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not token:
        raise Unauthenticated(
            "no_token", "Send `Authorization: Bearer TOKEN`. Make one with `foureyes token create`."
        )
    return service.authenticate(token.strip().decode("latin-1"))


def single_values(query: list[tuple[str, str]]) -> dict[str, str]:
    """Refuses a repeated parameter: to keep one value would answer another question."""
    if len(values := dict(query)) < len(query):
        [(name, count)] = Counter(name for name, _ in query).most_common(1)
        raise Invalid("invalid_input", f"{name}: given {count} times. Ask once for each value.")
    return values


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
