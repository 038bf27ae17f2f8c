"""Webhook subscriptions. The ledger records who made each and for which host, never the URL."""

import base64
import secrets
from datetime import datetime, timedelta
from fnmatch import filter as matching
from typing import Annotated

import msgspec
from pydantic import Field
from sqlalchemy import delete, select
from typing_extensions import TypedDict

from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, Invalid, NotFound, suggestion
from foureyes.service.delivery import cursors
from foureyes.service.delivery.followers import WEBHOOK_PREFIX
from foureyes.service.delivery.following import begin, connected
from foureyes.service.delivery.schema import webhooks
from foureyes.service.delivery.sealing import derive, seal
from foureyes.service.delivery.urls import FORM, MAX_URL_CHARACTERS, is_listed, parse_url
from foureyes.service.inputs import Input
from foureyes.service.service import Service
from foureyes.settings import Environment, Words
from ledger import bulk
from projections.events import (
    EVENT_TYPES,
    WebhookCreated,
    WebhookDeleted,
    WebhookRotated,
)

MAX_WEBHOOKS = 20
OLD_SECRET_LASTS = timedelta(hours=24)

TypePattern = Annotated[str, Field(pattern=r"^[a-z_.*]{1,64}$")]


class WebhookSettings(Environment):
    webhook_prefixes: Words = Field([])
    """Where an admin may aim a webhook. Whoever holds the keys may aim one anywhere."""


class WebhookInput(Input):
    url: str = Field(max_length=MAX_URL_CHARACTERS)
    types: list[TypePattern] = Field(
        ["action.*"], min_length=1, max_length=50, description="Event types. `*` is a wildcard."
    )


class Subscription(msgspec.Struct, frozen=True):
    tenant: str
    id: str
    origin: str
    sealed_url: str
    types: tuple[str, ...]
    first_seq: int
    created_by: str
    created_at: datetime
    needs_prefix: bool
    salts: tuple[str, ...]
    """Of the signing secret, and of the one before it."""
    rotated_at: datetime


class WebhookView(TypedDict):
    id: str
    origin: str
    types: list[str]
    created_by: str
    created_at: datetime


class WebhookWithSecret(WebhookView):
    secret: str


_decode = msgspec.json.Decoder(Subscription).decode


def create_webhook(
    transaction: Transaction, secret: bytes, wanted: WebhookInput, prefixes: list[str]
) -> WebhookWithSecret:
    # A webhook tells of every action in the tenant, which only `audit` may see.
    transaction.scope.require("admin")
    transaction.scope.require("audit")
    caller, now = transaction.caller, transaction.now
    if (address := parse_url(wanted.url)) is None:
        raise Invalid("webhook_not_allowed", f"Write the URL as {FORM}.")
    if not caller.holds_keys:
        check_listed(wanted.url, prefixes)
    _check_types(wanted.types)
    if len(_of_tenant(transaction)) >= MAX_WEBHOOKS:
        raise Conflict("too_many_webhooks", f"There are {MAX_WEBHOOKS} webhooks. Delete one.")
    event = WebhookCreated(WEBHOOK_PREFIX + secrets.token_hex(10), address.origin, (*wanted.types,))
    subscription = Subscription(
        tenant=caller.tenant,
        id=event.id,
        origin=event.origin,
        sealed_url=seal(secret, caller.tenant, wanted.url),
        types=event.types,
        first_seq=transaction.record(event).seq + 1,
        created_by=caller.principal,
        created_at=now,
        needs_prefix=not caller.holds_keys,
        salts=(secrets.token_hex(16),),
        rotated_at=now,
    )
    begin(transaction, subscription.id, subscription.first_seq)
    return _store(transaction, secret, subscription)


def rotate_webhook(transaction: Transaction, secret: bytes, webhook_id: str) -> WebhookWithSecret:
    old = _find(transaction, webhook_id)
    transaction.record(WebhookRotated(old.id))
    salts = (secrets.token_hex(16), old.salts[0])
    new = msgspec.structs.replace(old, salts=salts, rotated_at=transaction.now)
    return _store(transaction, secret, new)


def delete_webhook(transaction: Transaction, webhook_id: str) -> None:
    """Call `drop_cursor` after the commit: it may wait for a follower, and would block writes."""
    transaction.record(WebhookDeleted(_find(transaction, webhook_id).id))
    chosen = (webhooks.c.tenant == transaction.tenant) & (webhooks.c.id == webhook_id)
    transaction.connection.execute(delete(webhooks).where(chosen))


def drop_cursor(reader: Reader, webhook_id: str) -> None:
    cursors.remove(reader.connection, reader.tenant, webhook_id)


def list_webhooks(reader: Reader) -> list[WebhookView]:
    reader.scope.require("admin", "audit")
    return [_view(each) for each in sorted(_of_tenant(reader), key=lambda each: each.first_seq)]


def all_subscriptions(service: Service) -> list[Subscription]:
    with connected(service) as connection:
        return [_decode(record) for record in connection.scalars(select(webhooks.c.record))]


def current_subscription(reader: Reader, webhook_id: str) -> Subscription:
    """The subscription as it is now. If it was deleted, drops its cursor and raises `NotFound`."""
    try:
        return _find(reader, webhook_id)
    except NotFound:
        drop_cursor(reader, webhook_id)
        raise


def signing_secrets(secret: bytes, subscription: Subscription, now: datetime) -> list[str]:
    """The newest first."""
    in_use = 2 if now < subscription.rotated_at + OLD_SECRET_LASTS else 1
    keys = (derive(secret, "webhook", subscription.tenant, salt) for salt in subscription.salts)
    return [f"whsec_{base64.b64encode(key).decode()}" for key in keys][:in_use]


def check_listed(url: str, prefixes: list[str]) -> None:
    if not is_listed(url, prefixes):
        raise Invalid(
            "webhook_not_allowed",
            "The URL is under no allowed prefix. An operator can add one to "
            "FOUREYES_WEBHOOK_PREFIXES, or use `foureyes webhook create`.",
        )


def _check_types(patterns: list[str]) -> None:
    """A misspelt type would silently deliver nothing."""
    for pattern in patterns:
        if not matching(EVENT_TYPES, pattern):
            raise Invalid(
                "unknown_type",
                f"No event type matches {pattern}.{suggestion(pattern, EVENT_TYPES)} "
                f"There are {', '.join(EVENT_TYPES)}.",
            )


def _of_tenant(reader: Reader) -> list[Subscription]:
    query = select(webhooks.c.record).where(webhooks.c.tenant == reader.tenant)
    return [_decode(record) for record in reader.connection.scalars(query)]


def _find(reader: Reader, webhook_id: str) -> Subscription:
    reader.scope.require("admin")
    for each in _of_tenant(reader):
        if each.id == webhook_id:
            return each
    raise NotFound("not_found", "There is no such webhook. See `foureyes webhook list`.")


def _store(transaction: Transaction, secret: bytes, new: Subscription) -> WebhookWithSecret:
    row = (new.tenant, new.id, msgspec.json.encode(new).decode())
    bulk.write(transaction.connection, [(webhooks, "upsert", [row])])
    return {**_view(new), "secret": signing_secrets(secret, new, transaction.now)[0]}


def _view(subscription: Subscription) -> WebhookView:
    return {
        "id": subscription.id,
        "origin": subscription.origin,
        "types": list(subscription.types),
        "created_by": subscription.created_by,
        "created_at": subscription.created_at,
    }
