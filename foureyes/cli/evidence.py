"""Commands for evidence."""

import typer

app = typer.Typer()
