"""Commands for demo."""

import typer

app = typer.Typer()
