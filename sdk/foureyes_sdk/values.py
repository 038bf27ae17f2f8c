"""Python values as JSON data, and back.

Arguments are strict, because a reviewer must see exactly what will run. Results are lenient,
because the tool has already run: what JSON cannot hold is recorded under a marker.
"""

import base64
import dataclasses
import enum
import hashlib
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import msgspec

from foureyes_sdk import wire
from foureyes_sdk.errors import InvalidCall

MARKER = "$foureyes"
# The server takes 64 levels and 8 MiB, counting the request around the value.
MAX_DEPTH = 58
MAX_RECORD_BYTES = 7 * 2**20
PREVIEW_CHARS = 4096

_SCALARS = frozenset({str, int, bool, type(None)})


def exact(value: Any, name: str) -> Any:
    """Copy a value as JSON data, or raise InvalidCall."""

    def refuse(part: Any, why: str) -> Any:
        if isinstance(part, bytes | bytearray):
            return base64.b64encode(part).decode()
        raise InvalidCall(f"`{name}` holds {why}, which JSON cannot express. Pass plain data.")

    return _copy(value, refuse, [])


def recorded(value: Any, objects: list[Any] | None = None) -> Any:
    """Copy any value as JSON data that the server will take. What JSON lacks goes to `objects`."""

    def mark(part: Any, why: str) -> Any:
        if objects is not None:
            objects.append(part)
        return _marked(part, why)

    try:
        data = _copy(value, mark, [])
        text = wire.encode(data)
    except Exception:
        return _marked(value, "an unreadable value")
    return data if len(text) <= MAX_RECORD_BYTES else truncated(text)


def truncated(text: bytes) -> dict[str, Any]:
    """The marker that stands for JSON text that is too large to record."""
    return {
        MARKER: "truncated",
        "bytes": len(text),
        "sha256": hashlib.sha256(text).hexdigest(),
        "start": text[:PREVIEW_CHARS].decode(errors="ignore"),
    }


def restored(data: Any) -> Any:
    """Turn markers back into their values. Raises ValueError if one only describes its value."""
    if isinstance(data, list):
        return [restored(item) for item in data]
    if not isinstance(data, dict):
        return data
    match data:
        case {"$foureyes": "bytes", "base64": str(text)}:
            return base64.b64decode(text)
        case {"$foureyes": "number", "text": str(text)}:
            return float(text)
    if data.get(MARKER) in ("truncated", "object") or any(f'"{MARKER}":' in key for key in data):
        raise ValueError("the record does not hold the whole value")
    return {key: restored(item) for key, item in data.items()}


def is_plain(value: Any) -> bool:
    """Whether a value comes back from JSON with the types that it has now."""
    kind = type(value)
    if kind is dict:
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    if kind is list:
        return all(map(is_plain, value))
    return kind in _SCALARS or kind is float


def typed(data: Any, annotation: Any) -> Any:
    """Build a value of the annotated type from JSON data, or raise."""
    return msgspec.convert(data, annotation, dec_hook=_build, str_keys=True)


def _build(kind: type, data: Any) -> Any:
    validate = getattr(kind, "model_validate", None)
    if validate is not None:
        return validate(data)
    if issubclass(kind, PurePath):
        return kind(data)
    return data


def _copy(value: Any, otherwise: Callable[[Any, str], Any], parents: list[int]) -> Any:
    """A copy as JSON data. `otherwise` is given each part that JSON cannot hold, and why."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is float:
        return value if math.isfinite(value) else otherwise(value, repr(value))
    if kind is Decimal:
        return value if value.is_finite() else otherwise(value, str(value))
    if len(parents) >= MAX_DEPTH or id(value) in parents:
        return otherwise(value, "a cycle or too many levels")
    simple = value if kind is dict or kind is list else _simplified(value)
    if simple is NotImplemented:
        return otherwise(value, f"a {kind.__name__}")
    if not isinstance(simple, dict | list):
        return _copy(simple, otherwise, parents)
    parents.append(id(value))
    try:
        if isinstance(simple, list):
            return [_copy(item, otherwise, parents) for item in simple]
        copy = {
            key if type(key) is str else _key(key, otherwise): _copy(item, otherwise, parents)
            for key, item in simple.items()
        }
        return copy if len(copy) == len(simple) else otherwise(value, "keys that read the same")
    finally:
        parents.pop()


def _key(key: Any, otherwise: Callable[[Any, str], Any]) -> str:
    data = _copy(key, otherwise, [])
    return data if isinstance(data, str) else wire.canonical(data)


def _simplified(value: Any) -> Any:
    """The same value, one step closer to JSON, or NotImplemented."""
    # Reading an iterator would use it up, and a secret would show as asterisks.
    if isinstance(value, bytes | bytearray | Iterator | type) or hasattr(value, "get_secret_value"):
        return NotImplemented
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        # A set's own order changes from process to process, and so would the retry key.
        return sorted(value, key=lambda item: wire.canonical(recorded(item)))
    if isinstance(value, PurePath):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "__pydantic_serializer__"):
        return value.model_dump(by_alias=True)
    try:
        return msgspec.to_builtins(value, builtin_types=(Decimal,), enc_hook=_through_pydantic)
    except (TypeError, ValueError):
        return NotImplemented


def _through_pydantic(value: Any) -> Any:
    if "pydantic_core" not in sys.modules:
        raise TypeError(type(value))
    return sys.modules["pydantic_core"].to_jsonable_python(value)


def _marked(value: Any, why: str) -> dict[str, Any]:
    if isinstance(value, bytes | bytearray):
        return {MARKER: "bytes", "base64": base64.b64encode(value).decode()}
    if isinstance(value, float | Decimal):
        return {MARKER: "number", "text": str(value)}
    try:
        text = repr(value)[:PREVIEW_CHARS]
    except Exception:
        text = why
    return {MARKER: "object", "type": type(value).__qualname__, "repr": text}
