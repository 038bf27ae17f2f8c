"""The `foureyes` command."""

import io
import sys
from typing import Annotated

import typer

from authz.errors import Refusal
from foureyes.cli import (
    demo,
    evidence,
    holds,
    importing,
    login,
    policy,
    relay,
    serve,
    tokens,
    trace,
)
from foureyes.cli.terminal import say, tell

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for part in (demo, serve, login, trace, importing, evidence, relay):
    app.add_typer(part.app)
app.add_typer(policy.app, name="policy")
app.add_typer(tokens.app, name="token")
app.add_typer(holds.app, name="hold")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"foureyes {version('foureyes')}")
        raise typer.Exit


@app.callback()
def foureyes(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Audit and approval for the tool calls of AI agents. Start with `foureyes demo`."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="foureyes")
    except Refusal as refusal:
        tell(f"error: {refusal.detail}")
        sys.exit(1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        tell(f"error: {where}{error.strerror or error}. Check the path and its permissions.")
        sys.exit(1)
