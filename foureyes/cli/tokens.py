"""`foureyes token`."""

from functools import partial
from typing import Annotated

import typer

from authz.errors import Invalid
from foureyes.cli.terminal import AsJson, Tenant, connected, say, say_json, tell

app = typer.Typer(no_args_is_help=True, help="Create, list and revoke API tokens.")


@app.command()
def create(
    principal: Annotated[str, typer.Argument(help="agent:NAME or user:NAME.")],
    expires: Annotated[str, typer.Option(help="How long it lasts, such as 12h or 90d.")] = "90d",
    tenant: Tenant = "default",
) -> None:
    """Print a new token. It is shown once: the ledger keeps only its id."""
    from authz.policy_file import parse_duration
    from foureyes.service.tokens import issue_token

    try:
        lifetime = parse_duration(expires)
    except ValueError as error:
        raise Invalid("bad_duration", f"--expires: {error}") from None
    with connected(tenant) as (service, caller):
        secret = service.token_secret
        say(service.write(caller, lambda t: issue_token(t, secret, principal, lifetime)))
        if not service.write(caller, lambda t: t.policy.permissions.roles(principal)):
            tell(f"{principal} has no role yet. List it under `members` in the policy.")


@app.command("list")
def list_(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """List tokens and dashboard sessions, oldest first."""
    from foureyes.service.tokens import list_tokens

    with connected(tenant) as (service, caller), service.read(caller) as reader:
        tokens = list_tokens(reader)
    if as_json:
        say_json(tokens)
        return
    if not tokens:
        tell("There are no tokens. Make one with `foureyes token create`.")
    for each in tokens:
        until = f"{each['expires_at']:%Y-%m-%d %H:%M} UTC"
        say(f"{each['id']}  {each['kind']:7}  {each['status']:7}  {until}  {each['principal']}")


@app.command()
def revoke(
    token: Annotated[
        str, typer.Argument(help="A token, its id, or a principal for all of theirs.")
    ],
    tenant: Tenant = "default",
) -> None:
    """Revoke a token. Every server refuses it from then on."""
    from foureyes.service.tokens import list_tokens, revoke_token

    with connected(tenant) as (service, caller):
        with service.read(caller) as reader:
            known = list_tokens(reader)
        wanted = service.authenticate(token).token_id if token.startswith("eyJ") else token
        found = [each for each in known if wanted in (each["id"], each["principal"])]
        if not found:
            raise Invalid("not_found", "There is no such token. See `foureyes token list`.")
        for each in found:
            service.write(caller, partial(revoke_token, token_id=each["id"]))
            say(f"Revoked {each['id']} of {each['principal']}.")
