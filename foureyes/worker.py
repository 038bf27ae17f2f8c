"""The process in which a server runs one heavy job. See `foureyes.service.child`.

It writes the job's result or refusal, pickled, after its length. If the job gives chunks of bytes,
the first is that result, and the others follow as they are.
"""

import logging
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from foureyes import logs
from foureyes.errors import Refusal
from foureyes.job_pipe import KEEP_PRIORITY, LENGTH, STALL_SECONDS

NICENESS = 10
"""Not the lowest priority: a busy server must still be able to review a change to its policy."""


def give_way() -> None:
    """Let a server on this machine come before this process, for the rest of its life."""
    if sys.platform != "win32":
        os.nice(NICENESS)


def main() -> None:
    if KEEP_PRIORITY not in sys.argv:
        give_way()
        _leave_the_servers_share()
    logs.configure("warning")
    try:
        _work()
    except Exception:
        # Python's own traceback would put the values in the error's message in the server's log.
        logging.getLogger("foureyes").exception("a job failed")
        logging.shutdown()
        os._exit(1)
    os._exit(0)  # The server is waiting, and nothing here is worth tidying up.


def _work() -> None:
    # Only after giving way, because the imports alone keep a core busy for a third of a second.
    from foureyes.service.service import Service

    settings, caller, job, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    rest: Iterator[bytes] = iter(())
    try:
        answer = job(Service(settings), caller, *arguments)
        if isinstance(answer, Iterator):
            answer, rest = next(answer), answer
    except Refusal as refusal:
        answer = refusal
    pickled = pickle.dumps(answer)
    _write(LENGTH.pack(len(pickled)) + pickled)
    for chunk in rest:
        _write(chunk)


def _leave_the_servers_share() -> None:
    """Linux may share the cores among sessions first, and heed niceness only within each one.

    In the server's session, this process would spend the server's share and yield to no database.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.setsid()
            Path("/proc/self/autogroup").write_text(str(NICENESS))


def _write(chunk: bytes) -> None:
    stalled = threading.Timer(STALL_SECONDS, os._exit, [1])
    stalled.start()
    try:
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
    finally:
        stalled.cancel()


def _end_with_the_server() -> None:
    """Exit when stdin closes: the server has then died, or no longer wants the answer."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
