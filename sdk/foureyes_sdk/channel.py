"""How a caller, plain or async, waits for the server.

The SDK's logic is written once, as coroutines over a `Channel`. A blocking channel never suspends
them, so `finish` can run them in a thread that has no event loop.
"""

import asyncio
import random
import time
from collections.abc import Coroutine, Iterator
from typing import Any, NamedTuple, TypeVar

from foureyes_sdk import background
from foureyes_sdk.batching import Batcher
from foureyes_sdk.errors import Unavailable, UsageError
from foureyes_sdk.http import Answer

T = TypeVar("T")


class Channel(NamedTuple):
    batcher: Batcher
    blocks: bool
    """Whether the batcher belongs to the background loop, and the caller's thread waits for it."""

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Do the work on the batcher's event loop."""
        if not self.blocks:
            return await work
        future = background.start(work)
        try:
            return future.result()
        finally:
            future.cancel()  # In case the caller was interrupted.

    async def ask(
        self, path: str, body: bytes | None = None, extra_seconds: float = 0, *, retry: bool = True
    ) -> Answer:
        """GET or POST, and resend for a while if the server is away. Every route is repeatable."""
        batcher = self.batcher
        deadline = time.monotonic() + batcher.endpoint.retry_seconds * retry
        pauses = backoff()
        while True:
            try:
                if body is None:
                    return await self.run(batcher.exchange(path, None, extra_seconds))
                return await self.run(batcher.submit(path, body))
            except Unavailable as error:
                left = deadline - time.monotonic()
                if left <= 0:
                    raise
                await self.sleep(min(left, max(next(pauses), error.retry_after_seconds)))

    async def sleep(self, seconds: float) -> None:
        await self.run(asyncio.sleep(seconds))


def finish(steps: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends, such as one that uses only a blocking channel."""
    try:
        steps.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    except RuntimeError as error:
        # Python disguises a tool's StopIteration when it passes through a coroutine.
        if isinstance(error.__cause__, StopIteration) and str(error).startswith("coroutine"):
            raise error.__cause__ from None
        raise
    steps.close()
    raise UsageError("A synchronous call cannot await anything. Make the tool `async def`.")


def backoff() -> Iterator[float]:
    """Pauses that double up to a second, varied so that callers do not retry in step."""
    seconds = 0.02
    while True:
        yield seconds * random.uniform(0.5, 1)
        seconds = min(seconds * 2, 1.0)
