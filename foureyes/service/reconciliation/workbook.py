"""The rows of an xlsx file, in flat memory.

The libraries for this format hold all of a workbook's texts in memory, and read numbers as floats.
"""

import posixpath
import re
import sqlite3
from collections.abc import Iterator
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element, XMLPullParser
from zipfile import ZipFile

from foureyes.errors import TooLarge

MAX_UNPACKED_BYTES = 2 << 30
MAX_PACKING = 200
"""How many times its packed size a large part may be. A statement's is about ten."""
MAX_COLUMNS = 16_384
MAX_ELEMENT_BYTES = 2 << 20
"""Of one row or one text, which is held in memory whole."""
MAX_DEPTH = 64
EXCEL_DIGITS = 15

Cell = str | Decimal
Row = tuple[int, list[Cell]]
"""Its line in the file, and its cells."""

_AS_EXCEL_SHOWS = Context(prec=EXCEL_DIGITS, Emin=-400, Emax=400)
_TOO_MUCH = "The workbook unpacks to too much. Save it as CSV."
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")


class Workbook:
    def __init__(self, archive: ZipFile, scratch: sqlite3.Connection) -> None:
        parts = archive.infolist()
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES or any(
            part.file_size > (1 << 20) + MAX_PACKING * part.compress_size for part in parts
        ):
            raise TooLarge("too_large", _TOO_MUCH)
        self._archive, self._scratch = archive, scratch
        self._text = lru_cache(maxsize=1024)(self._shared_text)
        scratch.execute("CREATE TABLE texts (number INTEGER PRIMARY KEY, text TEXT)")
        paths = {}
        for link in self._elements("xl/_rels/workbook.xml.rels", "Relationship"):
            path = posixpath.join("/xl", link.attrib["Target"]).lstrip("/")
            paths[link.attrib["Id"]] = path
            if link.attrib["Type"].endswith("/sharedStrings"):
                texts = enumerate(map(_text_in, self._elements(path, "si")))
                scratch.executemany("INSERT INTO texts VALUES (?, ?)", texts)
        self.sheets = {
            sheet.attrib["name"]: paths[value]
            for sheet in self._elements("xl/workbook.xml", "sheet")
            for name, value in sheet.attrib.items()
            if name.endswith("}id")
        }

    def rows(self, sheet: str) -> Iterator[Row]:
        line = 0
        for row in self._elements(self.sheets[sheet], "row"):
            previous, line = line, int(row.get("r", line + 1))
            if not previous < line < 1 << 31:
                raise ValueError("the rows are out of order")
            cells: list[Cell] = []
            place = -1
            for cell in row:
                place = max(place + 1, _place(cell.get("r", "").rstrip("0123456789")))
                # A cell that is only styled may lie thousands of columns to the right.
                if (value := self._value(cell)) != "":
                    cells += [*[""] * (place - len(cells)), value]
            yield line, cells

    def _value(self, cell: Element) -> Cell:
        kind = cell.get("t", "n")
        if kind == "inlineStr":
            return "".join(map(_text_in, cell))
        text = cell.findtext(cell.tag[:-1] + "v") or ""
        if not text or kind not in ("s", "n", "b"):
            return text
        if kind == "n":
            if not (number := Decimal(text)).is_finite():
                return text
            # 0.1 + 0.2 is stored as 0.30000000000000004, and shown as 0.3.
            return _AS_EXCEL_SHOWS.normalize(number)
        return self._text(int(text)) if kind == "s" else str(text == "1").lower()

    def _shared_text(self, number: int) -> str:
        [(text,)] = self._scratch.execute("SELECT text FROM texts WHERE number = ?", (number,))
        return str(text)

    def _elements(self, path: str, name: str) -> Iterator[Element]:
        """Each is dropped from the tree once it has been read, and so is all between them."""
        parser: Any = XMLPullParser(("start", "end"))
        ending, parents, open_count, held_bytes = "}" + name, [], 0, 0
        with self._archive.open(path) as part:
            while chunk := part.read(16 << 10):
                parser.feed(chunk)
                held_bytes += len(chunk)
                for event, element in parser.read_events():
                    is_wanted = element.tag.endswith(ending)
                    if event == "start":
                        parents.append(element)
                        open_count += is_wanted
                        continue
                    parents.pop()
                    if is_wanted:
                        open_count -= 1
                        yield element
                    if parents and not open_count:
                        parents[-1].remove(element)
                        held_bytes = 0
                if held_bytes > MAX_ELEMENT_BYTES or len(parents) > MAX_DEPTH:
                    raise TooLarge("too_large", _TOO_MUCH)
        parser.close()


@lru_cache(maxsize=1024)
def _place(letters: str) -> int:
    """0 for the column A, and -1 for a cell that names no column."""
    number = 0
    for letter in letters[:4]:
        number = number * 26 + ord(letter) - ord("A") + 1
    if number > MAX_COLUMNS:
        raise ValueError("no such column")
    return number - 1


def _text_in(holder: Element) -> str:
    """Plain or in styled runs, and without the guide to its pronunciation."""
    runs = [part for each in holder for part in (each if each.tag.endswith("}r") else [each])]
    text = "".join(each.text or "" for each in runs if each.tag.endswith("}t"))
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text)
