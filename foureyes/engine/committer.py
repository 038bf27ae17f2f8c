"""Committing a batch of commands as one transaction on one tenant. There is no other way to write.

The lock on the tenant's head orders its writers in every process, so the head cannot move between
loading and storing.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection

from approvals.events import ACTION_EVENTS
from foureyes.engine.batch import Job, run_batch
from foureyes.engine.reader import Cache
from foureyes.engine.transaction import Transaction
from foureyes.engine.witness import Witness
from foureyes.errors import Conflict, Unavailable
from ledger.appender import Appender, Head, lock_head
from ledger.database import Database, DatabaseUnavailable, Locked, commit
from ledger.envelope import decode_envelope
from ledger.log import DamagedLog, Log
from projections.events import NOTE_TYPES

MAX_CACHED_ROWS = 30_000
MAX_CACHED_PAYLOAD_BYTES = 8 << 20
MAX_CATCH_UP_EVENTS = 2000
"""Further behind than this, it costs less to start with an empty cache."""
LOCK_TURN_SECONDS = 0.5
"""A short wait for the lock, so that a locked tenant keeps no thread from the others."""

_EVERYDAY_TYPES = frozenset({*ACTION_EVENTS, *NOTE_TYPES})

logger = logging.getLogger("foureyes")


class Committed(NamedTuple):
    """A batch that is durable. Its transaction may be read, and only until the observer returns."""

    commands: int
    seconds: float
    transaction: Transaction


def unavailable(error: DatabaseUnavailable) -> Unavailable:
    logger.warning("the database is unavailable", extra={"cause": str(error)})
    return Unavailable(
        "database_unavailable",
        "The database is away, full or locked. Run nothing, and send the same request again soon.",
    )


def damaged(error: Exception) -> Conflict:
    return Conflict(
        "damaged_log", f"The log is damaged, and nothing changed: {error}. Run `foureyes verify`."
    )


class Committer:
    """Commits one tenant's batches, one at a time, and keeps its cache between them."""

    def __init__(
        self,
        database: Database,
        tenant: str,
        clock: Callable[[], datetime],
        witness: Witness,
        observers: list[Callable[[Committed], None]],
    ) -> None:
        self._database, self._tenant, self._clock = database, tenant, clock
        self._witness, self._observers = witness, observers
        self._kept: tuple[Head, Cache] | None = None

    def commit(self, jobs: list[Job], latecomers: Callable[[], list[Job]] = list) -> list[Any]:
        """Blocks until the batch is durable. Gives the result or exception of each job that ran.

        `latecomers` gives more jobs for the batch once the lock is won. The last jobs do not run if
        those before them read too much. Raises `Locked`, having done nothing, if the lock was not
        to be had.
        """
        jobs = list(jobs)
        try:
            return self._commit(jobs, latecomers)
        except Locked:
            raise
        except DatabaseUnavailable as error:
            return [unavailable(error)] * len(jobs)
        except Exception as error:
            if len(jobs) == 1:
                return [damaged(error) if isinstance(error, DamagedLog) else error]
        # Nothing was committed. Halve the batch until the command that failed stands alone.
        outcomes = self.commit(jobs[: len(jobs) // 2])
        with suppress(Locked):
            outcomes += self.commit(jobs[len(outcomes) :])
        return outcomes

    def _commit(self, jobs: list[Job], latecomers: Callable[[], list[Job]]) -> list[Any]:
        started = time.monotonic()
        with self._database.transaction(LOCK_TURN_SECONDS) as connection:
            head = lock_head(connection, self._tenant)
            cache = self._catch_up(connection, head) or Cache(connection, self._tenant)
            appender = Appender(head, self._clock())
            transaction = Transaction(connection, jobs[0].caller, appender, cache)
            self._witness.guard(transaction)
            jobs += latecomers()
            outcomes = run_batch(transaction, jobs)
            commit(connection)
            self._announce(head, Committed(len(outcomes), time.monotonic() - started, transaction))
        rows = cache.workspace.cached + cache.threads.cached + len(cache.payloads)
        rows += len(cache.plain_requests)
        if rows < MAX_CACHED_ROWS and cache.payload_bytes < MAX_CACHED_PAYLOAD_BYTES:
            self._kept = appender.head, cache
        return outcomes

    def _catch_up(self, connection: Connection, head: Head) -> Cache | None:
        """Take the cache, without what others have changed since. A failure then leaves none."""
        kept, self._kept = self._kept, None
        if kept is None or kept[0] == head:
            return kept and kept[1]
        known, cache = kept
        if known.generation != head.generation or head.size - known.size > MAX_CATCH_UP_EVENTS:
            return None
        tree = known.tree()
        action_ids: list[str | None] = []
        for leaf in Log(connection, self._tenant).leaves(known.size, head.size):
            tree.append(encoded := leaf.encode())
            envelope = decode_envelope(encoded)
            if envelope.type not in _EVERYDAY_TYPES:
                return None
            cache.threads.follow(envelope)
            cache.plain_requests.forget(envelope)
            action_ids += (envelope.action_id, envelope.data.get("compensates"))
        if tree.peaks != head.tree().peaks:
            return None
        self._witness.extended(known, head)
        cache.workspace.forget(action_ids)
        return cache

    def _announce(self, base: Head, committed: Committed) -> None:
        try:
            self._witness.committed(base, committed.transaction)
            for observe in self._observers:
                observe(committed)
        except Exception:
            # The batch is durable. To raise would have it run again.
            logger.exception("a commit could not be announced")
