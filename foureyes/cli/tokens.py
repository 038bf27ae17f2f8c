"""`foureyes token` and `foureyes login`."""

from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from foureyes.cli.terminal import (
    AsJson,
    Port,
    Tenant,
    connected,
    reading,
    say,
    say_json,
    say_list,
    tell,
)
from foureyes.errors import Invalid, NotFound, suggestion

if TYPE_CHECKING:
    from foureyes.service.service import Service
    from foureyes.service.terms import Caller

app = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Create, list and revoke API tokens.")
app.add_typer(token, name="token")


@app.command()
def login(
    principal: Annotated[str, typer.Argument(metavar="PRINCIPAL", help="user:NAME.")],
    url: Annotated[
        str | None,
        typer.Option(help="Where the server is.  [default: FOUREYES_PUBLIC_URL, or this machine]"),
    ] = None,
    port: Port = 8000,
    expires: Annotated[str, typer.Option(help="How long the link lasts unused.")] = "15m",
    tenant: Tenant = "default",
) -> None:
    """Print a link that signs a person in to the dashboard, once."""
    from foureyes.service.access.sign_in import issue_link

    lifetime = _lifetime(expires)
    with connected(tenant) as (service, caller):
        base = url or service.settings.public_url or f"http://127.0.0.1:{port}"
        if not base.startswith(("http://", "https://")):
            raise Invalid("bad_url", f"{base} is no address. Start it with https:// or http://.")
        secret = service.token_secret
        say(service.write(caller, lambda t: issue_link(t, secret, principal, base, lifetime)))
        tell(f"The link works once, within {expires}, while `foureyes serve` runs.")
        _warn_if_roleless(service, caller, principal)


@token.command()
def create(
    principal: Annotated[str, typer.Argument(metavar="PRINCIPAL", help="agent:NAME or user:NAME.")],
    expires: Annotated[str, typer.Option(help="How long it lasts, such as 12h or 90d.")] = "90d",
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Print a new token. It is shown once: the ledger keeps only its id."""
    from foureyes.service.access.tokens import issue_token

    lifetime = _lifetime(expires)
    with connected(tenant) as (service, caller):
        secret = service.token_secret
        new = service.write(caller, lambda t: issue_token(t, secret, principal, lifetime))
        if as_json:
            holder = service.authenticate(new)
            say_json({"token": new, "id": holder.token_id, "expires_at": holder.expires_at})
        else:
            say(new)
        _warn_if_roleless(service, caller, principal)


@token.command()
def tie(
    principal: Annotated[str, typer.Argument(metavar="PRINCIPAL", help="user:NAME.")],
    account: Annotated[
        str, typer.Argument(metavar="ACCOUNT", help="slack:MEMBER_ID or feishu:OPEN_ID.")
    ],
    groups: Annotated[
        list[str] | None, typer.Option("--group", help="A group of theirs that the policy lists.")
    ] = None,
    expires: Annotated[str, typer.Option(help="How long it lasts.")] = "90d",
    tenant: Tenant = "default",
) -> None:
    """Let a person decide from a chat account. Their presses are then their votes."""
    from foureyes.service.access.chat_accounts import tie_account

    lifetime, named = _lifetime(expires), tuple(sorted(set(groups or ())))
    with connected(tenant) as (service, caller):
        service.write(caller, lambda t: tie_account(t, account, principal, lifetime, named))
        say(f"{account} votes as {principal} for {expires}.")
        _warn_if_roleless(service, caller, principal, named)


@token.command("list")
def list_(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """List tokens and dashboard sessions, oldest first."""
    from foureyes.service.access.tokens import list_tokens

    with reading(tenant) as reader:
        tokens = list_tokens(reader)
    rows = (
        [
            *(each["id"], each["kind"], each["status"]),
            *(f"until {each['expires_at']:%Y-%m-%d %H:%M} UTC", each["principal"]),
            each["account"] or "",
        ]
        for each in tokens
    )
    say_list(tokens, rows, as_json, "There are no tokens. Make one with `foureyes token create`.")


@token.command()
def revoke(
    which: Annotated[
        str,
        typer.Argument(
            metavar="TOKEN",
            help="A token, its id, a chat account, or a principal for all of theirs.",
        ),
    ],
    tenant: Tenant = "default",
) -> None:
    """Revoke a token. Every server refuses it from then on."""
    from foureyes.service.access.tokens import list_tokens, revoke_token

    with connected(tenant) as (service, caller):
        if which.startswith("eyJ"):
            holder = service.authenticate(which)
            caller, which = caller._replace(tenant=holder.tenant), holder.token_id or ""
        with service.read(caller) as reader:
            known = list_tokens(reader)
        found = [
            each for each in known if which in (each["id"], each["principal"], each["account"])
        ]
        if not found:
            hint = suggestion(which, {each["principal"] for each in known})
            raise NotFound("not_found", f"There is no such token.{hint} See `foureyes token list`.")
        active = [each for each in found if each["status"] == "active"]
        for each in active:
            service.write(caller, partial(revoke_token, token_id=each["id"]))
            say(f"Revoked {each['id']} of {each['principal']}.")
    if not active:
        say(f"Nothing to revoke: {which} is revoked or expired already.")


def _lifetime(expires: str) -> timedelta:
    from foureyes.service.terms import parse_duration

    try:
        return parse_duration(expires)
    except ValueError as error:
        raise Invalid("bad_duration", f"--expires: {error}") from None


def _warn_if_roleless(
    service: "Service", caller: "Caller", principal: str, groups: tuple[str, ...] = ()
) -> None:
    with service.read(caller) as reader:
        policy = reader.policy
    if not policy.permissions.roles(principal, groups):
        hint = suggestion(principal, policy.file.members)
        tell(f"{principal} has no role yet.{hint} List it under `members` in the policy.")
