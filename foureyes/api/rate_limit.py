"""A ceiling on the calls that one principal makes in a second."""

from time import monotonic

from foureyes.service.terms import Caller
from foureyes.web.problems import RateLimited

MAX_DEAD_TOKENS = 16_384


class RateLimit:
    """Counts calls in windows of one second. Use it only on the event loop's thread."""

    def __init__(self, calls_a_second: int) -> None:
        self._most = calls_a_second
        self._window_ends = 0.0
        self._calls: dict[tuple[str, str | None], int] = {}
        self._dead_tokens: set[str | None] = set()

    def count(self, caller: Caller) -> None:
        if (now := monotonic()) >= self._window_ends:
            self._window_ends, self._calls = now + 1, {}
        dead = caller.token_id in self._dead_tokens
        key = caller.tenant, caller.token_id if dead else caller.principal
        calls = self._calls[key] = self._calls.get(key, 0) + 1
        if calls > self._most:
            raise RateLimited(
                "rate_limited",
                f"{caller.principal} is past {self._most:,} calls a second. Nothing was done: "
                "send it again in a second, or have the operator raise FOUREYES_RATE_LIMIT.",
            )

    def disown(self, caller: Caller) -> None:
        """Count a refused token apart, so that it cannot use up its replacement's calls."""
        if len(self._dead_tokens) >= MAX_DEAD_TOKENS:
            self._dead_tokens.clear()
        self._dead_tokens.add(caller.token_id)
