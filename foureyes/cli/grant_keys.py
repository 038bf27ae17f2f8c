"""`foureyes grant-keys`."""

from typing import Annotated

import typer

from foureyes.cli.terminal import Tenant, connected, say_json

app = typer.Typer()


@app.command()
def grant_keys(
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Sign with a new key. The old one holds for an hour.")
    ] = False,
    retire: Annotated[
        bool, typer.Option("--retire", help="Sign with a new key, and withdraw the old ones now.")
    ] = False,
    tenant: Tenant = "default",
) -> None:
    """Print the JWKS that verifies signed grants."""
    from foureyes.service.grants import keys

    with connected(tenant) as (service, caller):
        if rotate or retire:
            wanted = keys.Rotation(retire=retire)
            service.write(caller, lambda t: keys.rotate(t, service.token_secret, wanted))
        with service.read(caller) as reader:
            say_json(keys.key_set(reader, service.token_secret))
