"""Running a server's heavy work in a child process, where it takes no time from the writes.

A job is a module-level function of a service, a caller and its own arguments. It goes down a pipe,
pickled, to `foureyes.worker`.
"""

import asyncio
import os
import pickle
import sys
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from authz.tokens import Caller
from foureyes.errors import Refusal, Unavailable
from foureyes.job_pipe import KEEP_PRIORITY, LENGTH
from foureyes.service.service import Service

MAX_JOBS_PER_TENANT = 4
READ_BYTES = 256 << 10
PAUSE_SECONDS = 0.02

Result = TypeVar("Result")


class _Turns:
    def __init__(self, at_once: int, at_once_per_tenant: int) -> None:
        self._running = asyncio.Semaphore(at_once)
        self._shares = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(at_once_per_tenant)
        )
        self._jobs: Counter[str] = Counter()

    def require_room(self, tenant: str) -> None:
        if self._jobs[tenant] >= MAX_JOBS_PER_TENANT:
            raise Unavailable(
                "overloaded",
                f"{MAX_JOBS_PER_TENANT} long jobs like this one are under way. Try again soon.",
            )

    @asynccontextmanager
    async def turn(self, tenant: str) -> AsyncIterator[None]:
        self.require_room(tenant)
        self._jobs[tenant] += 1
        try:
            async with self._shares[tenant], self._running:
                yield
        finally:
            self._jobs[tenant] -= 1


class Children:
    """For the event loop's thread. One tenant's jobs always leave room for another's."""

    def __init__(self) -> None:
        self.answers = _Turns(2, 1)
        # Apart, because a download lasts as long as its client takes.
        self.downloads = _Turns(4, 3)


_children: WeakKeyDictionary[Service, Children] = WeakKeyDictionary()


def children(service: Service) -> Children:
    return _children.setdefault(service, Children())


async def run_in_child(
    service: Service,
    caller: Caller,
    job: Callable[..., Result],
    *arguments: object,
    writes: bool = False,
) -> Result:
    """Gives the job's result, or raises its `Refusal`.

    One that `writes` keeps its priority: writers must not wait for a process that is kept waiting.
    """
    async with (
        children(service).answers.turn(caller.tenant),
        aclosing(_output(service, caller, job, arguments, writes=writes)) as output,
    ):
        answers: list[Result] = [each async for each in output]
        return answers[0]


async def stream_from_child(
    service: Service, caller: Caller, job: Callable[..., Iterator[bytes]], *arguments: object
) -> AsyncIterator[bytes]:
    """A refusal is raised here. If the job breaks off later, its chunks raise."""

    async def chunks() -> AsyncIterator[bytes]:
        async with (
            children(service).downloads.turn(caller.tenant),
            aclosing(_output(service, caller, job, arguments)) as output,
        ):
            first = await anext(output)
            yield b""
            yield first
            async for chunk in output:
                if service.feed.closing:
                    raise Unavailable("stopping", "The server is stopping. Try again soon.")
                yield chunk
                if service.waiting_writes:
                    await asyncio.sleep(PAUSE_SECONDS)  # Which slows its reads of the log too.

    await anext(started := chunks())
    return started


async def _output(
    service: Service,
    caller: Caller,
    job: Callable[..., object],
    arguments: tuple[object, ...],
    *,
    writes: bool = False,
) -> AsyncGenerator[Any]:
    """The job's answer, and then any further bytes. The child ends with this, or this process."""
    message = pickle.dumps((service.settings, caller, job, arguments))
    try:
        # Ours to remove, because a child that is killed leaves its files.
        scratch = TemporaryDirectory(prefix="foureyes-job-", ignore_cleanup_errors=True)
        child = await _start(scratch.name, writes=writes)
    except OSError as error:
        raise Unavailable(
            "broke_off", f"The work could not start: {error.strerror}. Tell the server's operator."
        ) from None
    assert child.stdin and child.stdout
    broke_off = Unavailable("broke_off", "The work broke off. See the server's log, and try again.")
    try:
        child.stdin.write(message)
        [length] = LENGTH.unpack(await child.stdout.readexactly(LENGTH.size))
        answer = pickle.loads(await child.stdout.readexactly(length))
        if isinstance(answer, Refusal):
            raise answer
        yield answer
        while chunk := await child.stdout.read(READ_BYTES):
            yield chunk
        if await child.wait():
            raise broke_off
    except asyncio.IncompleteReadError:
        raise broke_off from None
    finally:
        child.stdin.close()
        with suppress(ProcessLookupError):
            child.kill()
        scratch.cleanup()


async def _start(scratch: str, *, writes: bool) -> asyncio.subprocess.Process:
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "foureyes.worker", *[KEEP_PRIORITY] * writes),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "TMPDIR": scratch},
        limit=READ_BYTES,
    )
