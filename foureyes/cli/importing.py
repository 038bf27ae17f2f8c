"""`foureyes import`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from foureyes.cli.terminal import AsJson, Tenant, connected, progress, say, say_json, tell
from foureyes.verifier.report import counted

app = typer.Typer()


@app.command("import")
def import_(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="OpenAI chat form: JSON Lines or a JSON array.")
    ],
    agent: Annotated[
        str | None, typer.Option(help="Whose they are. Needed unless the policy names just one.")
    ] = None,
    error_prefix: Annotated[
        str, typer.Option(help="A tool's result that starts with this is a failure.")
    ] = "Error",
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Record past conversations, to trace and to simulate on. Safe to run again."""
    from foureyes.service.audit.imports.importing import import_conversations
    from foureyes.service.audit.imports.recordings import Piece, pieces

    with file.open("rb") as opened, connected(tenant) as (service, caller):
        size_bytes = os.fstat(opened.fileno()).st_size
        with progress("Importing") as report:

            def followed() -> Iterator[Piece]:
                for piece in pieces(opened):
                    yield piece
                    if size_bytes and opened.seekable():
                        report(opened.tell(), size_bytes)

            done = import_conversations(service, caller, followed(), agent, error_prefix)

    for error in done["errors"]:
        tell(f"error: {file}, line {error['line']}: {error['message']}")
    if as_json:
        say_json(done)
    else:
        say(
            f"Read {done['conversations']:,} conversations of {done['agent']}, with "
            f"{done['tool_calls']:,} tool calls. Recorded {done['recorded']:,} notes; "
            f"{done['duplicates']:,} were there already."
        )
    if done["revised"]:
        tell(
            f"{counted(done['revised'], 'note')} had other facts, results, users or times in an "
            "earlier import. Both forms are now recorded."
        )
    if done["recorded"] and done["tool_calls"] and not done["with_business_id"]:
        tell(
            "warning: no call has a business id, as the policy in force takes none from them. "
            "`trace` will find these only by request id. `erase` and legal holds will find them by "
            "business id once the policy gives their tools a `business_id`."
        )
    if done["bad"]:
        tell(
            f"error: {counted(done['bad'], 'part')} of {file} could not be read. Correct that, and "
            "import it again: nothing is recorded twice."
        )
    elif not done["conversations"]:
        tell(f"error: {file} holds no conversation. Check that it is the right file.")
    if done["bad"] or not done["conversations"]:
        raise typer.Exit(1)
