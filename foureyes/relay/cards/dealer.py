"""The follower that posts a card for each pending action, and keeps it true until it is decided.

Each card is a delivery, which holds its receipt and falls due whenever the card may have changed.
A turn makes one call to the service at most, and then the follower rests for the service's pace.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import chain
from typing import NamedTuple

from foureyes.relay.cards.drawing import closed_card, full_card, link_card, withdrawn_card
from foureyes.relay.cards.receipts import Receipt
from foureyes.relay.cards.tickets import Ticket
from foureyes.relay.channels import ChatChannel
from foureyes.relay.follower import Follower, Store
from foureyes.relay.message import Gone, Message, NotSent, SlowDown, Unfit
from foureyes.service.actions import waits
from foureyes.service.delivery import deliveries, following
from foureyes.service.delivery.cursors import Cursor
from foureyes.service.delivery.deliveries import Delivery
from foureyes.service.delivery.following import Progress
from foureyes.service.oversight import cards
from foureyes.service.service import Reader
from foureyes.service.terms import Action, decode_envelope, to_micros

CARD = "card"
EVENTS_A_TURN = 2000
LOOKS_A_TURN = 20
LOOK_UNDER_HOLD = timedelta(hours=1)


class _Drawing(NamedTuple):
    """A card as it should now be."""

    delivery: Delivery
    action: Action
    message: Message
    duplicates: list[Delivery]
    """Their cards, which warn of this action."""

    @property
    def digest(self) -> str:
        return sha256(repr(self.message).encode()).hexdigest()[:32]


class Dealer(Follower):
    def __init__(self, store: Store, tenant: str, channel: ChatChannel, delay: timedelta) -> None:
        """A card is posted once its action has waited for `delay`."""
        super().__init__(store, tenant, channel.cards_name)
        self._channel, self._delay = channel, delay

    def first_position(self, reader: Reader) -> int:
        return waits.oldest_wait(reader)

    async def turn(self, cursor: Cursor) -> Progress:
        changes = _Changes()
        progress, drawing = await self.store.read(
            self.tenant, lambda reader: self._read(reader, cursor, changes)
        )
        if drawing:
            progress = await self._send(drawing, changes, progress)
        return progress._replace(owed=list(changes.owed.values()), settled=changes.settled)

    def _read(
        self, reader: Reader, cursor: Cursor, changes: "_Changes"
    ) -> tuple[Progress, _Drawing | None]:
        self._channel.check(reader)
        types = [*cards.CHANGES_TO_ONE, *cards.CHANGES_TO_ALL]
        leaves, end, more = following.read_on(reader, cursor.position, EVENTS_A_TURN, types)
        self._mark(reader, leaves, changes)
        now = to_micros(reader.now)
        stored = deliveries.due(reader, self.name, now, LOOKS_A_TURN)
        known = {each.seq: each for each in stored} | changes.owed
        due = sorted((each.due or 0, seq) for seq, each in known.items() if (each.due or 0) <= now)
        for _, seq in due[:LOOKS_A_TURN]:
            drawing = self._draw(reader, known[seq])
            if drawing is None:
                changes.settled.append(known[seq])
            elif drawing.digest == Receipt.of(drawing.delivery).digest:
                changes.rest(drawing.delivery, drawing.action, now)
            else:
                return Progress(end, more=more), drawing
        return Progress(end, more=more or len(due) >= LOOKS_A_TURN), None

    def _mark(self, reader: Reader, leaves: list[bytes], changes: "_Changes") -> None:
        """Plan a card for each new wait, and make due those that these events may have changed."""
        envelopes = [decode_envelope(leaf) for leaf in leaves]
        later = (each.action_id for each in envelopes if each.type != "action.proposed")
        changed = cards.actions_by_id(reader, filter(None, later))
        everything = any(each.type in cards.CHANGES_TO_ALL for each in envelopes)
        seqs = None if everything else [action.seq for action in changed]
        changes.look_again(deliveries.with_receipts(reader, self.name, seqs))
        new = waits.still_waiting(reader, envelopes).values()
        waiting: Iterable[tuple[Action, datetime]] = [(each.action, each.since) for each in new]
        if any(each.type in cards.WIDEN_REACH for each in envelopes):
            older = ((each, each.created_at) for each in cards.pending_actions(reader))
            waiting = chain(waiting, older)
        for action, since in waiting:
            open_card = changes.owed.get(action.seq)
            # Changing an old card notifies nobody, so an action that is back gets a new one.
            is_new = open_card is None or Receipt.of(open_card).is_closed
            if is_new and action.status == "pending" and self._channel.hears_of(reader, action):
                due = to_micros(since + self._delay)
                changes.owed[action.seq] = Delivery(self.tenant, self.name, action.seq, CARD, due)

    def _draw(self, reader: Reader, delivery: Delivery) -> _Drawing | None:
        """None if no card was posted, and none is needed any longer."""
        channel, receipt = self._channel, Receipt.of(delivery)
        action, wording = (
            cards.action_proposed_at(reader, delivery.seq),
            channel.wording(self.tenant),
        )
        _, audience, details = wording.gettext, channel.audience, channel.destination.details
        is_heard, is_pending = channel.hears_of(reader, action), action.status == "pending"
        if not receipt.posted and not (is_heard and is_pending):
            return None
        now = cards.shown_to(reader, audience, action) if details else None
        if not is_heard:
            message = withdrawn_card(wording)
        elif not is_pending:
            message = closed_card(wording, action, with_names=details)
        elif now is None:
            message = link_card(wording, action)
        elif not cards.is_for_a_card(reader, action):
            message = link_card(wording, action, _("High risk is decided on its own page."))
        else:
            ticket = Ticket(self.tenant, self.name, action.id, str(action.revision), now.stamp)
            signed = ticket.signed(self.store.service.token_secret)
            facts = (
                None if receipt.link_only else cards.facts_for(reader, audience, action, now.action)
            )
            full = None if facts is None else full_card(wording, action, now, facts, signed)
            message = full or link_card(wording, action, _("It cannot be shown here in full."))
        others = cards.actions_by_id(reader, (each["id"] for each in now.duplicates) if now else ())
        duplicates = deliveries.with_receipts(reader, self.name, [each.seq for each in others])
        return _Drawing(delivery, action, message, duplicates)

    async def _send(self, drawing: _Drawing, changes: "_Changes", progress: Progress) -> Progress:
        delivery, action, message, duplicates = drawing
        channel, receipt = self._channel, Receipt.of(delivery)
        try:
            if posted := receipt.posted:
                await channel.update(posted, message)
            else:
                wait = f"{self.name} {action.id} {action.expires_at} {drawing.digest}"
                posted = await channel.post(message, sha256(wait.encode()).hexdigest()[:32])
        except SlowDown as refusal:
            return progress._replace(pause_seconds=max(refusal.seconds, channel.pace_seconds))
        except Gone:
            changes.settled.append(delivery)
        except NotSent as failure:
            tried = delivery._replace(
                attempts=delivery.attempts + 1, tried_at=self.store.now(), error=failure.detail
            )
            if not isinstance(failure, Unfit):
                # It goes to the back, lest one card that always fails keep all others waiting.
                changes.owed[delivery.seq] = tried._replace(due=tried.tried_at)
                progress = progress._replace(error=failure.detail)
            elif message.buttons:
                changes.owed[delivery.seq] = receipt._replace(link_only=True).on(delivery)
            else:
                changes.owed[delivery.seq] = tried._replace(due=None)
        else:
            now, ticket = self.store.now(), message.buttons.ticket if message.buttons else ""
            sent = receipt._replace(
                posted=posted,
                digest=drawing.digest,
                is_closed=action.status != "pending",
                ticket=ticket,
            )
            if receipt.posted and ticket != receipt.ticket:
                sent = sent._replace(changed_at=now)
            changes.look_again(duplicates)
            changes.rest(sent.on(delivery), action, now)
        return progress._replace(pause_seconds=channel.pace_seconds)


class _Changes:
    """What a turn does to its follower's deliveries."""

    def __init__(self) -> None:
        self.owed: dict[int, Delivery] = {}
        self.settled: list[Delivery] = []

    def look_again(self, posted: list[Delivery]) -> None:
        """Before any new card is posted: a card that is out of date invites a press in vain."""
        for each in posted:
            self.owed[each.seq] = self.owed.get(each.seq, each)._replace(due=0)

    def rest(self, delivery: Delivery, action: Action, now: int) -> None:
        """The card is right. It is kept while the action may yet be cancelled or expire."""
        if action.status not in ("pending", "approved"):
            self.settled.append(delivery)
            return
        due = (
            to_micros(action.expires_at)
            if action.expires_at
            else now + LOOK_UNDER_HOLD.seconds * following.SECOND
        )
        self.owed[delivery.seq] = delivery._replace(due=due, attempts=0, tried_at=None, error=None)
