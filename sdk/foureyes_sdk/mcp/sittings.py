"""Conversations for a host that names none, since MCP has no notion of one."""

import os
import time
from collections import OrderedDict
from typing import NamedTuple

IDLE_SECONDS = 3600
MAX_CALLS = 400
"""A conversation that outgrew the server's limit on history would send every call to a person."""


class _Sitting(NamedTuple):
    conversation_id: str
    calls: int
    last_call_at: float


class Sittings:
    """Each end user's calls are one conversation, until it has paused or grown for long."""

    def __init__(self) -> None:
        self._by_user: OrderedDict[str | None, _Sitting] = OrderedDict()
        """The longest idle first."""

    def conversation_id(self, user: str | None) -> str:
        """For a call that this end user makes now."""
        now, sittings = time.monotonic(), self._by_user
        while sittings and next(iter(sittings.values())).last_call_at <= now - IDLE_SECONDS:
            sittings.popitem(last=False)
        sitting = sittings.pop(user, None)
        if sitting is None or sitting.calls >= MAX_CALLS:
            sitting = _Sitting(f"mcp-chat-{os.urandom(8).hex()}", 0, now)
        sittings[user] = _Sitting(sitting.conversation_id, sitting.calls + 1, now)
        return sitting.conversation_id
