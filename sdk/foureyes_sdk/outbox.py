"""Notes and late results, delivered by a background thread until the server takes them."""

import atexit
import logging
import os
import sys
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from concurrent.futures import Future
from itertools import islice
from typing import Any, Generic, TypeVar

from foureyes_sdk.channel import BlockingChannel, backoff, finish
from foureyes_sdk.errors import ApiError, Unavailable, Undelivered
from foureyes_sdk.reports import Report

log = logging.getLogger("foureyes_sdk")
T = TypeVar("T")

EXIT_SECONDS = 15.0
IDLE_SECONDS = 5.0
MAX_BATCH_NOTES = 1000
MAX_BATCH_BYTES = 4 * 2**20
MAX_QUEUED_BYTES = 64 * 2**20


class Outbox(ABC, Generic[T]):
    contents: str

    def __init__(self, channel: BlockingChannel) -> None:
        self._channel = channel
        self._changed = threading.Condition()
        self._queue: deque[T] = deque()
        self._queue_sent = _promise()
        self._unsent = 0
        self._lost = 0
        self._stalled = False
        self._working = False
        _flush_at_exit(self)

    def put(self, item: T) -> Future[None]:
        """Queue an item. The future is done when the server has taken or refused it."""
        with self._changed:
            self._queue.append(item)
            self._unsent += 1
            if not self._working:
                threading.Thread(target=self._work, name="foureyes-outbox", daemon=True).start()
                self._working = True
            self._changed.notify_all()
            return self._queue_sent

    def flush(self, deadline: float) -> str | None:
        """Wait for the queue to empty. Says what is missing since the last flush, if anything."""
        with self._changed:
            self._changed.wait_for(lambda: not self._unsent, deadline - time.monotonic())
            lost, self._lost = self._lost, 0
            if lost or self._unsent:
                return f"{self.contents}: {self._unsent} still unsent, {lost} refused or dropped"
            return None

    @abstractmethod
    def _send_first(self, items: deque[T]) -> int:
        """Deliver some items from the front and return how many. Raises Unavailable."""

    def _lose(self, count: int, why: object) -> None:
        log.error("%d of the %s for foureyes were not recorded: %s", count, self.contents, why)
        with self._changed:
            self._lost += count

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._queue, IDLE_SECONDS):
                    self._working = False
                    return
                items, self._queue = self._queue, deque()
                sent, self._queue_sent = self._queue_sent, _promise()
            self._send_all(items)
            sent.set_result(None)

    def _send_all(self, items: deque[T]) -> None:
        pauses = backoff()
        while items:
            try:
                count = self._send_first(items)
            except Exception as error:
                if not self._stalled:
                    log.warning("The %s will be sent again. %s", self.contents, error)
                self._stalled = True
                asked = error.retry_after_seconds if isinstance(error, Unavailable) else 0
                time.sleep(max(next(pauses), asked))
                continue
            self._stalled = False
            for _ in range(count):
                items.popleft()
            with self._changed:
                self._unsent -= count
                self._changed.notify_all()


class Notes(Outbox[bytes]):
    contents = "notes"
    _queued_bytes = 0

    def put(self, item: bytes) -> Future[None]:
        """When the queue is full, wait for room, unless the server is away."""
        with self._changed:
            while self._queued_bytes > MAX_QUEUED_BYTES and not self._stalled:
                self._changed.wait(0.1)
            if self._queued_bytes > MAX_QUEUED_BYTES:
                self._lose(1, "the server is away and the queue is full")
                return self._queue_sent
            self._queued_bytes += len(item)
            return super().put(item)

    def _send_first(self, items: deque[bytes]) -> int:
        batch: list[bytes] = []
        size = 0
        for note in islice(items, MAX_BATCH_NOTES):
            if batch and size + len(note) > MAX_BATCH_BYTES:
                break
            batch.append(note)
            size += len(note)
        self._record(batch)
        with self._changed:
            self._queued_bytes -= size
        return len(batch)

    def _record(self, batch: list[bytes]) -> None:
        try:
            body = b'{"events":[%b]}' % b",".join(batch)
            finish(self._channel.exchange("/v1/events", body)).checked()
        except ApiError as error:
            if len(batch) == 1 or error.status not in (400, 413, 422):
                self._lose(len(batch), error)
                return
            # The server takes all or nothing, and one bad note should not cost the others.
            self._record(batch[: len(batch) // 2])
            self._record(batch[len(batch) // 2 :])


class LateReports(Outbox[Report]):
    """Needs no bound: while the server is away no tool starts, so no new results arise."""

    contents = "results"

    def _send_first(self, items: deque[Report]) -> int:
        try:
            finish(items[0].send(self._channel))
        except ApiError as error:
            self._lose(1, f"action {items[0].action_id} ({items[0].outcome}): {error}")
        return 1


def flush(outboxes: list[Outbox[Any]], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    missing = [problem for outbox in outboxes if (problem := outbox.flush(deadline))]
    if missing:
        raise Undelivered(f"Not everything reached foureyes ({'; '.join(missing)}). See the log.")


def _promise() -> Future[None]:
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()  # Many callers share it, so none may cancel it.
    return future


_open: weakref.WeakSet[Outbox[Any]] = weakref.WeakSet()


def _flush_open() -> None:
    outboxes = list(_open)
    _open.clear()
    try:
        flush(outboxes, EXIT_SECONDS)
    except Undelivered as error:
        log.error("%s", error)


def _flush_at_exit(outbox: Outbox[Any]) -> None:
    if not _open and "multiprocessing.util" in sys.modules:
        # A multiprocessing child leaves without running atexit handlers.
        sys.modules["multiprocessing.util"].Finalize(None, _flush_open, exitpriority=0)
    _open.add(outbox)


atexit.register(_flush_open)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)
