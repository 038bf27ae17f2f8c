"""What the commands share: their options, the database, files, and printing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from authz.errors import Invalid
from foureyes.visible_text import visible

if TYPE_CHECKING:
    from authz.tokens import Caller
    from foureyes.service.service import Service

MAX_TEXT_FILE_BYTES = 16 << 20

Tenant = Annotated[str, typer.Option(envvar="FOUREYES_TENANT", help="The tenant to work on.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


@contextmanager
def connected(tenant: str) -> Iterator[tuple["Service", "Caller"]]:
    """The service, and the person at this terminal as its caller."""
    from foureyes.service.service import Service, operator
    from foureyes.settings import Settings

    caller = operator(tenant)
    service = Service(Settings.load())
    try:
        yield service, caller
    finally:
        service.close()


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
    import json
    import re

    from foureyes.visible_text import is_hidden
    from ledger import codec

    def escape(match: re.Match[str]) -> str:
        return json.dumps(match[0])[1:-1] if is_hidden(match[0]) else match[0]

    text = re.sub(r"[^\x00-\x7e]", escape, codec.dumps(value).decode())
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode() + b"\n")


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total): a bar on a terminal, else a line every few seconds."""
    import time

    from rich.console import Console
    from rich.progress import Progress

    if sys.stderr.isatty():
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
