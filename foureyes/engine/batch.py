"""Commands, and running a batch of them: load what all of them need, then decide each in turn."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from authz.tokens import Caller
from foureyes.engine.transaction import Transaction
from foureyes.errors import Refusal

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
    """Gives each job's result or `Refusal`."""
    _load(transaction, jobs)
    return [_decide(transaction, job) for job in jobs]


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
