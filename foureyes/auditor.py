"""The child process in which a server exports or verifies. See `foureyes.service.offload`.

It reads one line of JSON. It writes a line that is a refusal or `null`, and then its output.
"""

import os
import sys
import threading
from collections.abc import Iterator
from itertools import chain
from typing import Any

from authz.errors import Refusal, Unavailable
from foureyes.service.evidence.exports import ExportRequest, export_chunks
from foureyes.service.service import Service, system
from foureyes.service.verification import verify_database
from foureyes.settings import Settings
from ledger import codec

STALL_SECONDS = 120
"""A client that stops reading would otherwise keep a snapshot of the database open for good."""


def main() -> None:
    job, out = codec.loads(sys.stdin.buffer.readline()), sys.stdout.buffer
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    chunks = _output(job)
    try:
        first = next(chunks)
    except Refusal as refusal:
        passing = isinstance(refusal, Unavailable)
        said = {"code": refusal.code, "detail": refusal.detail, "passing": passing}
        out.write(codec.dumps(said) + b"\n")
        return
    # Only now: until its first chunk, an export holds a lock that the server's timer needs too.
    _give_way()
    for chunk in chain([b"null\n", first], chunks):
        stalled = threading.Timer(STALL_SECONDS, os._exit, [1])
        stalled.start()
        try:
            out.write(chunk)
            out.flush()
        finally:
            stalled.cancel()


def _output(job: dict[str, Any]) -> Iterator[bytes]:
    service = Service(Settings(home=job["home"], database_url=job["database_url"]))
    if "export" in job:
        wanted = ExportRequest.model_validate(job["export"])
        yield from export_chunks(
            service, job["tenant"], wanted, job["recorded_at"], lambda *_: None
        )
    else:
        _give_way()
        caller = system(job["tenant"], "verify")
        yield codec.dumps(verify_database(service, caller, kept=job["kept"] or None))


def _give_way() -> None:
    if sys.platform != "win32":
        os.nice(19)


def _end_with_the_server() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
