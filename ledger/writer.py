"""Group commit: whatever is waiting when the last commit ends goes into the next."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, Generic, TypeVar

from ledger.database import LOCK_WAIT_SECONDS, Locked

MAX_BATCH_JOBS = 256
MAX_BATCH_BYTES = 8 << 20
MAX_QUEUED_JOBS = 8192
MAX_QUEUED_BYTES = 128 << 20
MAX_COMMIT_SECONDS = 30
WATCH_SECONDS = 0.25

Job = TypeVar("Job")
Waiting = tuple[Job, int, float, asyncio.Future[Any]]
"""A job, its size in bytes, when it came, and its answer."""


class QueueFull(Exception):
    """More is waiting than the writer accepts. The job was not started."""


class Writer(Generic[Job]):
    """Runs `commit` in a thread, one batch at a time.

    `commit` blocks until its batch is durable, and returns a value or an exception for each job.
    If it raises `Locked`, the batch goes back in line and the thread is free for other writers.
    A job that waits too long fails with `overdue()`.
    """

    def __init__(
        self,
        commit: Callable[[list[Job]], Sequence[Any]],
        threads: Executor,
        overdue: Callable[[], Exception],
    ) -> None:
        self._commit = commit
        self._threads = threads
        self._overdue = overdue
        self._queue: deque[Waiting[Job]] = deque()
        self._queued_bytes = 0
        self._batch: list[Waiting[Job]] = []
        self._task: asyncio.Task[None] | None = None
        self._watched_by: asyncio.AbstractEventLoop | None = None

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._batch)

    def submit(self, job: Job, size_bytes: int = 0) -> asyncio.Future[Any]:
        if len(self._queue) >= MAX_QUEUED_JOBS or self._queued_bytes > MAX_QUEUED_BYTES:
            raise QueueFull
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        self._queue.append((job, size_bytes, loop.time(), answer))
        self._queued_bytes += size_bytes
        if self._task is None:
            self._task = loop.create_task(self._run())
            if self._watched_by is not loop:
                self._watch(loop)
        return answer

    async def finish(self) -> None:
        """Wait until every accepted job is committed."""
        if self._task is not None:
            await self._task

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while self._queue:
                batch = self._batch = self._take()
                jobs = [each[0] for each in batch]
                try:
                    outcomes = await loop.run_in_executor(self._threads, self._commit, jobs)
                except Locked:
                    self._queue.extendleft(reversed(batch))
                    self._queued_bytes += sum(each[1] for each in batch)
                    self._drop_overdue(loop.time())
                    continue
                except Exception as error:
                    outcomes = [error] * len(jobs)
                for (_, _, _, answer), outcome in zip(batch, outcomes, strict=True):
                    if answer.done():
                        continue
                    if isinstance(outcome, Exception):
                        answer.set_exception(outcome)
                    else:
                        answer.set_result(outcome)
        finally:
            self._task, self._batch = None, []

    def _take(self) -> list[Waiting[Job]]:
        batch: list[Waiting[Job]] = []
        taken_bytes = 0
        while self._queue and len(batch) < MAX_BATCH_JOBS and taken_bytes < MAX_BATCH_BYTES:
            batch.append(self._queue.popleft())
            taken_bytes += batch[-1][1]
        self._queued_bytes -= taken_bytes
        return batch

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        """One timer for all the jobs: a timer each would cost more than queueing them does."""
        self._watched_by = loop if self._task else None
        if self._task:
            loop.call_later(WATCH_SECONDS, self._watch, loop)
            self._drop_overdue(loop.time())
            if self._batch and loop.time() - self._batch[0][2] > MAX_COMMIT_SECONDS:
                for *_, answer in self._batch:
                    self._fail(answer)

    def _drop_overdue(self, now: float) -> None:
        while self._queue and now - self._queue[0][2] > LOCK_WAIT_SECONDS:
            _, size_bytes, _, answer = self._queue.popleft()
            self._queued_bytes -= size_bytes
            self._fail(answer)

    def _fail(self, answer: asyncio.Future[Any]) -> None:
        if not answer.done():
            answer.set_exception(self._overdue())
