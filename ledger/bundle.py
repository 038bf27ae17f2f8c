"""The bundle: a checkpoint and the events under it, as lines of JSON. See docs/ledger-format.md."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO, Annotated, Any, Literal, TypeVar

import msgspec

from ledger.merkle import Span, leaf_hash

MAX_LINE_BYTES = 64 << 20

Line = TypeVar("Line")
_encode = msgspec.json.Encoder().encode


class BadBundle(ValueError):
    """The file is not in the bundle's format."""


class Header(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal["foureyes-bundle"]
    version: Literal[1]
    checkpoint: str
    keys: list[str]
    selection: dict[str, Any] | None


class Entry(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """An event or, with `level`, the hash that stands for 2**level events that are left out."""

    hash: str
    envelope: str | None = None
    salt: str | None = None
    payload: str | None = None
    level: Annotated[int, msgspec.Meta(ge=0, le=62)] | None = None
    withheld: bool = False
    """The event has a payload, which holds a masked value and is left out."""


def header_line(checkpoint: str, keys: list[str], selection: dict[str, Any] | None) -> bytes:
    return _encode(Header("foureyes-bundle", 1, checkpoint, keys, selection)) + b"\n"


def event_line(envelope: str, salt: str | None, payload: str | None) -> bytes:
    return _encode(Entry(leaf_hash(envelope.encode()).hex(), envelope, salt, payload)) + b"\n"


def withheld_line(envelope: str) -> bytes:
    return _encode(Entry(leaf_hash(envelope.encode()).hex(), envelope, withheld=True)) + b"\n"


def subtree_line(span: Span, digest: bytes) -> bytes:
    return _encode(Entry(digest.hex(), level=(span[1] - span[0]).bit_length() - 1)) + b"\n"


def subtrees(start: int, end: int) -> Iterator[Span]:
    """The fewest whole subtrees that cover the events from `start` up to `end`."""
    while start < end:
        width = 1 << (end - start).bit_length() - 1
        width = min(width, start & -start or width)
        yield start, start + width
        start += width


def read(file: IO[bytes]) -> tuple[Header, Iterator[Entry]]:
    lines = _lines(file)
    number, first = next(lines, (1, b""))
    header = _decode(msgspec.json.Decoder(Header), number, first)
    decoder = msgspec.json.Decoder(Entry)
    return header, (_decode(decoder, number, line) for number, line in lines)


def _lines(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
        if len(line) == MAX_LINE_BYTES:
            raise BadBundle(f"line {number} is over 64 MiB long")
        if number == 1:
            line = line.removeprefix(BOM_UTF8)
        if line and not line.isspace():
            yield number, line


def _decode(decoder: "msgspec.json.Decoder[Line]", number: int, line: bytes) -> Line:
    try:
        return decoder.decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadBundle(f"line {number} is not a bundle's UTF-8 JSON ({error!s:.200})") from None
