"""`foureyes webhook` and `foureyes relay`."""

from typing import Annotated

import typer

from foureyes.cli.terminal import AsJson, Tenant, connected, reading, say, say_json, say_list, tell
from foureyes.errors import Invalid

app = typer.Typer()
webhook = typer.Typer(no_args_is_help=True, help="Subscribe URLs to events.")
relay = typer.Typer(no_args_is_help=True, help="Watch and steer what is delivered from the log.")
app.add_typer(webhook, name="webhook")
app.add_typer(relay, name="relay")

WebhookId = Annotated[str, typer.Argument(metavar="ID", help="As in `foureyes webhook list`.")]
Name = Annotated[
    str, typer.Argument(metavar="NAME", help="A follower, as in `foureyes relay status`.")
]


@webhook.command()
def create(
    url: Annotated[str, typer.Argument(metavar="URL", help="Where to POST.")],
    types: Annotated[
        list[str] | None,
        typer.Option("--type", help="An event type; * is a wildcard. Default: action.*"),
    ] = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Subscribe a URL, and print its signing secret. It is shown once."""
    from foureyes.service.delivery.webhooks import WebhookInput, create_webhook
    from foureyes.service.inputs import validate

    wanted = validate(WebhookInput, {"url": url, **({"types": types} if types else {})})
    with connected(tenant) as (service, caller):
        new = service.write(caller, lambda t: create_webhook(t, service.token_secret, wanted, []))
    if as_json:
        say_json(new)
    else:
        tell(f"Created {new['id']} for {new['origin']}. Its signing secret:")
        say(new["secret"])


@webhook.command("list")
def list_(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """List webhooks, oldest first."""
    from foureyes.service.delivery.webhooks import list_webhooks

    with reading(tenant) as reader:
        found = list_webhooks(reader)
    rows = ([each["id"], each["origin"], " ".join(each["types"])] for each in found)
    say_list(
        found, rows, as_json, "There are no webhooks. Make one with `foureyes webhook create`."
    )


@webhook.command()
def rotate(webhook_id: WebhookId, tenant: Tenant = "default") -> None:
    """Print a new signing secret. The old one signs too for 24 hours."""
    from foureyes.service.delivery.webhooks import rotate_webhook

    with connected(tenant) as (service, caller):
        secret = service.token_secret
        say(service.write(caller, lambda t: rotate_webhook(t, secret, webhook_id))["secret"])


@webhook.command()
def delete(webhook_id: WebhookId, tenant: Tenant = "default") -> None:
    """Unsubscribe, and drop what was not yet delivered."""
    from foureyes.service.delivery.webhooks import delete_webhook, drop_cursor

    with connected(tenant) as (service, caller):
        service.write(caller, lambda t: delete_webhook(t, webhook_id))
        with service.read(caller) as reader:
            drop_cursor(reader, webhook_id)
    say(f"Deleted {webhook_id}.")


@relay.command()
def status(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """Show how far behind each follower is, and why."""
    from foureyes.service.delivery.followers import list_followers

    with reading(tenant) as reader:
        found = list_followers(reader)
    rows = (
        [
            *(each["name"], f"{each['lag']} events behind"),
            each["error"] or ("has failed deliveries" if each["has_failed_deliveries"] else "ok"),
        ]
        for each in found
    )
    say_list(found, rows, as_json, "Nothing follows this tenant's log.")


@relay.command()
def failures(name: Name, tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """List a follower's failed deliveries, oldest first."""
    from foureyes.service.delivery.followers import failed_deliveries
    from foureyes.service.terms import MAX_PAGE, Paging

    with reading(tenant) as reader:
        page = failed_deliveries(reader, name, Paging(limit=MAX_PAGE))
        found = page["items"]
        while cursor := page["next_cursor"]:
            page = failed_deliveries(reader, name, Paging(limit=MAX_PAGE, cursor=cursor))
            found += page["items"]
    rows = (
        [
            *(str(each["seq"]), each["type"], each["action_id"] or "-", each["status"]),
            *(f"attempts: {each['attempts']}", each["error"] or ""),
        ]
        for each in found
    )
    say_list(found, rows, as_json, "No delivery has failed.")


@relay.command()
def retry(name: Name, tenant: Tenant = "default") -> None:
    """Try a follower's failed deliveries again now, those that were given up too."""
    from foureyes.service.delivery import followers

    with reading(tenant) as reader:
        say(f"Deliveries to be tried again: {followers.retry(reader, name)}.")


@relay.command()
def replay(
    name: Name,
    from_seq: Annotated[int, typer.Option(help="The first event to send.")],
    tenant: Tenant = "default",
) -> None:
    """Send events again, to Kafka or to a webhook."""
    from foureyes.service.delivery import followers

    with reading(tenant) as reader:
        followers.replay(reader, name, from_seq)
    say(f"{name} goes on from seq {from_seq}.")


@relay.command()
def forget(name: Name, tenant: Tenant = "default") -> None:
    """Drop the state of a follower that is no longer configured. One that is starts afresh."""
    from foureyes.service.delivery import followers

    with reading(tenant) as reader:
        followers.forget(reader, name)
    say(f"Forgot {name}.")


@relay.command("test")
def send_test(tenant: Tenant = "default") -> None:
    """Check the settings, and send a test message to each of the tenant's channels."""
    from foureyes.relay.message import NotSent
    from foureyes.relay.plan import Plan

    with connected(tenant) as (service, caller), service.read(caller) as reader:
        channels = [each for each in Plan(service).channels if each.serves(tenant)]
        for channel in channels:
            channel.check(reader)
    if not channels:
        raise Invalid(
            "bad_setting",
            f"No channel serves {tenant}. Set FOUREYES_CHANNELS or FOUREYES_NOTIFY_URLS.",
        )
    causes = []
    for channel in channels:
        try:
            channel.send_now(channel.wording(tenant).test_message())
            say(f"{channel.name}  sent")
        except NotSent as failure:
            say(f"{channel.name}  failed")
            causes.append(failure.detail)
    if causes:
        raise Invalid("not_sent", " ".join(dict.fromkeys(causes)))


@relay.command()
def run() -> None:
    """Deliver for every tenant, with no server. See FOUREYES_RELAY_IN_SERVER."""
    import asyncio

    from foureyes.relay.runner import relay_alone

    with connected("default") as (service, _):
        asyncio.run(relay_alone(service))
