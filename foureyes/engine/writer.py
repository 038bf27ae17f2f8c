"""Group commit: whatever waits when one batch is done forms the next, with no fixed delay."""

import asyncio
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any, NamedTuple

from foureyes.engine.batch import Job
from foureyes.engine.committer import Committer, unavailable
from foureyes.errors import Unavailable
from ledger.database import LOCK_WAIT_SECONDS, DatabaseUnavailable, Locked

MAX_BATCH_JOBS = 256
MAX_BATCH_BYTES = 8 << 20
MAX_QUEUED_JOBS = 8192
MAX_QUEUED_BYTES = 128 << 20
MAX_COMMIT_SECONDS = 30
THREAD_TURN_SECONDS = 0.05
"""How long a busy tenant keeps its thread before other tenants may have it."""
WATCH_SECONDS = 0.25

Answer = asyncio.Future[Any] | Future[Any]


class _Waiting(NamedTuple):
    job: Job
    size_bytes: int
    since: float
    answer: Answer


class Writer:
    """One tenant's queue. Any thread may add to it, and one of `threads` commits it in order."""

    def __init__(self, committer: Committer, threads: Executor) -> None:
        self.committer, self._threads = committer, threads
        self._lock = threading.Lock()
        self._queue: deque[_Waiting] = deque()
        self._queued_bytes = 0
        self._batch: list[_Waiting] = []
        self._has_thread = False
        self._watched_by: asyncio.AbstractEventLoop | None = None

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._batch)

    def write(self, job: Job) -> Any:
        """Blocks until the job is durable."""
        answer: Future[Any] = Future()
        self._add(job, 0, answer)
        self._start()
        return answer.result()

    def submit(self, job: Job, size_bytes: int) -> asyncio.Future[Any]:
        """`write` for an event loop."""
        loop = asyncio.get_running_loop()
        self._add(job, size_bytes, answer := loop.create_future())
        if not self._has_thread:
            # Not at once, so that what else the loop has ready can join the same batch.
            loop.call_soon(self._start)
        if self._watched_by is not loop:
            self._watch(loop)
        return answer

    def _add(self, job: Job, size_bytes: int, answer: Answer) -> None:
        with self._lock:
            if len(self._queue) >= MAX_QUEUED_JOBS or self._queued_bytes > MAX_QUEUED_BYTES:
                raise Unavailable(
                    "overloaded", "Too many writes are waiting. Nothing was done: try again soon."
                )
            self._queue.append(_Waiting(job, size_bytes, time.monotonic(), answer))
            self._queued_bytes += size_bytes

    def _start(self) -> None:
        with self._lock:
            if self._has_thread or not self._queue:
                return
            self._has_thread = True
        self._threads.submit(self._work)

    def _work(self) -> None:
        turn_ends = time.monotonic() + THREAD_TURN_SECONDS
        while jobs := self._take():
            try:
                outcomes = self.committer.commit(jobs, self._take)
            except Locked:
                outcomes = []
            except BaseException as error:
                outcomes = [error] * len(self._batch)
            _answer(self._end_batch(len(outcomes)), outcomes)
            if not outcomes:
                self._fail_overdue()
            if time.monotonic() > turn_ends:
                with suppress(RuntimeError):  # The process is stopping, so finish here.
                    self._threads.submit(self._work)
                    return

    def _take(self) -> list[Job]:
        """Move what waits into the batch, as far as it has room. Gives the jobs that were added."""
        with self._lock:
            batch, queue, before = self._batch, self._queue, len(self._batch)
            room_bytes = MAX_BATCH_BYTES - sum([each.size_bytes for each in batch])
            while queue and len(batch) < MAX_BATCH_JOBS and room_bytes > 0:
                batch.append(waiting := queue.popleft())
                room_bytes -= waiting.size_bytes
                self._queued_bytes -= waiting.size_bytes
            self._has_thread = bool(batch)
            return [each.job for each in batch[before:]]

    def _end_batch(self, ran: int) -> list[_Waiting]:
        """Gives the jobs that ran. The rest go back to the front of the queue."""
        with self._lock:
            batch, self._batch = self._batch, []
            self._queue.extendleft(reversed(batch[ran:]))
            self._queued_bytes += sum([each.size_bytes for each in batch[ran:]])
        return batch[:ran]

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        """One timer for all the jobs: a timer each would cost more than queueing them does."""
        self._watched_by = loop if self.waiting else None
        if self._watched_by:
            loop.call_later(WATCH_SECONDS, self._watch, loop)
            self._fail_overdue()
            if (batch := self._batch) and time.monotonic() - batch[0].since > MAX_COMMIT_SECONDS:
                _fail([each for each in batch if asyncio.isfuture(each.answer)])

    def _fail_overdue(self) -> None:
        overdue = []
        with self._lock:
            while self._queue and time.monotonic() - self._queue[0].since > LOCK_WAIT_SECONDS:
                overdue.append(self._queue.popleft())
                self._queued_bytes -= overdue[-1].size_bytes
        _fail(overdue)


def _fail(late: list[_Waiting]) -> None:
    if late := [each for each in late if not each.answer.done()]:
        cause = DatabaseUnavailable("a write waited too long for its tenant's lock or disk")
        _answer(late, [unavailable(cause)] * len(late))


def _answer(batch: list[_Waiting], outcomes: list[Any]) -> None:
    by_loop = defaultdict(list)
    for waiting, outcome in zip(batch, outcomes, strict=True):
        if isinstance(waiting.answer, Future):
            _settle([(waiting.answer, outcome)])
        else:
            by_loop[waiting.answer.get_loop()].append((waiting.answer, outcome))
    for loop, answers in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed, and nobody waits.
            loop.call_soon_threadsafe(_settle, answers)


def _settle(answers: Iterable[tuple[Answer, Any]]) -> None:
    for answer, outcome in answers:
        if answer.done():
            continue
        if isinstance(outcome, BaseException):
            answer.set_exception(outcome)
        else:
            answer.set_result(outcome)
