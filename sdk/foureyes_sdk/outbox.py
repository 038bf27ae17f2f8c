"""Notes and late reports, sent in the background until the server takes them."""

import asyncio
import atexit
import logging
import os
import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from foureyes_sdk import background
from foureyes_sdk.channel import Channel, backoff
from foureyes_sdk.errors import ApiError, Unavailable, Undelivered
from foureyes_sdk.reports import Report

log = logging.getLogger("foureyes_sdk")

EXIT_SECONDS = 15.0
MAX_BATCH_NOTES = 1000
MAX_BATCH_BYTES = 4 * 2**20
MAX_QUEUED_BYTES = 64 * 2**20


class Outbox:
    def __init__(self, channel: Channel) -> None:
        """`channel` is for use on the background loop."""
        self._channel = channel
        self._changed = threading.Condition()
        self._notes: list[bytes] = []
        self._notes_sent: Future[None] | None = None
        self._turn = asyncio.Lock()  # One delivery at a time, which keeps notes in order.
        self._queued_bytes = 0
        self._unsent: Counter[str] = Counter()
        self._lost: Counter[str] = Counter()
        self._server_is_away = False
        if not _open and "multiprocessing.util" in sys.modules:
            # A multiprocessing child leaves without running atexit handlers.
            sys.modules["multiprocessing.util"].Finalize(None, _flush_open, exitpriority=0)
        _open.add(self)

    def put_note(self, note: bytes) -> Future[None] | None:
        """The future is done once the note is taken or refused. A full queue waits for room."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._queued_bytes <= MAX_QUEUED_BYTES or self._server_is_away
            )
            if self._queued_bytes > MAX_QUEUED_BYTES:
                self._lose("notes", 1, "the server is away and the queue is full")
                return None
            self._queued_bytes += len(note)
            self._unsent["notes"] += 1
            self._notes.append(note)
            if len(self._notes) == 1:
                self._notes_sent = background.start(self._send_notes())
            return self._notes_sent

    def put_report(self, report: Report) -> None:
        """Needs no bound: while the server is away no tool starts, so no new reports arise."""
        with self._changed:
            self._unsent["results"] += 1
        background.start(self._send_report(report))

    def flush(self, seconds: float) -> None:
        """Wait for the queues to empty. Raises Undelivered for what is missing since last time."""
        with self._changed:
            self._changed.wait_for(lambda: not self._unsent.total(), seconds)
            lost, self._lost = self._lost, Counter()
            if missing := "; ".join(
                f"{kind}: {self._unsent[kind]} still unsent, {lost[kind]} refused or dropped"
                for kind in self._unsent + lost
            ):
                raise Undelivered(f"Not everything reached foureyes ({missing}). See the log.")

    async def _send_notes(self) -> None:
        async with self._turn:
            with self._changed:
                notes, self._notes = self._notes, []
            await self._record(notes)

    async def _record(self, notes: list[bytes]) -> None:
        """Halves the notes until a request can hold them, or the one that is refused is found."""
        size, half = sum(map(len, notes)), len(notes) // 2

        async def send() -> None:
            body = b'{"events":[%b]}' % b",".join(notes)
            (await self._channel.batcher.exchange("/v1/events", body)).checked()

        if not half or (len(notes) <= MAX_BATCH_NOTES and size <= MAX_BATCH_BYTES):
            refusal = await self._until_answered(send)
            if not (half and refusal and refusal.status in (400, 413, 422)):
                return self._settle("notes", len(notes), size, refusal)
        await self._record(notes[:half])
        return await self._record(notes[half:])

    async def _send_report(self, report: Report) -> None:
        refusal = await self._until_answered(lambda: report.send(self._channel))
        why = refusal and f"action {report.action_id} ({report.outcome}): {refusal}"
        self._settle("results", 1, 0, why)

    async def _until_answered(self, send: Callable[[], Awaitable[object]]) -> ApiError | None:
        """Gives the server's refusal, or None if it took what was sent."""
        pauses = backoff()
        while True:
            try:
                await send()
                return None
            except ApiError as refusal:
                return refusal
            except Exception as error:
                if not self._server_is_away:
                    log.warning("Notes and results will be sent again. %s", error)
                with self._changed:
                    self._server_is_away = True
                    self._changed.notify_all()
                asked = error.retry_after_seconds if isinstance(error, Unavailable) else 0
                await asyncio.sleep(max(next(pauses), asked))

    def _settle(self, kind: str, count: int, size: int, refusal: object) -> None:
        with self._changed:
            if refusal:
                self._lose(kind, count, refusal)
            self._unsent[kind] -= count
            self._queued_bytes -= size
            self._server_is_away = False
            self._changed.notify_all()

    def _lose(self, kind: str, count: int, why: object) -> None:
        log.error("%d of the %s for foureyes were not recorded: %s", count, kind, why)
        self._lost[kind] += count


_open: weakref.WeakSet[Outbox] = weakref.WeakSet()


def _flush_open() -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    while _open:
        try:
            _open.pop().flush(deadline - time.monotonic())
        except Undelivered as error:
            log.error("%s", error)


atexit.register(_flush_open)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)
