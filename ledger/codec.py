"""JSON that keeps every value: big integers, decimals, NUL and half an emoji."""

import json
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from itertools import chain
from typing import Any, NoReturn

import msgspec

MAX_DEPTH = 64

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


class BadJSON(ValueError):
    """The text is not JSON that the ledger can keep."""


def loads(text: bytes | str) -> Any:
    """Parse JSON, with fractions as `Decimal`."""
    try:
        return _decode(text)
    except msgspec.DecodeError:
        # msgspec refuses a lone surrogate, which a tool that cut an emoji in half will send.
        return json.loads(text, parse_float=Decimal, parse_constant=_refuse_constant)


def dumps(value: Any) -> bytes:
    """Write UTF-8 JSON that `loads` reads back as the same value."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _dumps_with_surrogates(value)


def loads_untrusted(text: bytes, max_depth: int = MAX_DEPTH) -> Any:
    """Parse a stranger's JSON, or raise `BadJSON` with the cause."""
    too_deep = f"The JSON is nested more than {MAX_DEPTH} levels deep. Flatten it."
    try:
        value = loads(text)
    except RecursionError:
        raise BadJSON(too_deep) from None
    except BadJSON:
        raise
    except json.JSONDecodeError as error:
        raise BadJSON(
            f"Not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
        ) from None
    except UnicodeError:
        raise BadJSON("The JSON is not UTF-8. Send it as UTF-8.") from None
    except (ValueError, InvalidOperation):
        raise BadJSON("A number is longer than 4,300 digits. Send it as a string.") from None
    if text.count(b"[") + text.count(b"{") > max_depth and deeper_than(value, max_depth):
        raise BadJSON(too_deep)
    return value


def deeper_than(value: Any, depth: int) -> bool:
    level = [value]
    for _ in range(depth + 1):
        containers = [item for item in level if type(item) is dict or type(item) is list]
        if not containers:
            return False
        level = list(chain.from_iterable(map(_children, containers)))
    return True


def _children(container: dict[str, Any] | list[Any]) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def _refuse_constant(name: str) -> NoReturn:
    raise BadJSON(f"{name} is not a JSON value. Send a number, a string or null.")


def _dumps_with_surrogates(value: Any) -> bytes:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
    if isinstance(value, dict):
        members = (
            _dumps_with_surrogates(key) + b":" + _dumps_with_surrogates(item)
            for key, item in value.items()
        )
        return b"{" + b",".join(members) + b"}"
    if isinstance(value, list | tuple):
        return b"[" + b",".join(map(_dumps_with_surrogates, value)) + b"]"
    return _encode(value)
