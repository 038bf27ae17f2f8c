"""All that one client has in one process: its connections, its heartbeats and its outbox."""

import asyncio
import functools

from foureyes_sdk.batching import Batcher
from foureyes_sdk.channel import Channel
from foureyes_sdk.heartbeats import Heartbeats
from foureyes_sdk.http import Answer, Endpoint
from foureyes_sdk.outbox import Outbox
from foureyes_sdk.reports import never_started
from foureyes_sdk.turns import Turns

MAX_CONVERSATIONS = 1024


class Link:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        in_background = Batcher(endpoint, self._give_back)
        self.blocking = Channel(in_background, blocks=True)
        self.heartbeats = Heartbeats(in_background)
        self.outbox = Outbox(Channel(in_background, blocks=False))
        self.turns = functools.lru_cache(MAX_CONVERSATIONS)(lambda _: Turns(endpoint.key))
        """By `Request.history`."""
        self._loops: dict[asyncio.AbstractEventLoop, Channel] = {}

    def on_loop(self) -> Channel:
        """The channel of the running event loop."""
        loop = asyncio.get_running_loop()
        if (channel := self._loops.get(loop)) is None:
            for ended in [other for other in list(self._loops) if other.is_closed()]:
                self._loops.pop(ended, None)
            batcher = Batcher(self.endpoint, self._give_back)
            channel = self._loops[loop] = Channel(batcher, blocks=False)
        return channel

    def _give_back(self, answer: Answer) -> None:
        """Settle a claim that was won for a caller who has gone, so that nobody has to."""
        action = answer.body
        if isinstance(action, dict) and action.get("execute"):
            self.outbox.put_report(never_started(action["id"], action["claim_id"]))
