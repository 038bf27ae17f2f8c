"""The `foureyes` command."""

import errno
import gc
import io
import sys
from typing import Annotated

import typer

from foureyes.cli import (
    audit,
    checkpoints,
    demo,
    erase,
    findings,
    grant_keys,
    holds,
    importing,
    policy,
    reconcile,
    relay,
    report,
    serve,
    tokens,
    trace,
    verify,
)
from foureyes.cli.single_options import refuse_repeated_options
from foureyes.cli.terminal import say, tell
from foureyes.errors import Refusal

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for part in (demo, serve, tokens, grant_keys):
    app.add_typer(part.app)
app.add_typer(policy.app, name="policy")
app.add_typer(holds.app, name="hold")
app.add_typer(findings.app, name="findings")
for part in (importing, trace, audit, report, checkpoints, verify, erase, relay):
    app.add_typer(part.app)
app.add_typer(reconcile.app)
refuse_repeated_options(app)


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
    """Audit and approval for the tool calls of AI agents. Start with `foureyes demo`.

    Commands work on the database directly, with or without a server. It is the SQLite file in
    FOUREYES_HOME (by default, your user's data folder), unless FOUREYES_DATABASE_URL names another.
    """


def main() -> None:
    # Most of a command's time goes to imports, whose objects live until it exits.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="foureyes")
    except Refusal as refusal:
        tell(f"error: {refusal.detail}")
        sys.exit(1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        full = error.errno == errno.ENOSPC
        remedy = "Free some space." if full else "Check the path and its permissions."
        tell(f"error: {where}{error.strerror or error}. {remedy}")
        sys.exit(1)
    finally:
        gc.freeze()
