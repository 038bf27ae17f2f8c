"""Waking those who wait on the log, whichever process wrote to it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import select

from approvals import events as action_events
from authz.tokens import Caller
from foureyes.engine.committer import Committed
from foureyes.engine.witness import Witnesses
from foureyes.errors import Unavailable
from foureyes.service.views import ActionView, unmasked_view
from ledger import log
from ledger.database import Database, DatabaseUnavailable
from ledger.envelope import Envelope, decode_envelope
from ledger.schema import events
from projections.events import PolicyApplied, TokenRevoked

POLL_SECONDS = 0.05
MAX_WAITERS_PER_TENANT = 20_000
WAITER_BYTES = 16 << 10
"""A waiting claim counts as one more waiter for each such share of its arguments."""
HUNG_SECONDS = 3
TICKS_UNTIL_HUNG = 12

logger = logging.getLogger("foureyes")

Wake = asyncio.Future[ActionView | None]
"""Gives the action if this process committed it, and None if the waiter must read again."""

_WAKING_TYPES = [
    kind.TYPE
    for kind in (
        action_events.Approved,
        action_events.Rejected,
        action_events.Cancelled,
        action_events.Expired,
        PolicyApplied,
        TokenRevoked,
    )
]


class Feed:
    """Nobody who waits here holds a connection: one task polls the heads for all of them.

    That poll is also the process's watch on the database.
    """

    def __init__(self, database: Database, witnesses: Witnesses) -> None:
        self.sizes: dict[str, int] = {}
        """How many events each tenant had at the last poll."""
        self.closing = False
        self.connected = False
        """Whether the database answered the last poll."""
        self.first_poll = asyncio.Event()
        """Set once `connected` and `sizes` mean something."""
        self._database, self._witnesses = database, witnesses
        self._waiters: dict[str, dict[Wake, Caller]] = {}
        self._claims: set[Wake] = set()
        self._waiting: Counter[str] = Counter()
        self._grown = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        # A thread of its own, so that no number of slow reads can delay it.
        thread = ThreadPoolExecutor(1, "feed")
        try:
            while True:
                try:
                    await self._follow(self._loop.run_in_executor(thread, self._poll))
                except DatabaseUnavailable as error:
                    self._lose(str(error))
                    # The pooled connections died with this one. No caller should find that out.
                    await self._loop.run_in_executor(thread, self._database.close)
                self.first_poll.set()
                await asyncio.sleep(POLL_SECONDS)
        finally:
            thread.shutdown(wait=False)

    @property
    def waiting(self) -> int:
        return self._waiting.total()

    def close(self) -> None:
        """End every wait, so that a server can shut down."""
        self.closing = True
        self._announce()
        for waiters in self._waiters.values():
            for wake in waiters:
                _resolve(wake, None)

    async def grown(self, tenant: str, size: int, timeout_seconds: float) -> int:
        """Wait until the tenant has more than `size` events, or time is up. Gives the size."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                while self.sizes.get(tenant, 0) <= size and not self.closing:
                    await self._grown.wait()
        return self.sizes.get(tenant, 0)

    @contextmanager
    def watching(self, caller: Caller, action_id: str, claim_bytes: int = 0) -> Iterator[Wake]:
        """Enter before reading the action, so that no change can fall in between."""
        weight = 1 + claim_bytes // WAITER_BYTES
        if self._waiting[caller.tenant] + weight > MAX_WAITERS_PER_TENANT:
            raise Unavailable("overloaded", "Too many requests are waiting here. Try again soon.")
        self._waiting[caller.tenant] += weight
        wake: Wake = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(action_id, {})
        waiters[wake] = caller
        if claim_bytes:
            self._claims.add(wake)
        try:
            yield wake
        finally:
            self._waiting[caller.tenant] -= weight
            self._claims.discard(wake)
            del waiters[wake]
            if not waiters:
                del self._waiters[action_id]

    def wake_claims(self, tenant: str, action_id: str) -> None:
        """Call just before submitting a vote. The claims then follow it into the same batch."""
        for wake, caller in self._waiters.get(action_id, {}).items():
            if wake in self._claims and caller.tenant == tenant:
                _resolve(wake, None)

    def deliver(self, committed: Committed) -> None:
        """In the thread that committed: spare a read to those who wait for its actions."""
        transaction = committed.transaction
        awaited = [each for each in transaction.left_pending if each in self._waiters]
        if awaited and self._loop is not None:
            actions = filter(None, map(transaction.workspace.action, awaited))
            views = [unmasked_view(transaction, action) for action in actions]
            self._loop.call_soon_threadsafe(self._deliver, views)

    def _deliver(self, actions: list[ActionView]) -> None:
        for action in actions:
            for wake, caller in self._waiters.get(action["id"], {}).items():
                is_its_agent = caller.is_agent and caller.principal == action["proposed_by"]
                _resolve(wake, action if is_its_agent else None)

    async def _follow(self, poll: asyncio.Future[tuple[dict[str, int], list[Envelope]]]) -> None:
        try:
            while not await _ends_in_time(poll):
                self._lose(f"no answer for {HUNG_SECONDS} seconds")
                self._database.give_up()
        finally:
            poll.cancel()
        sizes, waking = poll.result()
        if not self.connected and self.first_poll.is_set():
            logger.info("the database is back")
        self.connected, self._database.hung = True, False
        for envelope in waking:
            self._wake_for(envelope)
        if sizes != self.sizes:
            self.sizes = sizes
            self._announce()

    def _lose(self, cause: str) -> None:
        if self.connected:
            logger.warning("lost the database", extra={"cause": cause})
        self.connected = False

    def _announce(self) -> None:
        self._grown.set()
        self._grown = asyncio.Event()

    def _poll(self) -> tuple[dict[str, int], list[Envelope]]:
        waking: list[Envelope] = []
        with self._database.probe() as connection:
            sizes = log.sizes(connection)
            for tenant, size in sizes.items():
                if size != self.sizes.get(tenant) and size != self._witnesses[tenant].size:
                    self._witnesses[tenant].look(connection)
                if self._waiters and size > (seen := self.sizes.get(tenant, 0)):
                    query = select(events.c.envelope).where(
                        events.c.tenant == tenant,
                        events.c.type.in_(_WAKING_TYPES),
                        events.c.seq.between(seen, size - 1),
                    )
                    waking += map(decode_envelope, connection.scalars(query))
        return sizes, waking

    def _wake_for(self, envelope: Envelope) -> None:
        if envelope.action_id:
            for wake in self._waiters.get(envelope.action_id, ()):
                _resolve(wake, None)
            return
        for waiters in self._waiters.values():
            for wake, caller in waiters.items():
                revoked = caller.token_id == envelope.data.get("id")
                # An agent sees its own actions under every policy. A person may lose sight of one.
                if revoked or (envelope.type == PolicyApplied.TYPE and not caller.is_agent):
                    _resolve(wake, None)


async def _ends_in_time(work: asyncio.Future[Any]) -> bool:
    # Counted in ticks, so that a pause of this process is not blamed on the database.
    for _ in range(TICKS_UNTIL_HUNG):
        await asyncio.wait([work], timeout=HUNG_SECONDS / TICKS_UNTIL_HUNG)
        if work.done():
            return True
    return False


def _resolve(wake: Wake, action: ActionView | None) -> None:
    if not wake.done():
        wake.set_result(action)
