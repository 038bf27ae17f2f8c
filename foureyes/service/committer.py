"""Running a batch of commands as one transaction on one tenant.

A batch is normally decided in a thread, under the head's lock. While this process is the tenant's
only writer, it is instead drafted on the event loop, against the head as we last left it, and
stored only if that head has not moved. That saves round trips and hand-overs of the GIL, and lets
the next batch be decided while this one is being stored.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection

from authz.errors import Unavailable
from foureyes.service.batch import Command, Job, run_batch
from foureyes.service.evidence.witness import Witness
from foureyes.service.feed import Feed
from foureyes.service.session import Cache, Transaction
from foureyes.service.views import ActionView, action_view
from ledger import bulk
from ledger.appender import Appender, Head, lock_head
from ledger.database import LOCK_WAIT_SECONDS, Database, DatabaseUnavailable, Locked, held
from ledger.drafts import Drafts, NeedsLock
from ledger.writer import Commit

MAX_CACHED_ROWS = 30_000
MAX_CACHED_PAYLOAD_BYTES = 8 << 20
MAX_DRAFT_BYTES = 2 << 20
TURN_SECONDS = 0.5
# How many batches in a row must meet no other writer, and run no query, before drafting resumes.
CALM_BATCHES = 2

logger = logging.getLogger("foureyes")


class Committed(NamedTuple):
    """What a batch did, for metrics."""

    commands: int
    seconds: float
    event_types: list[str]
    decisions: list[str]


@dataclass(slots=True)
class _Decided:
    base: Head
    transaction: Transaction
    outcomes: list[Any]
    writes: list[bulk.Write]
    awaited: list[ActionView]
    started: float
    stored: asyncio.Future[bool] | None = None

    def stands_on(self, earlier: "_Decided") -> bool:
        """Whether it can be stored only after `earlier`, and so need not wait to hear of that."""
        return self.base == earlier.transaction.head.head != earlier.base


def unavailable(error: DatabaseUnavailable) -> Unavailable:
    logger.warning("the database is unavailable", extra={"cause": str(error)})
    return Unavailable(
        "database_unavailable",
        "The database is away, full or locked. Run nothing, and send the same request again soon.",
    )


class Committer:
    def __init__(
        self,
        database: Database,
        tenant: str,
        clock: Callable[[], datetime],
        feed: Feed,
        observers: list[Callable[[Committed], None]],
        threads: Executor,
        drafts: Drafts,
        witness: Witness,
    ) -> None:
        self._witness = witness
        self._drafts = drafts
        self._threads = threads
        self._observers = observers
        self._database = database
        self._tenant = tenant
        self._clock = clock
        self._feed = feed
        self._lock = threading.Lock()
        self._head: Head | None = None
        self._cache: Cache | None = None
        """True at `_head`."""
        self._calm = 0
        self._newest: _Decided | None = None
        """The batch last prepared, if it was drafted."""

    @property
    def overlaps(self) -> bool:
        return self._calm >= CALM_BATCHES

    def commit(self, jobs: list[Job], lock_wait_seconds: float = LOCK_WAIT_SECONDS) -> list[Any]:
        """Blocks until the batch is durable. Gives each job's result or exception.

        After a wait shorter than the usual one it raises `Locked`, having done nothing.
        """
        try:
            with held(self._lock, lock_wait_seconds):
                return self._under_the_lock(jobs, lock_wait_seconds)
        except DatabaseUnavailable as error:
            if isinstance(error, Locked) and lock_wait_seconds < LOCK_WAIT_SECONDS:
                raise
            return [unavailable(error)] * len(jobs)
        except Exception as error:
            if len(jobs) == 1:
                return [error]
            # Nothing was committed. Halve the batch until the bad command stands alone.
            return self.commit(jobs[: len(jobs) // 2]) + self.commit(jobs[len(jobs) // 2 :])

    async def prepare(self, jobs: list[Job], size_bytes: int) -> Commit:
        draft = None
        if self.overlaps:
            if size_bytes < MAX_DRAFT_BYTES and all(isinstance(j.command, Command) for j in jobs):
                draft = await self._draft(jobs)
            if draft is None:
                self._calm = 0
        earlier, self._newest = self._newest, draft
        if draft and earlier and earlier.stored and draft.stands_on(earlier):
            draft.stored = self._drafts.store(draft.base, draft.writes)
        return partial(self._finish, jobs, draft)

    async def _draft(self, jobs: list[Job]) -> _Decided | None:
        def decide(connection: Connection) -> _Decided | None:
            with held(self._lock, 0):
                if (
                    self._head is None
                    or self._cache is None
                    or self._head.size < self._witness.size
                ):
                    return None
                decided = self._decide(connection, self._head, jobs, locked=False)
                self._keep(decided.transaction)
            return decided

        # Whatever spoils a draft is met again under the lock, and dealt with there.
        try:
            return await self._drafts.run(decide)
        except (NeedsLock, DatabaseUnavailable):
            return None
        except Exception:
            logger.warning("a batch could not be drafted", exc_info=True)
            return None

    async def _finish(self, jobs: list[Job], draft: _Decided | None) -> list[Any]:
        if draft is not None:
            draft.stored = draft.stored or self._drafts.store(draft.base, draft.writes)
            try:
                if await draft.stored:
                    return self._announce(draft)
            except DatabaseUnavailable as error:
                self._calm = 0
                return [unavailable(error)] * len(jobs)
            self._calm = 0
        # A short wait, so that a locked tenant keeps no thread from the others.
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self.commit, jobs, TURN_SECONDS)

    def _under_the_lock(self, jobs: list[Job], seconds: float) -> list[Any]:
        with self._database.transaction(seconds) as connection:
            head = lock_head(connection, self._tenant)
            if not (alone := head == self._head):
                self._cache = None
            decided = self._decide(connection, head, jobs, locked=True)
            bulk.write(connection, decided.writes)
        self._keep(decided.transaction)
        self._calm = self._calm + 1 if alone and not decided.transaction.workspace.flushed else 0
        return self._announce(decided)

    def _decide(
        self, connection: Connection, head: Head, jobs: list[Job], *, locked: bool
    ) -> _Decided:
        started = time.monotonic()
        cache, self._cache = self._cache or Cache(connection, self._tenant), None
        appender = Appender(head, self._clock())
        transaction = Transaction(connection, jobs[0].caller, appender, cache, locked=locked)
        if locked:
            self._witness.guard(transaction)
        outcomes = run_batch(transaction, jobs)
        awaited = [
            action_view(transaction, action)
            for action_id in transaction.left_pending
            if self._feed.is_awaited(action_id) and (action := cache.workspace.action(action_id))
        ]
        writes = [*appender.drain(), *cache.workspace.drain()]
        return _Decided(
            head, transaction, outcomes, [each for each in writes if each[2]], awaited, started
        )

    def _keep(self, transaction: Transaction) -> None:
        cache, self._head = transaction.cache, transaction.head.head
        rows = cache.workspace.cached + len(cache.payloads)
        if rows < MAX_CACHED_ROWS and cache.payload_bytes < MAX_CACHED_PAYLOAD_BYTES:
            self._cache = cache

    def _announce(self, decided: _Decided) -> list[Any]:
        transaction, seconds = decided.transaction, time.monotonic() - decided.started
        try:
            self._witness.committed(decided.base, transaction)
            if decided.awaited:
                self._feed.deliver(decided.awaited)
            for observe in self._observers:
                counts = transaction.event_types, transaction.decisions
                observe(Committed(len(decided.outcomes), seconds, *counts))
        except Exception:
            # The batch is durable. To raise would have it run again.
            logger.exception("a commit could not be announced")
        return decided.outcomes
