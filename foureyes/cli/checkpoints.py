"""`foureyes checkpoint` and `foureyes key`."""

import sys
from typing import Annotated

import typer

from foureyes.cli.terminal import AsJson, Tenant, connected, say, say_json, tell, warn_if_empty

app = typer.Typer()


@app.command()
def checkpoint(
    accept_restore: Annotated[
        str | None,
        typer.Option(metavar="REASON", help="Record that a restore lost events, and sign again."),
    ] = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Print a signed checkpoint of the log. Keep it where the server cannot reach it."""
    from foureyes.service.audit import checkpoints
    from foureyes.service.inputs import validate

    with connected(tenant) as (service, caller):
        if accept_restore is None:
            signed = checkpoints.make_checkpoint(service, caller)
        else:
            acceptance = validate(checkpoints.Acceptance, {"reason": accept_restore})
            signed = checkpoints.accept_restore(service, caller, acceptance)
            tell("The restore is on the record. Lift the hold when the tenant may run again.")
    if as_json:
        say_json(signed)
    else:
        # These exact bytes are signed, whatever the terminal's encoding and line ends.
        sys.stdout.buffer.write(signed["note"].encode())


@app.command()
def key(
    every: Annotated[bool, typer.Option("--all", help="Older keys too, newest first.")] = False,
    rotate: Annotated[bool, typer.Option("--rotate", help="Add a new key.")] = False,
    retire: Annotated[
        bool, typer.Option("--retire", help="Stop signing with all but the newest key.")
    ] = False,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Print the public key that verifies this tenant's checkpoints."""
    from foureyes.service.audit import signing_keys

    with connected(tenant) as (service, caller):
        with service.read(caller) as reader:
            warn_if_empty(reader)
        if rotate:
            signing_keys.rotate_key(service, caller)
        if retire:
            signing_keys.retire_keys(service, caller)
        if rotate or retire:
            tell(f"Copy {service.settings.home / 'keys'} to your backup and to any other server.")
        keys = signing_keys.list_keys(service, caller)[: None if every else 1]
    if as_json:
        say_json(keys)
    else:
        say("\n".join(each["key"] for each in keys))
