"""Notes and late reports, sent in the background until the server takes them."""

import asyncio
import atexit
import functools
import logging
import os
import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import NamedTuple

from foureyes_sdk import background
from foureyes_sdk.channel import Channel, backoff
from foureyes_sdk.errors import ApiError, Unavailable, Undelivered
from foureyes_sdk.reports import Report
from foureyes_sdk.request import Request

log = logging.getLogger("foureyes_sdk")

EXIT_SECONDS = 15.0
NOTES_FIRST_SECONDS = 1.0
MAX_BATCH_NOTES = 1000
MAX_BATCH_BYTES = 4 * 2**20
MAX_QUEUED_BYTES = 64 * 2**20


class _Queued(NamedTuple):
    note: bytes
    request: Request
    is_turn: bool


class _Awaited(NamedTuple):
    """A delivery that the next calls of a request wait for."""

    sent: Future[None]
    is_evidence: bool
    """Whether a policy may read it: a user's turn, or a result."""


class Outbox:
    def __init__(self, channel: Channel) -> None:
        """`channel` is for use on the background loop."""
        self._channel = channel
        self._changed = threading.Condition()
        self._notes: list[_Queued] = []
        self._notes_sent: Future[None] | None = None
        self._turn = asyncio.Lock()  # One delivery at a time, which keeps notes in order.
        self._queued_bytes = 0
        self._unsent: Counter[str] = Counter()
        self._lost: Counter[str] = Counter()
        self._server_is_away = False
        self._awaited: dict[object, set[_Awaited]] = {}
        """By each of `_histories`."""
        self._lost_turns: dict[object, object] = {}
        """For each history whose newest turn was not recorded, why."""
        if not _open and "multiprocessing.util" in sys.modules:
            # A multiprocessing child leaves without running atexit handlers.
            sys.modules["multiprocessing.util"].Finalize(None, _flush_open, exitpriority=0)
        _open.add(self)

    def put_note(self, note: bytes, request: Request, *, is_turn: bool) -> None:
        """A full queue waits for room, or drops the note if the server is away."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._queued_bytes <= MAX_QUEUED_BYTES or self._server_is_away
            )
            if self._queued_bytes > MAX_QUEUED_BYTES:
                self._lose("notes", 1, why := "the server is away and the queue is full")
                if is_turn:
                    self._lost_turns[request.history] = why
                return
            self._queued_bytes += len(note)
            self._unsent["notes"] += 1
            self._notes.append(_Queued(note, request, is_turn))
            if len(self._notes) == 1:
                self._notes_sent = background.start(self._send_notes())
            if self._notes_sent is not None:
                self._await(request, _Awaited(self._notes_sent, is_turn))

    def put_report(self, report: Report, request: Request | None = None) -> None:
        """Needs no bound: while the server is away no tool starts, so no new reports arise."""
        with self._changed:
            self._unsent["results"] += 1
            sent = background.start(self._send_report(report))
            if request is not None:
                self._await(request, _Awaited(sent, is_evidence=True))

    async def arrived(self, channel: Channel, request: Request) -> None:
        """Wait until the server has all that a policy may read for the request's next call.

        Raises Unavailable otherwise: the call could be allowed on a "yes" that was taken back.
        """
        if self._awaited:
            with self._changed:
                due = {each for name in _histories(request) for each in self._awaited.get(name, ())}
            if due := {each for each in due if not each.sent.done()}:
                await channel.run(self._wait_for(due))
        if self._lost_turns and (why := self._lost_turns.get(request.history)):
            raise Unavailable(
                f"The user's last message was not recorded ({why}), so no call can be judged "
                "until they write again."
            )

    async def _wait_for(self, due: set[_Awaited]) -> None:
        # Other notes get a moment, so that a trace reads in order.
        waits = {each: asyncio.wrap_future(each.sent) for each in due}
        await asyncio.wait(waits.values(), timeout=NOTES_FIRST_SECONDS)
        if not (evidence := [wait for each, wait in waits.items() if each.is_evidence]):
            return
        endpoint = self._channel.batcher.endpoint
        _, late = await asyncio.wait(evidence, timeout=endpoint.retry_seconds)
        if late and not self._server_is_away:  # It may only be slow.
            _, late = await asyncio.wait(late, timeout=endpoint.timeout_seconds)
        if late:
            raise endpoint.unavailable("earlier messages or results have yet to reach it")

    def _await(self, request: Request, awaited: _Awaited) -> None:
        def forget(name: object, _: Future[None]) -> None:
            with self._changed:
                self._awaited[name].remove(awaited)
                if not self._awaited[name]:
                    del self._awaited[name]

        for name in _histories(request):
            if awaited not in self._awaited.setdefault(name, set()):
                self._awaited[name].add(awaited)
                awaited.sent.add_done_callback(functools.partial(forget, name))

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

    async def _record(self, notes: list[_Queued]) -> None:
        """Halves the notes until a request can hold them, or the one that is refused is found."""
        size, half = sum(len(each.note) for each in notes), len(notes) // 2

        async def send() -> None:
            body = b'{"events":[%b]}' % b",".join(each.note for each in notes)
            (await self._channel.batcher.exchange("/v1/events", body)).checked()

        if not half or (len(notes) <= MAX_BATCH_NOTES and size <= MAX_BATCH_BYTES):
            refusal = await self._until_answered(send)
            if not (half and refusal and refusal.status in (400, 413, 422)):
                for each in notes:
                    if each.is_turn:
                        self._note_turn(each.request, refusal)
                return self._settle("notes", len(notes), size, refusal)
        await self._record(notes[:half])
        return await self._record(notes[half:])

    def _note_turn(self, request: Request, refusal: ApiError | None) -> None:
        # Any other refusal, such as of a token or an id, meets the call itself too.
        if refusal and refusal.status in (400, 413):
            self._lost_turns[request.history] = refusal
        elif refusal is None and self._lost_turns:
            self._lost_turns.pop(request.history, None)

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


def _histories(request: Request) -> set[object]:
    return {request.history, (request.id, request.on_behalf_of)}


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
