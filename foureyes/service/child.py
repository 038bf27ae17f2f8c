"""Starting one of our own modules as a child process, and being sure that it ends."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ledger import codec

READ_BYTES = 256 << 10


class Child(NamedTuple):
    output: asyncio.StreamReader
    exit_code: Callable[[], Awaitable[int]]


@asynccontextmanager
async def running_child(message: dict[str, Any], *module: str) -> AsyncIterator[Child]:
    """It gets `message` as a line of JSON. Its input closes with the block or this process."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", *module),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        limit=READ_BYTES,
    )
    assert child.stdin and child.stdout
    try:
        child.stdin.write(codec.dumps(message) + b"\n")
        yield Child(child.stdout, child.wait)
    finally:
        child.stdin.close()
        with suppress(ProcessLookupError):
            child.kill()
