"""One process's connections and background threads."""

import asyncio
import os

from foureyes_sdk.batching import LoopChannel
from foureyes_sdk.channel import Answer, BlockingChannel, Endpoint
from foureyes_sdk.heartbeats import Heartbeats
from foureyes_sdk.outbox import LateReports, Notes
from foureyes_sdk.reports import never_started


class Link:
    def __init__(self, endpoint: Endpoint) -> None:
        self.pid = os.getpid()
        self.blocking = BlockingChannel(endpoint)
        self.heartbeats = Heartbeats(self.blocking)
        self.notes = Notes(self.blocking)
        self.late_reports = LateReports(self.blocking)
        self._loops: dict[asyncio.AbstractEventLoop, LoopChannel] = {}

    def on_loop(self) -> LoopChannel:
        """The channel of the running event loop."""
        loop = asyncio.get_running_loop()
        channel = self._loops.get(loop)
        if channel is None:
            for ended in [other for other in list(self._loops) if other.is_closed()]:
                self._loops.pop(ended, None)
            channel = self._loops[loop] = LoopChannel(self.blocking.endpoint, self._give_back)
        return channel

    def _give_back(self, answer: Answer) -> None:
        """Settle a claim that was won for a caller who has gone, so that nobody has to."""
        action = answer.body
        if isinstance(action, dict) and action.get("execute"):
            self.late_reports.put(never_started(action["id"], action["claim_id"]))
