"""The SDK's one thread: an event loop for plain callers' requests, heartbeats and the outbox."""

import asyncio
import os
import socket
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        try:
            return await super().getaddrinfo(host, port, **options)
        except RuntimeError:  # Python is exiting, and no longer lends a thread.
            return socket.getaddrinfo(host, port, **options)


_loops: dict[int, _Loop] = {}
"""By process, because a forked child does not inherit the thread."""
_under_way: set[Future[Any]] = set()


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine on the background loop. Call it from any thread."""
    pid = os.getpid()
    if pid not in _loops:
        loop = _Loop()
        if _loops.setdefault(pid, loop) is loop:
            threading.Thread(target=loop.run_forever, name="foureyes", daemon=True).start()
        else:
            loop.close()
    future = asyncio.run_coroutine_threadsafe(work, _loops[pid])
    _under_way.add(future)  # A loop holds its tasks only weakly.
    future.add_done_callback(_under_way.discard)
    return future
