"""`foureyes login`."""

from typing import Annotated

import typer

from authz.errors import Invalid
from foureyes.cli.terminal import Tenant, connected, say, tell

app = typer.Typer()


@app.command()
def login(
    principal: Annotated[str, typer.Argument(help="user:NAME.")],
    url: Annotated[
        str | None,
        typer.Option(help="Where the server is.  [default: FOUREYES_PUBLIC_URL, or this machine]"),
    ] = None,
    port: Annotated[int, typer.Option(envvar="FOUREYES_PORT", min=1, max=65535)] = 8000,
    expires: Annotated[str, typer.Option(help="How long the link lasts unused.")] = "15m",
    tenant: Tenant = "default",
) -> None:
    """Print a link that signs a person in to the dashboard, once."""
    from authz.policy_file import parse_duration
    from foureyes.service.sign_in import issue_link

    try:
        lifetime = parse_duration(expires)
    except ValueError as error:
        raise Invalid("bad_duration", f"--expires: {error}") from None
    with connected(tenant) as (service, caller):
        base = url or service.settings.public_url or f"http://127.0.0.1:{port}"
        if not base.startswith(("http://", "https://")):
            raise Invalid("bad_url", f"{base} is no address. Start it with https:// or http://.")
        secret = service.token_secret
        say(service.write(caller, lambda t: issue_link(t, secret, principal, base, lifetime)))
        tell(f"The link works once, within {expires}, while `foureyes serve` runs.")
        with service.read(caller) as reader:
            if not reader.policy.permissions.roles(principal):
                tell(f"{principal} has no role yet. List it under `members` in the policy.")
