"""Messages to reviewers, through Apprise: new waits, reminders and escalations, as digests."""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import apprise

from foureyes.errors import Invalid
from foureyes.relay.follower import Follower, Store
from foureyes.relay.settings import Destination, RelaySettings
from foureyes.relay.wording import Item, Message, compose
from foureyes.service.actions import waits
from foureyes.service.actions.waits import Wait
from foureyes.service.delivery import deliveries, following
from foureyes.service.delivery.cursors import Cursor
from foureyes.service.delivery.deliveries import Delivery
from foureyes.service.delivery.following import Progress
from foureyes.service.delivery.sealing import derive
from foureyes.service.service import Reader
from foureyes.service.terms import decode_envelope, to_micros

EVENTS_A_TURN = 2000
MAX_DIGEST = 5000
SEND_SECONDS = 30
NOT_SENT = "The service did not take the message. Check its URL with `foureyes relay test`."

# Its messages quote URLs and answers, which hold the services' tokens.
logging.getLogger("apprise").setLevel(logging.CRITICAL)


class Channel:
    """One Apprise URL, with a thread of its own so that a slow service delays no other."""

    def __init__(self, destination: Destination, secret: bytes) -> None:
        self.destination = destination
        asset = apprise.AppriseAsset(
            app_id="foureyes", app_desc="foureyes", image_url_mask="", image_url_logo=""
        )
        self._apprise = apprise.Apprise(asset=asset)
        if not self._apprise.add([destination.url]):
            setting = "ESCALATE" if destination.is_escalation else "NOTIFY"
            raise Invalid(
                "bad_setting",
                f"FOUREYES_{setting}_URLS holds a URL that Apprise cannot use. Write each as "
                "URL or TENANT=URL, with spaces between them.",
            )
        role = "escalation" if destination.is_escalation else "review"
        scheme = destination.url.partition(":")[0]
        self.name = f"messages:{role}:{scheme}:{derive(secret, 'name', destination.url).hex()[:8]}"
        self._thread = ThreadPoolExecutor(1, "messages")

    def serves(self, tenant: str) -> bool:
        return self.destination.tenant in ("*", tenant)

    def send_now(self, message: Message) -> bool:
        text = apprise.NotifyFormat.TEXT
        return bool(
            self._apprise.notify(
                message.body, message.title, body_format=text, timeout=SEND_SECONDS
            )
        )

    async def send(self, message: Message) -> bool:
        return await asyncio.wrap_future(self._thread.submit(self.send_now, message))

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


class Messenger(Follower):
    """Tells one channel of the actions that wait for a person.

    A message waits one digest period. Others that arise meanwhile are sent with it, as one.
    """

    def __init__(self, store: Store, tenant: str, channel: Channel, times: RelaySettings) -> None:
        super().__init__(store, tenant, channel.name)
        self._channel, self._times = channel, times

    def first_position(self, reader: Reader) -> int:
        return waits.oldest_wait(reader)

    async def turn(self, cursor: Cursor) -> Progress:
        progress, items = await self.store.read(self.tenant, lambda r: self._read(r, cursor))
        public_url = self.store.service.settings.public_url or ""
        if not items or await self._channel.send(compose(self.tenant, public_url, items)):
            return progress
        now = self.store.now()
        failed = [
            each._replace(attempts=each.attempts + 1, tried_at=now, error=NOT_SENT)
            for each in progress.settled
        ]
        return progress._replace(owed=[*progress.owed, *failed], settled=(), error=NOT_SENT)

    def _read(self, reader: Reader, cursor: Cursor) -> tuple[Progress, list[Item]]:
        leaves, end, more = following.read_on(
            reader, cursor.position, EVENTS_A_TURN, waits.STARTS_OF_A_WAIT
        )
        new = waits.still_waiting(reader, [decode_envelope(leaf) for leaf in leaves])
        planned = [delivery for wait in new.values() for delivery in self._plan(wait)]
        progress = Progress(end, owed=planned, more=more)
        if more or not deliveries.due(reader, self.name, to_micros(reader.now), 1):
            return progress, []
        ripe, items = self._gather(reader)
        return progress._replace(settled=ripe), items

    def _causes(self, wait: Wait) -> dict[str, datetime]:
        """When each kind of message is called for."""
        if self._channel.destination.is_escalation:
            return {"escalation": wait.since + self._times.escalate_after}
        causes: dict[str, datetime] = {wait.action.status: wait.since}
        if (lead := self._times.notify_remind_before) and (deadline := wait.action.expires_at):
            causes["reminder"] = deadline - min(lead, (deadline - wait.since) / 2)
        return causes

    def _plan(self, wait: Wait) -> Iterator[Delivery]:
        for kind, time in self._causes(wait).items():
            gather, deadline = self._times.notify_digest, wait.action.expires_at
            if deadline and deadline > time:
                gather = min(gather, (deadline - time) / 4)
            yield Delivery(self.tenant, self.name, wait.seq, kind, to_micros(time + gather))

    def _gather(self, reader: Reader) -> tuple[list[Delivery], list[Item]]:
        now, horizon = to_micros(reader.now), to_micros(reader.now + self._times.notify_digest)
        near = deliveries.due(reader, self.name, horizon, MAX_DIGEST)
        waiting = waits.begun_at(reader, {each.seq for each in near})
        ripe, items = [], {}
        # After an outage a reminder may be due along with the first message. It replaces it.
        for each in sorted(near, key=lambda each: (each.seq, each.kind == "reminder")):
            wait = waiting.get(each.seq)
            cause = self._causes(wait).get(each.kind) if wait else None
            if wait is None or cause is None:
                ripe.append(each)
            elif cause <= reader.now or (each.due or 0) <= now:
                ripe.append(each)
                items[each.seq] = Item(each.kind, wait.action)
        return ripe, list(items.values())
