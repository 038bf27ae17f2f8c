"""Commands for importing."""

import typer

app = typer.Typer()
