"""Renews the leases of running actions, so that the server knows their tools are still at work."""

import asyncio
import logging
import time
from contextlib import suppress

from foureyes_sdk import background, wire
from foureyes_sdk.action import Action
from foureyes_sdk.errors import Unavailable
from foureyes_sdk.http import Http

log = logging.getLogger("foureyes_sdk")

BEATS_PER_LEASE = 3
TICK_SECONDS = 0.1


class Heartbeats:
    """Works on the background loop, so that a tool which blocks its own loop keeps its lease."""

    def __init__(self, http: Http) -> None:
        self._http = http
        self._running: dict[str, Action] = {}
        self._renewals: dict[str, asyncio.Task[None]] = {}
        self._tick_is_due = False

    def start(self, action: Action) -> None:
        # Most tools end before the next tick, and cost no more than this entry.
        self._running[action.id] = action
        if not self._tick_is_due:
            self._tick_is_due = True
            background.start(self._tick())

    def stop(self, action: Action) -> None:
        self._running.pop(action.id, None)

    async def _tick(self) -> None:
        await asyncio.sleep(TICK_SECONDS)
        self._tick_is_due = False
        self._renewals = {
            id: self._renewals.get(id) or asyncio.create_task(self._renew(action))
            for id, action in self._running.copy().items()
        }

    async def _renew(self, action: Action) -> None:
        path, body = (
            f"/v1/actions/{action.id}/heartbeat",
            wire.encode({"claim_id": action.claim_id}),
        )
        interval = (action.lease_seconds or 300) / BEATS_PER_LEASE
        due = time.monotonic() + interval - TICK_SECONDS
        while action.id in self._running:
            with suppress(Unavailable):
                if time.monotonic() >= due:
                    answer = await self._http.exchange(path, body)
                    if answer.status != 200 and action.id in self._running:
                        self.stop(action)
                        log.warning("Action %s lost its lease. It will report late.", action.id)
                    due = time.monotonic() + interval
            await asyncio.sleep(min(1.0, interval / 4))
