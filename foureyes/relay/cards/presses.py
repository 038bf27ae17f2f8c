"""`POST /chat/slack` and `POST /chat/feishu`, where the services send each press of a button."""

import asyncio
import logging
import time
from datetime import timedelta
from functools import partial

from fastapi import FastAPI
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from foureyes.errors import Conflict, Forbidden, Refusal, TooLarge, Unauthenticated
from foureyes.relay.cards.receipts import Receipt
from foureyes.relay.cards.tickets import Ticket
from foureyes.relay.channels import ChatChannel, open_channels
from foureyes.relay.chat.app import ChatApp, Press, Reply
from foureyes.relay.settings import RelaySettings
from foureyes.relay.wording import Wording
from foureyes.service.access.chat_accounts import member_behind
from foureyes.service.delivery import deliveries
from foureyes.service.delivery.presses import FRESH_FOR, is_first_time
from foureyes.service.inputs import VoteInput, validate
from foureyes.service.oversight.cards import actions_by_id, vote_on_card
from foureyes.service.service import Reader, Service, system
from foureyes.service.terms import commands, to_micros
from foureyes.service.views import ActionView
from foureyes.web.body import read_body

MAX_PRESS_BYTES = 256 << 10
SETTLING_SECONDS = 3
"""A press this soon after a card has changed was meant for what it showed before."""

logger = logging.getLogger("foureyes")


class Presses:
    """There is a route for a service only if one of its channels shows buttons."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._channels = {
            each.cards_name: each
            for each in open_channels(service, RelaySettings.load())
            if isinstance(each, ChatChannel) and each.destination.details
        }
        self._by_service = {each.chat_service: each for each in self._channels.values()}

    def mount(self, app: FastAPI) -> None:
        for name, channel in self._by_service.items():
            answer = partial(self._answer, channel)
            app.router.add_route(f"/chat/{name}", answer, ["POST"], name, include_in_schema=False)

    def load_apps(self) -> list[ChatApp]:
        """Blocks. A press must be answered within three seconds, and an SDK loads slowly."""
        return [channel.app for channel in self._by_service.values()]

    async def _answer(self, any_channel: ChatChannel, request: Request) -> Response:
        app, body = any_channel.app, await read_body(request.scope, request.receive)
        if len(body) > MAX_PRESS_BYTES:
            raise TooLarge("too_large", "The request is over 256 KiB, so it is no press.")
        reply = await asyncio.to_thread(app.read, body, request.headers)
        if not isinstance(reply, Reply):
            text, recorded = await self._decide(any_channel, reply)
            reply = app.answer(reply, text, recorded=recorded)
        afterwards = BackgroundTask(reply.afterwards) if reply.afterwards else None
        if reply.body is None:
            return Response(background=afterwards)
        return JSONResponse(reply.body, background=afterwards)

    async def _decide(self, any_channel: ChatChannel, press: Press) -> tuple[str, bool]:
        """What to tell the person, and whether their vote was recorded."""
        ticket = Ticket.read(self._service.token_secret, press.ticket)
        channel = ticket and self._channels.get(ticket.channel)
        wording = (channel or any_channel).wording("default")
        _ = wording.gettext
        try:
            if not (ticket and channel) or channel.chat_service != any_channel.chat_service:
                raise Forbidden("bad_ticket", _("This card no longer takes decisions."))
            action = await self._vote(wording, channel, ticket, press)
        except Refusal as refusal:
            logger.info("a press was refused", extra={"cause": refusal.code})
            return _("Nothing was recorded. {why}", why=_why(wording, refusal)), False
        if action["status"] == "pending":
            return _("Your approval is recorded. The action waits for more votes."), True
        return _("Recorded: {status}.", status=wording.phrase("status", action["status"])), True

    async def _vote(
        self, wording: Wording, channel: ChatChannel, ticket: Ticket, press: Press
    ) -> ActionView:
        _, service, relay = wording.gettext, self._service, system(ticket.tenant, "relay")
        account = f"{channel.chat_service}:{press.account}"
        if abs(time.time() - press.time) > FRESH_FOR.total_seconds():
            raise Conflict("old_press", _("The press arrived too late. Press again."))
        if not await asyncio.to_thread(is_first_time, service, ticket.tenant, press.id):
            raise Conflict("replayed", _("This press was answered already."))
        member = await service.query(relay, lambda reader: member_behind(reader, account))
        if member is None:
            text = _(
                "{account} is tied to no member. Ask an operator to tie it to you.", account=account
            )
            raise Unauthenticated("stranger", text)
        if await service.query(relay, partial(_has_just_changed, ticket, press)):
            raise Conflict("just_changed", _("The card has just changed. Read it again."))
        comment = (press.comment or "").strip() or None
        fields = {"decision": press.decision, "revision": int(ticket.revision), "comment": comment}
        given = validate(VoteInput, fields)
        where = f"{channel.chat_service}:{press.room}"
        vote = commands.Vote(member, given.decision, given.revision, given.comment, channel=where)
        service.feed.wake_claims(ticket.tenant, ticket.action_id)
        try:
            return await service.submit(member, vote_on_card(ticket.action_id, vote, ticket.stamp))
        except Conflict:
            await service.query(relay, partial(_look_again, ticket))
            raise


def _has_just_changed(ticket: Ticket, press: Press, reader: Reader) -> bool:
    seqs = [each.seq for each in actions_by_id(reader, [ticket.action_id])]
    since = to_micros(reader.now - timedelta(seconds=SETTLING_SECONDS))
    receipts = map(Receipt.of, deliveries.with_receipts(reader, ticket.channel, seqs))
    return any(each.ticket == press.ticket and each.changed_at > since for each in receipts)


def _look_again(ticket: Ticket, reader: Reader) -> None:
    seqs = [each.seq for each in actions_by_id(reader, [ticket.action_id])]
    deliveries.make_due(reader, ticket.channel, seqs)


def _why(wording: Wording, refusal: Refusal) -> str:
    _ = wording.gettext
    if refusal.code in ("bad_ticket", "old_press", "replayed", "stranger", "just_changed"):
        return refusal.detail
    return {
        "not_found": _("This action is out of your reach."),
        "high_risk_in_chat": _("High risk is decided on its own page."),
        "changed_since_shown": _(
            "The card does not show the action as it now stands. Read it again, or open its page."
        ),
    }.get(refusal.code) or wording.phrase("refusal", refusal.code, refusal.detail)
