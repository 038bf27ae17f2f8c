"""Running a batch of commands as one transaction on one tenant."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from approvals.events import Proposed
from authz.errors import Refusal, Unavailable
from authz.tokens import Caller
from foureyes.service.feed import Feed
from foureyes.service.session import Cache, Transaction
from foureyes.service.views import action_view
from ledger import bulk
from ledger.appender import Appender
from ledger.database import LOCK_WAIT_SECONDS, Database, DatabaseUnavailable, Locked, held
from ledger.schema import events

MAX_CACHED_ROWS = 30_000
MAX_CACHED_PAYLOAD_BYTES = 8 << 20
TURN_SECONDS = 0.5

_TYPE, _ACTION_ID = (events.c.keys().index(name) for name in ("type", "action_id"))

Result = TypeVar("Result")
logger = logging.getLogger("foureyes")


class Command(Generic[Result]):
    """A busy use case. Any function of a `Transaction` is a command too, with more round trips."""

    def want(self, transaction: Transaction) -> None:
        """Name what `__call__` will read. Called again if that loads an action."""

    def __call__(self, transaction: Transaction) -> Result:
        """May run a second time, after a neighbour in the batch has spoiled the first."""
        raise NotImplementedError


class Job(NamedTuple):
    caller: Caller
    command: Callable[[Transaction], Any]


class Committed(NamedTuple):
    """What a batch did, for metrics."""

    commands: int
    seconds: float
    event_types: Counter[str]
    decisions: Counter[str]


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
    ) -> None:
        self._observers = observers
        self._database = database
        self._tenant = tenant
        self._clock = clock
        self._feed = feed
        self._lock = threading.Lock()
        self._cache: Cache | None = None

    def commit(self, jobs: list[Job], *, patient: bool = True) -> list[Any]:
        """Blocks until the batch is durable. Gives each job's result or exception.

        Unless `patient`, it soon raises `Locked` if another holds the head, having done nothing.
        """
        seconds = LOCK_WAIT_SECONDS if patient else TURN_SECONDS
        try:
            with held(self._lock, seconds):
                return self._attempt(jobs, seconds)
        except DatabaseUnavailable as error:
            if isinstance(error, Locked) and not patient:
                raise
            return [unavailable(error)] * len(jobs)
        except Exception as error:
            if len(jobs) == 1:
                return [error]
            # Nothing was committed. Halve the batch until the bad command stands alone.
            return self.commit(jobs[: len(jobs) // 2]) + self.commit(jobs[len(jobs) // 2 :])

    def _attempt(self, jobs: list[Job], lock_wait_seconds: float) -> list[Any]:
        cache, self._cache = self._cache, None
        started = time.monotonic()
        with self._database.transaction(lock_wait_seconds) as connection:
            head = Appender(connection, self._tenant, self._clock)
            if cache is None or cache.head_state != head.state():
                cache = Cache(connection, self._tenant)
            transaction = Transaction(connection, jobs[0].caller, head, cache)
            types, decisions = _count_events(transaction)
            _prefetch(transaction, jobs)
            outcomes = [_run(transaction, job) for job in jobs]
            awaited = [
                action_view(transaction, action)
                for action_id in transaction.left_pending
                if self._feed.is_awaited(action_id)
                and (action := transaction.workspace.action(action_id))
            ]
            transaction.workspace.flush()
        # The batch is durable. An error from here on would be taken for a reason to run it again.
        try:
            if awaited:
                self._feed.deliver(awaited)
            for observe in self._observers:
                observe(Committed(len(jobs), time.monotonic() - started, types, decisions))
        except Exception:
            logger.exception("a commit could not be announced")
        rows = cache.workspace.cached + len(cache.payloads)
        if rows < MAX_CACHED_ROWS and cache.payload_bytes < MAX_CACHED_PAYLOAD_BYTES:
            cache.head_state, self._cache = head.state(), cache
        return outcomes


def _count_events(transaction: Transaction) -> tuple[Counter[str], Counter[str]]:
    """Counters of types and decisions, which fill as the transaction's events are stored."""
    types: Counter[str] = Counter()
    decisions: Counter[str] = Counter()
    workspace, drain = transaction.workspace, transaction.head.drain

    def counted() -> list[bulk.Write]:
        writes = drain()
        rows = next((rows for table, _, rows in writes if table is events), ())
        types.update([row[_TYPE] for row in rows])
        proposed = [workspace.action(r[_ACTION_ID]) for r in rows if r[_TYPE] == Proposed.TYPE]
        decisions.update([action.decision.status for action in proposed if action])
        return writes

    workspace.unstored_events = counted
    return types, decisions


def _prefetch(transaction: Transaction, jobs: list[Job]) -> None:
    for caller in {job.caller for job in jobs}:
        transaction.want_admission(caller)
    for _ in range(2):
        for caller, command in jobs:
            if isinstance(command, Command):
                transaction.caller = caller
                command.want(transaction)
        if not transaction.workspace.load():
            return


def _run(transaction: Transaction, job: Job) -> Any:
    try:
        transaction.admit(job.caller)
        return job.command(transaction)
    except Refusal as refusal:
        return refusal.with_traceback(None)
