"""Digests for reviewers: new waits, reminders, escalations, and what nobody can approve."""

from collections.abc import Iterator
from datetime import datetime

from foureyes.relay.channels import Channel, ChatChannel
from foureyes.relay.follower import Follower, Store
from foureyes.relay.message import NotSent, SlowDown
from foureyes.relay.settings import RelaySettings
from foureyes.relay.wording import Item
from foureyes.service.actions import waits
from foureyes.service.actions.waits import Wait
from foureyes.service.delivery import deliveries, following
from foureyes.service.delivery.cursors import Cursor
from foureyes.service.delivery.deliveries import Delivery
from foureyes.service.delivery.following import Progress
from foureyes.service.service import Reader
from foureyes.service.terms import decode_envelope, to_micros

EVENTS_A_TURN = 2000
MAX_DIGEST = 5000
STRANDED = "stranded"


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
        try:
            if items:
                await self._channel.send(self._channel.wording(self.tenant).digest(items))
        except SlowDown as refusal:
            return progress._replace(settled=(), pause_seconds=max(refusal.seconds, 1))
        except NotSent as failure:
            now, error = self.store.now(), failure.detail
            failed = [
                each._replace(attempts=each.attempts + 1, tried_at=now, error=error)
                for each in progress.settled
            ]
            return progress._replace(owed=[*progress.owed, *failed], settled=(), error=error)
        return progress

    def _read(self, reader: Reader, cursor: Cursor) -> tuple[Progress, list[Item]]:
        self._channel.check(reader)
        leaves, end, more = following.read_on(
            reader, cursor.position, EVENTS_A_TURN, waits.STARTS_OF_A_WAIT
        )
        new = waits.still_waiting(reader, [decode_envelope(leaf) for leaf in leaves])
        planned = [delivery for wait in new.values() for delivery in self._plan(reader, wait)]
        progress = Progress(end, owed=planned, more=more)
        if more or not deliveries.due(reader, self.name, to_micros(reader.now), 1):
            return progress, []
        ripe, items = self._gather(reader)
        return progress._replace(settled=ripe), items

    def _causes(self, reader: Reader, wait: Wait) -> dict[str, datetime]:
        """When each kind of message is called for."""
        channel, status = self._channel, wait.action.status
        has_card = status == "pending" and isinstance(channel, ChatChannel)
        if channel.destination.escalation:
            return {} if has_card else {"escalation": wait.since + self._times.escalate_after}
        causes: dict[str, datetime] = {} if has_card else {status: wait.since}
        if channel.audience.hears_of_stranded(reader, wait.action):
            causes[STRANDED] = wait.since
        if (lead := self._times.notify_remind_before) and (deadline := wait.action.expires_at):
            causes["reminder"] = deadline - min(lead, (deadline - wait.since) / 2)
        return causes

    def _plan(self, reader: Reader, wait: Wait) -> Iterator[Delivery]:
        for kind, time in self._causes(reader, wait).items():
            gather, deadline = self._times.notify_digest, wait.action.expires_at
            if deadline and deadline > time:
                gather = min(gather, (deadline - time) / 4)
            yield Delivery(self.tenant, self.name, wait.seq, kind, to_micros(time + gather))

    def _gather(self, reader: Reader) -> tuple[list[Delivery], list[Item]]:
        now, horizon = to_micros(reader.now), to_micros(reader.now + self._times.notify_digest)
        near = deliveries.due(reader, self.name, horizon, MAX_DIGEST)
        waiting = waits.begun_at(reader, {each.seq for each in near})
        ripe, items = [], {}
        # Of an action's messages that are due together, as after an outage, the gravest is sent.
        for each in sorted(near, key=lambda e: (e.seq, e.kind == STRANDED, e.kind == "reminder")):
            wait = waiting.get(each.seq)
            cause = self._causes(reader, wait).get(each.kind) if wait else None
            if (
                wait is None
                or cause is None
                or not (each.kind == STRANDED or self._channel.hears_of(reader, wait.action))
            ):
                ripe.append(each)
            elif cause <= reader.now or (each.due or 0) <= now:
                ripe.append(each)
                items[each.seq] = Item(each.kind, wait.action)
        return ripe, list(items.values())
