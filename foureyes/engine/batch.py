"""Commands, and running a batch of them: load what all of them need, then decide each in turn."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from authz.tokens import Caller
from foureyes.engine.transaction import Transaction
from foureyes.errors import Refusal

MAX_BATCH_PAYLOAD_BYTES = 32 << 20
STORE_AHEAD_EVENTS = 12
"""Events are sent in parts of this size, so that the database works while the rest is decided."""

Result = TypeVar("Result")


class Command(Generic[Result]):
    """A use case that says what it needs, so that deciding it runs no statement.

    Any function of a `Transaction` is a command too. That suits the rare ones, such as an erasure,
    which run queries of their own as they go.
    """

    def needs(self, transaction: Transaction) -> Iterator[None]:
        """Want what `__call__` will read. Yield to have it loaded, if more follows from it."""
        raise NotImplementedError

    def __call__(self, transaction: Transaction) -> Result:
        """Runs a second time if its batch was rolled back for another command's failure."""
        raise NotImplementedError


class Job(NamedTuple):
    caller: Caller
    command: Callable[[Transaction], Any]


def run_batch(transaction: Transaction, jobs: list[Job]) -> list[Any]:
    """Load, decide and store. Gives each job's result or `Refusal`.

    It stops early once it has read many large payloads.
    """
    _load(transaction, jobs)
    outcomes, workspace = [], transaction.workspace
    most_bytes = transaction.cache.payload_bytes + MAX_BATCH_PAYLOAD_BYTES
    try:
        for job in jobs:
            if transaction.head.buffered >= STORE_AHEAD_EVENTS:
                workspace.store_ahead()
            outcomes.append(_decide(transaction, job))
            if transaction.cache.payload_bytes > most_bytes:
                break
        workspace.store()
    except Exception:
        # What follows a failure fails too, and would hide its cause.
        with suppress(Exception):
            workspace.backlog.wait()
        raise
    return outcomes


def _load(transaction: Transaction, jobs: list[Job]) -> None:
    for caller in {job.caller for job in jobs}:
        transaction.want_admission(caller)
    needs = [command.needs(transaction) for _, command in jobs if isinstance(command, Command)]
    while needs:
        needs = [each for each in needs if next(each, "done") is None]
        transaction.load()


def _decide(transaction: Transaction, job: Job) -> Any:
    try:
        transaction.admit(job.caller)
        return job.command(transaction)
    except Refusal as refusal:
        return refusal.with_traceback(None)
