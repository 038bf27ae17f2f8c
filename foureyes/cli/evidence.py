"""Commands for evidence."""

import typer

from foureyes.cli import verify

app = typer.Typer()
app.add_typer(verify.app)
