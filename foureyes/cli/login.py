"""Commands for login."""

import typer

app = typer.Typer()
