"""JSON text that keeps every value exactly, and digests of it."""

import hashlib
import json
from decimal import Decimal
from typing import Any

import msgspec

_encoder = msgspec.json.Encoder(decimal_format="number")
_canonical_encoder = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=repr)


def encode(value: Any) -> bytes:
    """Serialise plain data, in which a Decimal is a number."""
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        return _escaped(value).encode()


def decode(text: bytes | str) -> Any:
    """Parse JSON. A number that a float would round comes back as a Decimal."""
    try:
        return _decoder.decode(text)
    except ValueError:  # Only `json` reads half a surrogate pair.
        return json.loads(text, parse_float=_number)


def canonical(value: Any) -> str:
    """Text that is equal for equal JSON: key order is ignored, 50 is 50.0, and true is not 1."""
    return _canonical_encoder.encode(_by_value(value))


def digest(*parts: Any, secret: bytes = b"") -> str:
    """A name for these values that is the same in every process."""
    return hashlib.blake2b(canonical(parts).encode(), digest_size=20, key=secret).hexdigest()


def _number(text: str) -> float | Decimal:
    number = float(text)
    shortest = repr(number)
    return number if shortest == text or Decimal(shortest) == Decimal(text) else Decimal(text)


_decoder = msgspec.json.Decoder(float_hook=_number)


def _escaped(value: Any) -> str:
    # UTF-8 cannot hold half a surrogate pair, and only `json` writes the escape that can.
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{_escaped(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_escaped, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def _by_value(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: _by_value(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return [_by_value(item) for item in value]
    if kind is Decimal:
        value = _number(str(value))
        kind = type(value)
    return int(value) if kind is float and value.is_integer() else value
