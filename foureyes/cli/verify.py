"""`foureyes verify`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foureyes.cli.terminal import AsJson, Tenant, connected, progress, read_text, say_either
from foureyes.errors import Invalid
from foureyes.visible_text import visible

if TYPE_CHECKING:
    from foureyes.verifier.kept import VerifierKey
    from foureyes.verifier.report import Report

app = typer.Typer()


@app.command()
def verify(
    bundle: Annotated[
        Path | None,
        typer.Argument(metavar="[BUNDLE]", help="From `foureyes export`. The database if absent."),
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(
            help="From `foureyes key`, or a file of keys. No bundle passes without one. "
            "May be given again."
        ),
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="A checkpoint that you kept, which the log must extend.")
    ] = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Check signatures, the tree, payloads and the approval process. Exits 0 only if all holds."""
    keys = [each for given in key or () for each in _keys(given)]
    kept = read_checkpoint(checkpoint) if checkpoint else None
    with progress("Verifying") as advance:
        if bundle is not None:
            from foureyes.verifier.bundle import verify_bundle

            with bundle.open("rb") as file:
                report = verify_bundle(file, keys, kept, advance)
        else:
            from foureyes.service.access.tenants import require_events
            from foureyes.service.audit.verification import verify_database

            with connected(tenant) as (service, caller):
                report = verify_database(service, caller, keys, kept, advance)
                if report["ok"]:
                    with service.read(caller) as reader:
                        require_events(reader)
    say_either(report, _lines(report), as_json)
    if not report["ok"]:
        raise typer.Exit(1)


def read_checkpoint(path: Path) -> str:
    from foureyes.verifier.kept import kept_checkpoint

    return kept_checkpoint(read_text(path), str(path))


def _keys(given: str) -> list["VerifierKey"]:
    from foureyes.verifier.kept import BadNote, VerifierKey

    is_file = os.path.exists(given)
    lines = read_text(Path(given)).split() if is_file else [given.strip()]
    try:
        return [VerifierKey.parse(line) for line in lines or [""]]
    except BadNote as error:
        cause = f"{given}: {error}" if is_file else f"there is no such file, and {error}"
        raise Invalid(
            "bad_key", f"--key: {cause}. Give what `foureyes key` printed, or a file that holds it."
        ) from None


def _lines(report: "Report") -> Iterator[str]:
    yield visible(report["summary"])
    for problem in report["problems"]:
        where = "" if problem["seq"] is None else f"event {problem['seq']}: "
        yield visible(f"  {where}{problem['message']}")
    for title, lines in (("Proved", report["proved"]), ("Not proved", report["not_proved"])):
        if lines:
            yield f"\n{title}:"
        yield from (visible(f"  - {line}") for line in lines)
