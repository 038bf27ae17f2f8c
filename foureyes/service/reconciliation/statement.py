"""Finding the table in a statement: its header, its rows, and what is only a total or a remark."""

import csv
import re
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from authz.ids import folded
from foureyes.errors import Invalid, suggestion
from foureyes.service.reconciliation.money import read_amount
from foureyes.service.reconciliation.request import Pair, Reconciliation
from foureyes.service.reconciliation.workbook import Cell, Row, Workbook

MAX_TITLE_ROWS = 100
MAX_LINE_CHARACTERS = 1 << 20
DELIMITERS = ",;\t|"

_TOTAL = re.compile(
    r"(?:(?:grand |sub-? ?|page )?totals?|sum|summe|gesamt(?:summe)?|end of \w+)(?:[\s:：(].*)?"
    r"|(?:本[页日月期])?(?:[合总總小累共]\s*[计計]|汇总|总交易|总笔数|总金额).*",
    re.IGNORECASE,
)
_REMARK = re.compile(r"[#*=`—-]{2}|.*(?:[:：]|\w \S+ \w|[\u4e00-\u9fff]{2})")
_UNIT = re.compile(r"[(（\[][^0-9]*[)）\]]|[-$¥￥€£%元]+|[A-Z]{3}")
_EDGES = " \t\r\n\xa0\u3000\ufeff\u200b\u200e\u200f"

Skip = Literal["total", "remark", "header", "filter"]
_Tables = dict[str, Callable[[], Iterator[Row]]]


class Entry(NamedTuple):
    line: int
    values: list[Cell]
    """Of the columns to match, then of those to compare."""
    cells: list[Cell]
    skip: Skip | None


class _OpenQuote(Invalid):
    """Above the header, it may only mean that the file has another delimiter."""


def read_statement(
    path: Path, wanted: Reconciliation, scratch: sqlite3.Connection
) -> Iterator[Entry]:
    """Every row below the header that is not empty."""
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise bad_file("The file is an old .xls, or has a password. Save it as xlsx or CSV.")
    if not start.startswith(b"PK\x03\x04"):
        tables: _Tables = {each: partial(_csv_rows, path, wanted, each) for each in DELIMITERS}
        yield from _entries(tables, wanted, are_sheets=False)
        return
    damage = (BadZipFile, ParseError, zlib.error, EOFError, RuntimeError, sqlite3.IntegrityError)
    try:
        with ZipFile(path) as archive:
            book = Workbook(archive, scratch)
            tables = {name: partial(book.rows, name) for name in _sheets(book, wanted.sheet)}
            yield from _entries(tables, wanted, are_sheets=True)
    except (*damage, LookupError, ValueError, ArithmeticError):
        raise bad_file("The file is no sound xlsx workbook. Save it as xlsx or CSV.") from None


def bad_file(message: str) -> Invalid:
    return Invalid("bad_file", message)


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{cell:f}"


def _sheets(book: Workbook, name: str | None) -> list[str]:
    if name and name not in book.sheets:
        raise bad_file(f"There is no sheet {name!r}. The sheets are: {', '.join(book.sheets)}.")
    return [name] if name else list(book.sheets)


def _csv_rows(path: Path, wanted: Reconciliation, delimiter: str) -> Iterator[Row]:
    line, texts = 1, list[str]()
    try:
        with path.open(encoding=wanted.encoding, newline="") as file:
            read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
            rows = read(_lines(file.readline, texts))
            for cells in rows:
                if len(texts) > 1:
                    # A stray quote, in any column, would swallow the rows below it.
                    next(read(texts, strict=True))
                texts.clear()
                yield line, list(cells)
                line = rows.line_num + 1
    except UnicodeError:
        raise bad_file(
            f"The file is not {wanted.encoding} text. Name its encoding with --encoding: "
            "gbk for most Chinese statements, utf-16 for Excel's Unicode text."
        ) from None
    except csv.Error:
        message = f"Line {line} opens a quote that is never closed. Correct it."
        raise _OpenQuote("bad_file", message) from None


def _lines(read_line: Callable[[int], str], seen: list[str]) -> Iterator[str]:
    while text := read_line(MAX_LINE_CHARACTERS):
        if len(text) == MAX_LINE_CHARACTERS:
            raise bad_file("A line is over 1 MiB long. Check that this is the right file.")
        seen.append(text.removeprefix("\ufeff"))
        yield seen[-1]


def _bare(cell: Cell) -> Cell:
    """Without what exports add so that a spreadsheet keeps a long id: a tab, `, ' or ="…"."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip(_EDGES)
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1].strip(_EDGES)
    return text[1:].strip(_EDGES) if text.startswith(("`", "'")) else text


def _names(cells: list[Cell]) -> list[str]:
    return [_name(text_of(_bare(cell))) for cell in cells]


def _name(text: str) -> str:
    """`Refund ID` is `refund_id`."""
    return re.sub(r"[\s_-]+", "", folded(text))


def _header(
    tables: _Tables, columns: list[str], are_sheets: bool
) -> tuple[list[Cell], Iterator[Row]]:
    """The first row that has every column, under whichever delimiter or in whichever sheet."""
    found, nearest = {}, (0, 0, list[Cell]())
    open_quote = None
    for table, read in tables.items():
        try:
            for _, cells in islice(rows := read(), MAX_TITLE_ROWS):
                names = _names(cells)
                present = sum(_name(column) in names for column in columns)
                if present == len(columns):
                    found[table] = cells, rows
                    break
                nearest = max(nearest, (present, sum(map(bool, names)), cells), key=lambda x: x[:2])
        except _OpenQuote as error:
            open_quote = error
        if found and not are_sheets:
            break
    if len(found) > 1:
        raise bad_file(f"Several sheets have these columns: {', '.join(found)}. Choose --sheet.")
    if found:
        return found.popitem()[1]
    if open_quote and not nearest[0]:
        raise open_quote
    if not nearest[1]:
        raise bad_file("The file is empty. Check that it is the right one.")
    titles = [text_of(_bare(cell))[:40] for cell in nearest[2][:40]]
    absent = next(column for column in columns if _name(column) not in _names(nearest[2]))
    raise bad_file(
        f"No header has the column {absent!r}.{suggestion(absent, titles)} "
        f"The likeliest header has: {', '.join(filter(None, titles))}. "
        "Correct the column's name, or the file's --encoding."
    )


def _entries(tables: _Tables, wanted: Reconciliation, *, are_sheets: bool) -> Iterator[Entry]:
    filters = [Pair.of(each) for each in wanted.only]
    columns = [pair.column for pair in (*wanted.pairs, *filters)]
    header, rows = _header(tables, columns, are_sheets)
    names, titles = _names(header), list(map(_bare, header))
    for column in columns:
        if names.count(_name(column)) > 1:
            raise bad_file(f"Two columns are called {column!r}. Rename one.")
    places = [names.index(_name(pair.column)) for pair in wanted.pairs]
    allowed: dict[int, set[str]] = {}
    for column, value in filters:
        allowed.setdefault(names.index(_name(column)), set()).add(folded(value))
    key_places, below_heading = places[: len(wanted.match)], False
    for line, raw in rows:
        cells = list(map(_bare, raw))
        if not (filled := [cell for cell in cells if cell != ""]):
            continue
        cells += [""] * (len(names) - len(cells))
        keys = [cells[place] for place in key_places]
        is_figures = below_heading and all(map(read_amount, filled))
        skip = "total" if is_figures else _not_an_entry(filled, keys, len(names) > 1)
        # WeChat Pay's totals have a header of their own, with the figures in the next row.
        below_heading = skip == "total" and _is_heading(filled)
        if cells[: len(titles)] == titles:
            skip = "header"
        if not (skip or are_sheets):
            _require_aligned(line, cells, len(names), places)
        if not skip and any(folded(text_of(cells[at])) not in allowed[at] for at in allowed):
            skip = "filter"
        yield Entry(line, [cells[place] for place in places], cells, skip)


def _not_an_entry(filled: list[Cell], keys: list[Cell], has_columns: bool) -> Skip | None:
    """A row with an id of its own is never a total, whatever its other cells say."""
    first = filled[0]
    if isinstance(first, Decimal):
        return None
    is_label = all(key in ("", first) for key in keys)
    if _TOTAL.fullmatch(first) and (is_label or _is_heading(filled)):
        return "total"
    has_no_id = not any(keys) or not first[0].isalnum()
    if has_no_id and all(isinstance(cell, str) and _UNIT.fullmatch(cell) for cell in filled):
        return "remark"
    if len(filled) == 1 and has_columns and _REMARK.match(first) and not _is_whole_row(first):
        return "remark"
    return None


def _is_whole_row(text: str) -> bool:
    """Whether a lone cell is a row that was written with another delimiter."""
    return any(text.count(each) > 1 for each in ";\t|")


def _is_heading(filled: list[Cell]) -> bool:
    return len(filled) > 2 and not any(re.search("[0-9]", text_of(cell)) for cell in filled)


def _require_aligned(line: int, cells: list[Cell], width: int, places: list[int]) -> None:
    if any(cells[width:]):
        raise bad_file(
            f"Line {line} has more cells than the header. Put quotes around a value that holds "
            "the delimiter, such as an amount with a comma."
        )
    if any("\n" in text_of(cells[place]) for place in places):
        raise bad_file(f"Line {line} opens a quote that is never closed. Correct it.")
