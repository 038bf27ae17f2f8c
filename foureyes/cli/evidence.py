"""The commands of auditors and privacy officers."""

import typer

from foureyes.cli import audit, checkpoints, erase, verify

app = typer.Typer()
for part in (audit, checkpoints, verify, erase):
    app.add_typer(part.app)
