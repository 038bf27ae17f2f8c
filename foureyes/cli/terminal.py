"""What the commands share: their options, the database, files, and printing."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from foureyes.errors import Invalid, NotFound
from foureyes.visible_text import is_hidden, visible

if TYPE_CHECKING:
    from foureyes.service.service import Reader, Service, Transaction
    from foureyes.service.terms import Caller
    from foureyes.settings import Settings

MAX_TEXT_FILE_BYTES = 16 << 20

Result = TypeVar("Result")
Tenant = Annotated[str, typer.Option(envvar="FOUREYES_TENANT", help="The tenant to work on.")]
Port = Annotated[
    int, typer.Option(envvar="FOUREYES_PORT", min=1, max=65535, help="The server's port.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


@contextmanager
def connected(tenant: str) -> Iterator[tuple["Service", "Caller"]]:
    """The service, and the person at this terminal as its caller."""
    from foureyes.service.service import Service, operator
    from foureyes.settings import Settings

    caller, settings = operator(tenant), Settings.load()
    if url := os.environ.get("FOUREYES_URL"):
        _require_installation(settings, url)
    with closing(Service(settings)) as service:
        if url:
            tell(f"Working on {service.database.name}.")
        yield service, caller


def _require_installation(settings: "Settings", url: str) -> None:
    """Someone who names a server expects to reach its database, and no new or stray one."""
    from foureyes.service.installation.identity import is_served_at
    from foureyes.service.storage import sqlite_file

    if (file := sqlite_file(settings)) is None:
        return
    if not file.exists():
        cause = f"there is none at {file}"
    elif settings.database_url or is_served_at(url, file, settings.public_url):
        return
    else:
        cause = f"{file} is not known to be that server's"
    raise Invalid(
        "no_installation",
        "Nothing was done. FOUREYES_URL is set, but this command works on the database, and "
        f"{cause}. Run it on the server, set FOUREYES_DATABASE_URL to the server's database, or "
        "use the HTTP API. To work on an installation here, unset FOUREYES_URL.",
    )


def write(tenant: str, command: Callable[["Transaction"], Result]) -> Result:
    with connected(tenant) as (service, caller):
        return service.write(caller, command)


@contextmanager
def reading(tenant: str) -> Iterator["Reader"]:
    with connected(tenant) as (service, caller), service.read(caller) as reader:
        warn_if_empty(reader)
        yield reader


def warn_if_empty(reader: "Reader") -> None:
    """Warns of a tenant with no events, since its name may be misspelt."""
    from foureyes.service.access.tenants import require_events

    try:
        require_events(reader)
    except NotFound as empty:
        tell(f"warning: {empty.detail}")


def read_text(path: Path) -> str:
    """A small file that a person saved. A byte-order mark and CRLF make no difference."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_FILE_BYTES + 1)
    except UnicodeError:
        raise Invalid("bad_file", f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_TEXT_FILE_BYTES:
        raise Invalid("bad_file", f"{path} is over 16 MiB. Check that it is the right file.")
    return text


def say(text: str) -> None:
    """Print a result. No control character in it reaches the terminal."""
    print(visible(text, keep="\n\t"))


def tell(text: str) -> None:
    """Print a remark for the person, apart from the result that a script may be reading."""
    print(visible(text, keep="\n\t"), file=sys.stderr)


def say_json(value: Any) -> None:
    from foureyes.service.terms import codec

    say_json_text(codec.dumps(value).decode())


def say_json_text(line: str) -> None:
    """Print a line of JSON, with the characters that a terminal would hide or obey escaped."""

    def escape(match: re.Match[str]) -> str:
        return json.dumps(match[0])[1:-1] if is_hidden(match[0]) else match[0]

    text = re.sub(r"[^\x00-\x7e]", escape, line)
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode() + b"\n")


def say_either(found: object, lines: Iterable[str], as_json: bool) -> None:
    if as_json:
        say_json(found)
    else:
        say("\n".join(lines))


def say_list(found: object, rows: Iterable[Sequence[str]], as_json: bool, if_empty: str) -> None:
    if as_json:
        say_json(found)
    elif lines := list(table(rows)):
        say("\n".join(lines))
    else:
        tell(if_empty)


def table(rows: Iterable[Sequence[str]], numbers: Container[int] = ()) -> Iterator[str]:
    """One line a row. No cell is cut or wrapped, however narrow the terminal."""
    from rich.cells import cell_len

    cells = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(
            gap + cell if index in numbers else cell + gap
            for index, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        ).rstrip()


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total): a bar on a terminal, else a line every few seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    last = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > 2:
            last = time.monotonic()
            tell(f"{label}: {done / max(total, 1):.0%}")

    yield report
