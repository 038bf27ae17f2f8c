"""Joins the POSTs of concurrent calls into one request to the server's batch route."""

import asyncio
import contextvars
import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from foureyes_sdk import wire
from foureyes_sdk.http import Answer, Endpoint, Http

MAX_BATCH_CALLS = 100
MAX_BATCH_BYTES = 4 * 2**20
# The senders take equal shares, so that the server has one batch while we handle the other.
MAX_SENDERS = 2
MIN_SPLIT_CALLS = 8


class _Queued(NamedTuple):
    path: str
    body: bytes
    answer: asyncio.Future[Answer]


class Batcher(Http):
    """Belongs to one event loop. It never delays a call: a batch is whatever is queued by then."""

    def __init__(self, endpoint: Endpoint, abandoned: Callable[[Answer], None]) -> None:
        """`abandoned` is called with each answer whose caller was cancelled before reading it."""
        super().__init__(endpoint)
        self._abandoned = abandoned
        self._queue: deque[_Queued] = deque()
        self._senders = self._in_flight = 0
        self._tasks: set[asyncio.Task[None]] = set()

    async def submit(self, path: str, body: bytes) -> Answer:
        """Try one POST that may share a request with others. Raises Unavailable."""
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Answer] = loop.create_future()
        self._queue.append(_Queued(path, body, answer))
        # A sender with nothing in flight is about to take the queue, and needs no help with a few.
        will_be_taken = (
            self._senders and not self._in_flight and len(self._queue) <= MIN_SPLIT_CALLS
        )
        if self._senders < MAX_SENDERS and not will_be_taken:
            self._senders += 1
            task = loop.create_task(self._send_queued(), context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        try:
            return await answer
        except asyncio.CancelledError:
            if not answer.cancelled() and answer.exception() is None:
                self._abandoned(answer.result())
            raise

    async def _send_queued(self) -> None:
        try:
            while calls := self._take():
                self._in_flight += len(calls)
                try:
                    await self._send(calls)
                finally:
                    self._in_flight -= len(calls)
                # Those just answered have more to send, and need a turn to queue it.
                await asyncio.sleep(0)
        finally:
            self._senders -= 1

    def _take(self) -> list[_Queued]:
        """The next batch: this sender's share of all calls, within the server's limits."""
        calls: list[_Queued] = []
        size, share = 0, math.ceil((len(self._queue) + self._in_flight) / MAX_SENDERS)
        while self._queue and len(calls) < min(max(share, MIN_SPLIT_CALLS), MAX_BATCH_CALLS):
            size += len(self._queue[0].body)
            if calls and size > MAX_BATCH_BYTES:
                break
            call = self._queue.popleft()
            if not call.answer.cancelled():
                calls.append(call)
        return calls

    async def _send(self, calls: list[_Queued]) -> None:
        try:
            answers = await self._answers(calls)
        except Exception as error:
            for call in calls:
                if not call.answer.done():
                    call.answer.set_exception(error)
            return
        if answers is None:
            for call in calls:  # Alone, only the call that is at fault fails.
                await self._send([call])
            return
        for call, answer in zip(calls, answers, strict=True):
            if call.answer.cancelled():
                self._abandoned(answer)
            elif answer.is_transient:
                call.answer.set_exception(self.endpoint.unavailable(f"it answered {answer.status}"))
            else:
                call.answer.set_result(answer)

    async def _answers(self, calls: list[_Queued]) -> list[Answer] | None:
        """An answer for each call, or None if the batch was refused as a whole."""
        if len(calls) == 1:
            return [await self.exchange(calls[0].path, calls[0].body)]
        parts = (b'{"path":%b,"body":%b}' % (wire.encode(call.path), call.body) for call in calls)
        batch = await self.exchange("/v1/batch", b'{"calls":[%b]}' % b",".join(parts))
        if batch.status != 200 or len(batch.checked().get("answers", ())) != len(calls):
            return None
        return [Answer(item["status"], item["body"]) for item in batch.body["answers"]]
