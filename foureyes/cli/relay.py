"""Commands for relay."""

import typer

app = typer.Typer()
