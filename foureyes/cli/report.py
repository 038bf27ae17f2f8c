"""`foureyes report`."""

import os
import tempfile
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from foureyes.cli.terminal import Tenant, connected, progress, tell
from foureyes.cli.verify import read_checkpoint
from foureyes.errors import Conflict, Invalid

app = typer.Typer()


@app.command()
def report(
    out: Annotated[Path, typer.Option(help="A folder. It is made if need be.")],
    since: Annotated[
        str | None, typer.Option(help="A date or time.  [default: the log's start]")
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="Up to, and not including, this.  [default: now]")
    ] = None,
    language: Annotated[str, typer.Option(help="Of the page: en or zh.")] = "en",
    zone: Annotated[
        str, typer.Option(help="Of the dates given and the page's times, such as Asia/Shanghai.")
    ] = "UTC",
    checkpoint: Annotated[
        Path | None, typer.Option(help="One that you kept, to prove the bundle against.")
    ] = None,
    tenant: Tenant = "default",
) -> None:
    """Write a period's page, CSV and bundle."""
    from foureyes.service.inputs import validate
    from foureyes.service.report import ReportRequest, record_report
    from foureyes.verifier.kept import Checkpoint
    from foureyes.words.report import BUNDLE, FILES, PAGE, report_chunks

    tag = "zh-Hans" if language.lower().startswith("zh") else language
    given = {"since": since, "until": until, "language": tag, "zone": zone}
    kept_size = Checkpoint.parse(read_checkpoint(checkpoint)).size if checkpoint else None
    wanted = validate(ReportRequest, given | {"checkpoint_size": kept_size})
    if out.exists() and not out.is_dir():
        raise Invalid("bad_file", f"--out: {out} is a file. Name a folder.")
    for name in FILES:
        if os.path.lexists(out / name):
            raise Conflict(
                "file_exists", f"--out: {out} has a {name} already. Name another folder."
            )
    with connected(tenant) as (service, caller), progress("Reporting") as advance:
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        seq = record_report(service, caller, wanted)
        _write(out, report_chunks(service, caller, wanted, seq, advance))
    tell(f"Wrote {', '.join(FILES)} in {out}. Open {out / PAGE}, and check the bundle with:")
    tell(f"  foureyes verify {out / BUNDLE} --key KEY")


def _write(out: Path, chunks: Iterable[tuple[str, bytes]]) -> None:
    """No file appears until all are whole, and only their owner can read them."""
    with tempfile.TemporaryDirectory(dir=out, prefix=".foureyes-") as folder:
        for name, pieces in groupby(chunks, key=lambda each: each[0]):
            Path(folder, name).touch(mode=0o600)
            with Path(folder, name).open("wb") as file:
                file.writelines(piece for _, piece in pieces)
                file.flush()
                os.fsync(file.fileno())
        for path in list(Path(folder).iterdir()):
            path.replace(out / path.name)
