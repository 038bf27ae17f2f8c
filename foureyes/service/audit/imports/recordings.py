"""Cutting a file of conversations into single ones, in memory that depends only on the largest."""

import io
import json
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

from foureyes.errors import Invalid
from ledger import codec

MAX_CHARACTERS = 64 << 20
CHUNK_CHARACTERS = 1 << 16

# A list whose first item is a message is one conversation, not a list of them.
_ARRAY = re.compile(rb'\[(?!\s*\{\s*"(role|content)")')
_INDENTED = re.compile(rb"[\[{][ \t]*[\r\n]")
_GAP = re.compile(r"[\s,]*")
_TOO_LONG = "a conversation is over 64 MiB. Split it."

_extent = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


class Piece(NamedTuple):
    line: int
    text: str

    def parse(self) -> Any:
        if self.text.startswith(("```", "#", "//")):
            raise Invalid("bad_file", "JSON has no comments or lines of ```. Remove this line.")
        try:
            return codec.loads_untrusted(self.text.encode())
        except UnicodeError:
            raise Invalid("bad_file", "not UTF-8 text. Save the file as UTF-8.") from None
        except codec.BadJSON as error:
            raise Invalid("bad_file", str(error).replace("at line 1, ", "at ")) from None


class Unreadable(Exception):
    """The file is broken so that the start of the next conversation cannot be found."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def pieces(file: io.BufferedReader) -> Generator[Piece, None, None]:
    """Each conversation of JSON Lines or of a JSON array, with the line on which it starts."""
    head = file.peek().removeprefix(BOM_UTF8).lstrip()
    # Bytes that are not UTF-8 are kept for now, so that `parse` can name their line.
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
    try:
        if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise Unreadable(1, "the file is UTF-16. Save it as UTF-8.")
        if (in_array := _ARRAY.match(head)) or _INDENTED.match(head):
            yield from _values(text, in_array=bool(in_array))
        else:
            yield from _lines(text)
    finally:
        text.detach()


def _lines(text: io.TextIOBase) -> Iterator[Piece]:
    begun = False
    for number, line in enumerate(iter(lambda: text.readline(MAX_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_CHARACTERS:
            raise Unreadable(number, _TOO_LONG)
        # Files that were joined keep the byte-order mark of each.
        if line := line.removeprefix("\ufeff").strip():
            # Stop here, or each line of the indented JSON would be reported as a mistake.
            if not begun and line in ("[", "{"):
                raise Unreadable(number, "the JSON starts here. Remove the text around it.")
            begun = begun or line.startswith(("[", "{"))
            yield Piece(number, line)


def _values(text: io.TextIOBase, *, in_array: bool) -> Iterator[Piece]:
    buffer, at, line, ended, opened = "", 0, 1, False, False
    while True:
        start = gap.end() if (gap := _GAP.match(buffer, at)) else at
        line, at = line + buffer.count("\n", at, start), start
        if in_array and buffer.startswith("]" if opened else "[", at):
            at, opened = at + 1, not opened
            continue
        if ended and at == len(buffer):
            if opened:
                raise Unreadable(line, "the file ends before its closing `]`. It may be cut off.")
            return
        try:
            _, end = _extent(buffer, at)
        except RecursionError:
            raise Unreadable(line, "the JSON is nested too deeply. Flatten it.") from None
        except json.JSONDecodeError as error:
            # A value that the buffer's end has cut short fails there, or where its last text began.
            cut_short = error.pos > len(buffer) - 16 or error.msg.startswith("Unterminated")
            if ended or not cut_short:
                where = line + buffer.count("\n", at, error.pos)
                raise Unreadable(where, f"not valid JSON: {error.msg}. Correct it.") from None
            if len(buffer) - at > MAX_CHARACTERS:
                raise Unreadable(line, _TOO_LONG) from None
            more = text.read(max(CHUNK_CHARACTERS, len(buffer) - at))
            buffer, at, ended = buffer[at:] + more, 0, not more
        else:
            yield Piece(line, buffer[at:end])
            line, at = line + buffer.count("\n", at, end), end
