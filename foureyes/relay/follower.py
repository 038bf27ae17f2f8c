"""Followers, which pass a tenant's events on to one destination each.

A follower works in short turns. Any process may take the next, under a lease in the database.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from foureyes.errors import Refusal, Unavailable
from foureyes.service.delivery import following
from foureyes.service.delivery.cursors import Cursor, Standing
from foureyes.service.delivery.following import Progress
from foureyes.service.service import Reader, Service, system
from foureyes.service.terms import to_micros

DATABASE_THREADS = 4

Result = TypeVar("Result")
logger = logging.getLogger("foureyes")


class Store:
    """The service, on threads of the relay's own, so that no request waits behind a follower."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self._threads = ThreadPoolExecutor(DATABASE_THREADS, "relay")

    def now(self) -> int:
        return to_micros(self.service.clock())

    async def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, function, self.service, *arguments)

    async def read(self, tenant: str, query: Callable[[Reader], Result]) -> Result:
        def run(service: Service) -> Result:
            with service.read(system(tenant, "relay")) as reader:
                return query(reader)

        return await self.call(run)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Follower(ABC):
    """It keeps nothing in memory between turns: its place in the log is its stored cursor."""

    def __init__(self, store: Store, tenant: str, name: str) -> None:
        self.store, self.tenant, self.name = store, tenant, name

    def first_position(self, reader: Reader) -> int:
        return 0

    def has_work(self, standing: Standing, now: int) -> bool:
        is_due = standing.next_due is not None and standing.next_due <= now
        return is_due or standing.cursor.position < standing.size

    @abstractmethod
    async def turn(self, cursor: Cursor) -> Progress:
        """Do a bounded amount of work. It is done again if the process dies before it is saved."""


async def follow(follower: Follower, lease: timedelta) -> None:
    """Take turns until the follower has caught up or failed, or another process has its lease."""
    store = follower.store
    with suppress(Unavailable):
        while cursor := await store.call(following.take, follower.tenant, follower.name, lease):
            progress = await _under_lease(follower, cursor, lease)
            if progress is None or not await store.call(following.save, cursor, progress):
                return
            if progress.error and progress.error != cursor.error:
                about = {"tenant": cursor.tenant, "follower": cursor.name, "cause": progress.error}
                logger.warning("a follower is failing", extra=about)
            if progress.error or not progress.more:
                return


async def _under_lease(follower: Follower, cursor: Cursor, lease: timedelta) -> Progress | None:
    store, turn = follower.store, asyncio.create_task(_turn(follower, cursor))
    try:
        while not (await asyncio.wait([turn], timeout=lease.total_seconds() / 3))[0]:
            if not await store.call(following.renew, cursor, lease):
                return None
        return turn.result()
    except asyncio.CancelledError:
        # The server is stopping. What is nearly sent may finish, so that it is not sent twice.
        with suppress(Unavailable, TimeoutError):
            if (await asyncio.wait([turn], timeout=1))[0]:
                ending = store.call(following.save, cursor, turn.result())
                await asyncio.wait_for(ending, 1)
            else:
                await asyncio.wait_for(store.call(following.release, cursor), 1)
        raise
    finally:
        turn.cancel()


async def _turn(follower: Follower, cursor: Cursor) -> Progress:
    try:
        return await follower.turn(cursor)
    except Refusal as refusal:
        return Progress(cursor.position, error=refusal.detail)
    except Exception as error:
        # Only the type: the text of an exception may quote a URL, which may be a secret.
        return Progress(cursor.position, error=f"Unexpected {type(error).__name__}.")
