"""Commands, and running several in turn in one transaction."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from authz.errors import Refusal
from authz.tokens import Caller
from foureyes.service.session import Transaction

Result = TypeVar("Result")


class Command(Generic[Result]):
    """A busy use case. Any function of a `Transaction` is a command too, with more round trips.

    It may run without the head's lock, so it calls `workspace.flush` before any query of its own.
    """

    def want(self, transaction: Transaction) -> None:
        """Name what `__call__` will read. Called again if that loads an action."""

    def __call__(self, transaction: Transaction) -> Result:
        """May run a second time, if the first was not stored."""
        raise NotImplementedError


class Job(NamedTuple):
    caller: Caller
    command: Callable[[Transaction], Any]


def run_batch(transaction: Transaction, jobs: list[Job]) -> list[Any]:
    """Gives each job's result or `Refusal`."""
    for caller in {job.caller for job in jobs}:
        transaction.want_admission(caller)
    for _ in range(2):
        for caller, command in jobs:
            if isinstance(command, Command):
                transaction.caller = caller
                command.want(transaction)
        if not transaction.workspace.load():
            break
    return [_run(transaction, job) for job in jobs]


def _run(transaction: Transaction, job: Job) -> Any:
    try:
        transaction.admit(job.caller)
        return job.command(transaction)
    except Refusal as refusal:
        return refusal.with_traceback(None)
