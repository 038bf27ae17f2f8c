"""Group commit: whatever is waiting when the last commit ends goes into the next."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, Generic, TypeVar

MAX_BATCH_JOBS = 256
MAX_BATCH_BYTES = 8 << 20
MAX_QUEUED_JOBS = 8192
MAX_QUEUED_BYTES = 128 << 20

Job = TypeVar("Job")


class QueueFull(Exception):
    """More is waiting than the writer accepts. The job was not started."""


class Writer(Generic[Job]):
    """Runs `commit` in a thread, one batch at a time.

    `commit` blocks until its batch is durable, and returns a value or an exception for each job.
    """

    def __init__(self, commit: Callable[[list[Job]], Sequence[Any]], threads: Executor) -> None:
        self._commit = commit
        self._threads = threads
        self._queue: deque[tuple[Job, int, asyncio.Future[Any]]] = deque()
        self._queued_bytes = 0
        self._task: asyncio.Task[None] | None = None

    def submit(self, job: Job, size_bytes: int = 0) -> asyncio.Future[Any]:
        if len(self._queue) >= MAX_QUEUED_JOBS or self._queued_bytes > MAX_QUEUED_BYTES:
            raise QueueFull
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        self._queue.append((job, size_bytes, answer))
        self._queued_bytes += size_bytes
        if self._task is None:
            self._task = loop.create_task(self._run())
        return answer

    async def finish(self) -> None:
        """Wait until every accepted job is committed."""
        if self._task is not None:
            await self._task

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while self._queue:
                jobs, answers = self._take()
                try:
                    outcomes = await loop.run_in_executor(self._threads, self._commit, jobs)
                except Exception as error:
                    outcomes = [error] * len(jobs)
                for answer, outcome in zip(answers, outcomes, strict=True):
                    if answer.cancelled():
                        continue
                    if isinstance(outcome, Exception):
                        answer.set_exception(outcome)
                    else:
                        answer.set_result(outcome)
        finally:
            self._task = None

    def _take(self) -> tuple[list[Job], list[asyncio.Future[Any]]]:
        jobs: list[Job] = []
        answers, taken_bytes = [], 0
        while self._queue and len(jobs) < MAX_BATCH_JOBS and taken_bytes < MAX_BATCH_BYTES:
            job, size_bytes, answer = self._queue.popleft()
            jobs.append(job)
            answers.append(answer)
            taken_bytes += size_bytes
        self._queued_bytes -= taken_bytes
        return jobs, answers
