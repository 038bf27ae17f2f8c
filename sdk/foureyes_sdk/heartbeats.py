"""One thread that renews the leases of all running actions."""

import logging
import math
import threading
import time

from foureyes_sdk import wire
from foureyes_sdk.action import Action
from foureyes_sdk.channel import BlockingChannel, finish

log = logging.getLogger("foureyes_sdk")

BEATS_PER_LEASE = 3
MAX_SLEEP_SECONDS = 5.0


class Heartbeats:
    """A thread rather than a task, so that a tool which blocks its event loop keeps its lease."""

    def __init__(self, channel: BlockingChannel) -> None:
        self._channel = channel
        self._changed = threading.Condition(threading.Lock())
        self._running: dict[str, tuple[float, Action]] = {}
        self._wakes_at = math.inf
        self._working = False

    def start(self, action: Action) -> None:
        due = time.monotonic() + _interval(action)
        with self._changed:
            self._running[action.id] = (due, action)
            if not self._working:
                threading.Thread(target=self._work, name="foureyes-leases", daemon=True).start()
                self._working = True
            elif due < self._wakes_at:
                self._changed.notify()

    def stop(self, action: Action) -> None:
        with self._changed:
            self._running.pop(action.id, None)

    def _work(self) -> None:
        while True:
            with self._changed:
                now = time.monotonic()
                first = min((due for due, _ in self._running.values()), default=math.inf)
                self._wakes_at = min(first, now + MAX_SLEEP_SECONDS)
                self._changed.wait(self._wakes_at - now)
                if not self._running:
                    self._working = False
                    return
                now = time.monotonic()
                actions = [action for due, action in self._running.values() if due <= now]
            for action in actions:
                due = self._renew(action)
                with self._changed:
                    if action.id in self._running:
                        self._running[action.id] = (due, action)

    def _renew(self, action: Action) -> float:
        """Send one heartbeat and return when the next is due."""
        path = f"/v1/actions/{action.id}/heartbeat"
        try:
            answer = finish(
                self._channel.exchange(path, wire.encode({"claim_id": action.claim_id}))
            )
        except Exception:
            return time.monotonic() + min(1.0, _interval(action) / 4)
        if answer.status == 200:
            return time.monotonic() + _interval(action)
        if action.id in self._running:
            log.warning("Action %s lost its lease. Its result will be reported late.", action.id)
        return math.inf


def _interval(action: Action) -> float:
    return (action.lease_seconds or 300) / BEATS_PER_LEASE
