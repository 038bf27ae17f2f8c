"""Group commit: whatever is waiting when there is room goes into the next batch."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from ledger.database import LOCK_WAIT_SECONDS, Locked

MAX_BATCH_JOBS = 256
MAX_BATCH_BYTES = 8 << 20
MAX_QUEUED_JOBS = 8192
MAX_QUEUED_BYTES = 128 << 20
MAX_COMMIT_SECONDS = 30
WATCH_SECONDS = 0.25
# A batch has a cost of its own, which overlapping a smaller one would not win back.
MIN_OVERLAPPED_BYTES = 6 << 10

Job = TypeVar("Job")
Waiting = tuple[Job, int, float, asyncio.Future[Any]]
"""A job, its size in bytes, when it came, and its answer."""
Commit = Callable[[], Awaitable[Sequence[Any]]]
"""Ends when its batch is durable, with a value or an exception for each job."""


class QueueFull(Exception):
    """More is waiting than the writer accepts. The job was not started."""


class Stages(Protocol[Job]):
    @property
    def overlaps(self) -> bool:
        """Whether it is worth preparing one batch while the one before is being committed."""

    async def prepare(self, jobs: list[Job], size_bytes: int) -> Commit: ...


class _Batch(Generic[Job]):
    def __init__(self, waiting: list[Waiting[Job]], size_bytes: int) -> None:
        self.waiting, self.size_bytes = waiting, size_bytes
        self.prepared = asyncio.Event()
        self.task: asyncio.Task[bool]
        """Gives False if the batch must go back in line."""


class Writer(Generic[Job]):
    """Prepares and commits batches in order, and at most two at a time.

    If a commit raises `Locked`, its batch goes back in line. A job that waits too long fails with
    `overdue()`.
    """

    def __init__(self, stages: Stages[Job], overdue: Callable[[], Exception]) -> None:
        self._stages = stages
        self._overdue = overdue
        self._queue: deque[Waiting[Job]] = deque()
        self._queued_bytes = 0
        self._batches: deque[_Batch[Job]] = deque()
        self._start_is_due = False
        self._watched_by: asyncio.AbstractEventLoop | None = None

    @property
    def waiting(self) -> int:
        return len(self._queue) + sum(len(batch.waiting) for batch in self._batches)

    def submit(self, job: Job, size_bytes: int = 0) -> asyncio.Future[Any]:
        if len(self._queue) >= MAX_QUEUED_JOBS or self._queued_bytes > MAX_QUEUED_BYTES:
            raise QueueFull
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        self._queue.append((job, size_bytes, loop.time(), answer))
        self._queued_bytes += size_bytes
        if not self._start_is_due:
            self._start_is_due = True
            loop.call_soon(self._start, loop)
            if self._watched_by is not loop:
                self._watch(loop)
        return answer

    async def finish(self) -> None:
        """Wait until every accepted job is committed."""
        while self.waiting:
            await asyncio.sleep(0.01)

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        self._start_is_due = False
        overlaps = self._stages.overlaps
        if self._queue and not self._batches:
            # Callers answered together come back together. In halves, one half keeps Python busy
            # while the other keeps the database busy.
            halve = overlaps and self._queued_bytes >= 2 * MIN_OVERLAPPED_BYTES
            self._launch(loop, self._queued_bytes // 2 if halve else MAX_BATCH_BYTES)
        if overlaps and len(self._batches) == 1 and self._queued_bytes >= MIN_OVERLAPPED_BYTES:
            self._launch(loop, MAX_BATCH_BYTES)

    def _launch(self, loop: asyncio.AbstractEventLoop, most_bytes: int) -> None:
        waiting: list[Waiting[Job]] = []
        taken_bytes, most_bytes = 0, min(most_bytes, MAX_BATCH_BYTES)
        while self._queue and len(waiting) < MAX_BATCH_JOBS and taken_bytes < most_bytes:
            waiting.append(self._queue.popleft())
            taken_bytes += waiting[-1][1]
        self._queued_bytes -= taken_bytes
        earlier = self._batches[-1] if self._batches else None
        batch = _Batch(waiting, taken_bytes)
        batch.task = loop.create_task(self._run(loop, batch, earlier))
        self._batches.append(batch)

    async def _run(
        self, loop: asyncio.AbstractEventLoop, batch: _Batch[Job], earlier: _Batch[Job] | None
    ) -> bool:
        try:
            outcomes = await self._commit(batch, earlier)
        except Locked:
            if batch is self._batches[-1]:
                self._put_back()
                self._drop_overdue(loop.time())
                self._start(loop)
            return False
        except Exception as error:
            outcomes = [error] * len(batch.waiting)
        self._batches.remove(batch)
        self._start(loop)
        for (_, _, _, answer), outcome in zip(batch.waiting, outcomes, strict=True):
            if answer.done():
                continue
            if isinstance(outcome, Exception):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)
        return True

    async def _commit(self, batch: _Batch[Job], earlier: _Batch[Job] | None) -> Sequence[Any]:
        try:
            if earlier:
                await earlier.prepared.wait()
            commit = await self._stages.prepare(
                [each[0] for each in batch.waiting], batch.size_bytes
            )
        finally:
            batch.prepared.set()
            if earlier and not await earlier.task:
                raise Locked("the batch before met a lock")
        return await commit()

    def _put_back(self) -> None:
        while self._batches:
            batch = self._batches.pop()
            self._queue.extendleft(reversed(batch.waiting))
            self._queued_bytes += batch.size_bytes

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        """One timer for all the jobs: a timer each would cost more than queueing them does."""
        self._watched_by = loop if self.waiting else None
        if self.waiting:
            loop.call_later(WATCH_SECONDS, self._watch, loop)
            self._drop_overdue(loop.time())
            for batch in self._batches:
                if loop.time() - batch.waiting[0][2] > MAX_COMMIT_SECONDS:
                    for *_, answer in batch.waiting:
                        self._fail(answer)

    def _drop_overdue(self, now: float) -> None:
        while self._queue and now - self._queue[0][2] > LOCK_WAIT_SECONDS:
            _, size_bytes, _, answer = self._queue.popleft()
            self._queued_bytes -= size_bytes
            self._fail(answer)

    def _fail(self, answer: asyncio.Future[Any]) -> None:
        if not answer.done():
            answer.set_exception(self._overdue())
