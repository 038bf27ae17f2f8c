"""A follower that POSTs notices: several at a time, and those of one request in order."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from foureyes.relay.follower import Follower
from foureyes.relay.posting import Failure
from foureyes.service.delivery import deliveries, following
from foureyes.service.delivery.cursors import Cursor
from foureyes.service.delivery.deliveries import Delivery
from foureyes.service.delivery.following import Progress
from foureyes.service.delivery.notice import Notice
from foureyes.service.service import Reader

EVENTS_A_TURN = 500
RETRIES_A_TURN = 100
POSTS_AT_ONCE = 8
TURN_SECONDS = 2


class Letter(NamedTuple):
    """A notice and where to POST it. It `is_stored` if it is left over from an earlier turn."""

    delivery: Delivery
    notice: Notice
    url: str
    is_stored: bool


class Setback(NamedTuple):
    """What follows from a failure."""

    delay: int | None
    """Microseconds until this letter's next attempt. None gives it up."""
    pauses_all: bool = False


class _Round:
    """The letters of one turn that were begun, and what became of them."""

    def __init__(self, courier: "Courier") -> None:
        self.courier = courier
        self.owed: list[Delivery] = []
        self.settled: list[Delivery] = []
        self.error: str | None = None

    async def run(self, letters: Sequence[Letter], at_once: int) -> int:
        """Gives how many letters were begun. Each is then sent, or `owed` to a later turn."""
        slots, stop_at = asyncio.Semaphore(at_once), time.monotonic() + TURN_SECONDS
        last: dict[str | None, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            for begun, letter in enumerate(letters):
                await slots.acquire()
                if self.error or (begun and time.monotonic() > stop_at):
                    return begun
                request = letter.notice.envelope.request_id
                last[request] = group.create_task(self._send(letter, last.get(request)))
                last[request].add_done_callback(lambda _: slots.release())
        return len(letters)

    async def _send(self, letter: Letter, earlier: asyncio.Task[None] | None) -> None:
        delivery = letter.delivery
        if earlier is not None:
            await earlier
        if self.error:
            self.owed.append(delivery)
        elif failure := await self.courier.send(letter):
            now, attempts = self.courier.store.now(), delivery.attempts + 1
            delay, pauses_all = self.courier.setback(failure, attempts)
            due = 0 if pauses_all else None if delay is None else now + delay
            self.owed.append(
                delivery._replace(due=due, attempts=attempts, tried_at=now, error=failure.reason)
            )
            if pauses_all:
                self.error = failure.reason
        elif letter.is_stored:
            self.settled.append(delivery)


class Courier(Follower):
    types: Sequence[str]

    @abstractmethod
    def addresses(self, reader: Reader, notices: Sequence[Notice]) -> dict[int, str]:
        """By seq, the URL for each notice that is to be sent."""

    @abstractmethod
    async def send(self, letter: Letter) -> Failure | None: ...

    @abstractmethod
    def setback(self, failure: Failure, attempts: int) -> Setback: ...

    async def turn(self, cursor: Cursor) -> Progress:
        letters, whole = await self.store.read(self.tenant, lambda r: self._read(r, cursor))
        # A receiver that was down is tried with one letter at a time.
        mailing = _Round(self)
        left = letters[await mailing.run(letters, 1 if cursor.failures else POSTS_AT_ONCE) :]
        unread = [each.delivery.seq for each in left if not each.is_stored]
        return Progress(
            position=min(unread, default=whole.position),
            owed=mailing.owed,
            settled=[*whole.settled, *mailing.settled],
            error=mailing.error,
            more=whole.more or bool(left),
        )

    def _read(self, reader: Reader, cursor: Cursor) -> tuple[list[Letter], Progress]:
        """The letters to send, and how far the follower has come if it begins them all."""
        due = deliveries.due(reader, self.name, self.store.now(), RETRIES_A_TURN)
        stored = {each.seq: each for each in due}
        leaves, end, more = following.read_on(reader, cursor.position, EVENTS_A_TURN, self.types)
        again = following.leaves_at(reader, list(stored))
        by_seq = {each.envelope.seq: each for each in map(Notice.of, [*again, *leaves])}
        urls = self.addresses(reader, list(by_seq.values()))
        letters = []
        for seq, url in sorted(urls.items()):
            delivery = stored.get(seq) or Delivery(self.tenant, self.name, seq)
            letters.append(Letter(delivery, by_seq[seq], url, seq in stored))
        needless = [each for each in due if each.seq not in urls]
        return letters, Progress(end, settled=needless, more=more or len(due) == RETRIES_A_TURN)
