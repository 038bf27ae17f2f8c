"""Routes for webhook subscriptions, and for the followers that deliver from the log."""

from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from foureyes.api.routing import Json, Paged, PathId, TheCaller, TheService, v1_router
from foureyes.service.delivery import followers, webhooks
from foureyes.service.delivery.followers import DeliveryView, FollowerView
from foureyes.service.delivery.webhooks import (
    WebhookInput,
    WebhookSettings,
    WebhookView,
    WebhookWithSecret,
)
from foureyes.service.inputs import Input
from foureyes.service.paging import page_of
from foureyes.service.views import Page

router = v1_router("webhooks")
_SECRET_HEADERS = {"cache-control": "no-store"}


class ReplayInput(Input):
    from_seq: int = Field(ge=0, description="The first event to send again.")


class Retried(TypedDict):
    deliveries: int


@router.post("/webhooks", status_code=201, response_model=WebhookWithSecret)
async def create_webhook(service: TheService, caller: TheCaller, body: WebhookInput) -> Json:
    """Subscribe a URL to events from now on. The signing secret is shown only in this answer."""
    secret, prefixes = service.token_secret, WebhookSettings.load().webhook_prefixes
    new = await service.submit(caller, lambda t: webhooks.create_webhook(t, secret, body, prefixes))
    return Json(new, 201, _SECRET_HEADERS)


@router.get("/webhooks", response_model=Page[WebhookView])
async def list_webhooks(service: TheService, caller: TheCaller, paging: Paged) -> Json:
    found = await service.query(caller, webhooks.list_webhooks)
    return Json(page_of(found, paging, lambda webhook: webhook["created_at"]))


@router.post("/webhooks/{id}/rotate", response_model=WebhookWithSecret)
async def rotate_webhook(service: TheService, caller: TheCaller, id: PathId) -> Json:
    """Make a new secret. For 24 hours, deliveries are signed with the old one too."""
    secret = service.token_secret
    rotated = await service.submit(caller, lambda t: webhooks.rotate_webhook(t, secret, id))
    return Json(rotated, 200, _SECRET_HEADERS)


@router.delete("/webhooks/{id}", status_code=204)
async def delete_webhook(service: TheService, caller: TheCaller, id: PathId) -> Response:
    await service.submit(caller, lambda t: webhooks.delete_webhook(t, id))
    await service.query(caller, lambda reader: webhooks.drop_cursor(reader, id))
    return Response(status_code=204)


@router.get("/followers", response_model=Page[FollowerView])
async def list_followers(service: TheService, caller: TheCaller, paging: Paged) -> Json:
    """Each webhook, callback host, message service and Kafka: how far behind it is, and why."""
    return Json(page_of(await service.query(caller, followers.list_followers), paging))


@router.get("/followers/{name}/failures", response_model=Page[DeliveryView])
async def list_failed_deliveries(
    service: TheService, caller: TheCaller, name: PathId, paging: Paged
) -> Json:
    """Deliveries that have failed so far, oldest first. A webhook's follower has its id as name."""
    return Json(await service.query(caller, lambda r: followers.failed_deliveries(r, name, paging)))


@router.post("/followers/{name}/retry", response_model=Retried)
async def retry_follower(service: TheService, caller: TheCaller, name: PathId) -> Json:
    """Try failed deliveries again now, those that were given up too."""
    return Json({"deliveries": await service.query(caller, lambda r: followers.retry(r, name))})


@router.post("/followers/{name}/replay", response_model=FollowerView)
async def replay_follower(
    service: TheService, caller: TheCaller, name: PathId, body: ReplayInput
) -> Json:
    """Send events again, to Kafka or to a webhook."""
    return Json(await service.query(caller, lambda r: followers.replay(r, name, body.from_seq)))


@router.delete("/followers/{name}", status_code=204)
async def forget_follower(service: TheService, caller: TheCaller, name: PathId) -> Response:
    """Drop the state of a follower that is no longer configured. One that is starts afresh."""
    await service.query(caller, lambda reader: followers.forget(reader, name))
    return Response(status_code=204)
