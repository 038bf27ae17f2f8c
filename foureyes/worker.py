"""The process in which a server runs heavy work: a job on stdin, and its answer on stdout."""

import os
import sys
import threading
from contextlib import closing
from typing import Any

import msgspec

from authz import errors
from authz.tokens import Caller
from foureyes.service.rollout.importing import import_conversations
from foureyes.service.rollout.policy_cases import run_cases
from foureyes.service.rollout.recordings import Piece
from foureyes.service.rollout.simulation import Candidate, give_way, simulate
from foureyes.service.service import Service
from foureyes.settings import Settings
from ledger import codec


def main() -> None:
    line = sys.stdin.buffer.readline()
    threading.Thread(target=_end_with_the_server, daemon=True).start()

    try:
        answer = {"result": _work(sys.argv[1], **codec.loads(line))}
    except errors.Refusal as refusal:
        base = next(each for each in type(refusal).__mro__ if each.__module__ == errors.__name__)
        fields = {"code": refusal.code, "detail": refusal.detail, "extra": refusal.extra}
        answer = {"refusal": {"kind": base.__name__, **fields}}
    sys.stdout.buffer.write(codec.dumps(answer))


def _work(kind: str, settings: dict[str, Any], caller: list[Any], job: dict[str, Any]) -> Any:

    # An import takes the head lock, and writers must not wait for a process that is kept waiting.
    if kind != "import":
        give_way()
    if kind == "test":
        return run_cases(job["text"], job["cases"])
    asker = msgspec.convert(caller, Caller)
    with closing(Service(Settings(**settings))) as service:
        if kind == "import":
            texts = (codec.dumps(each).decode() for each in job.pop("conversations"))
            pieces = (Piece(number, text) for number, text in enumerate(texts, 1))
            return import_conversations(service, asker, pieces, **job)
        with service.read(asker) as reader:
            return simulate(reader, Candidate(**job))


def _end_with_the_server() -> None:
    """The server holds stdin open for as long as it wants the answer."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
