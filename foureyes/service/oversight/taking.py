"""Sharing a queue: each reviewer takes the most urgent action that nobody has."""

from approvals import commands
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.service.actions.lifecycle import Act
from foureyes.service.actions.queries import list_queue
from projections.filters import QueueFilter


def next_free(reader: Reader, wanted: QueueFilter, after: str | None = None) -> str | None:
    """The id of the first that no colleague has: past `after`, if that is still in the queue."""
    found = list_queue(reader, wanted)["items"]
    ids = [each["id"] for each in found]
    for each in found[ids.index(after) + 1 :] if after in ids else found:
        if each["taken_by"] in (None, reader.caller.principal):
            return each["id"]
    return None


def take_next(
    transaction: Transaction, wanted: QueueFilter, after: str | None = None
) -> str | None:
    """Finds and takes it in one step, so that two reviewers never get the same one."""
    if action_id := next_free(transaction, wanted, after):
        Act(action_id, commands.Take(transaction.caller))(transaction)
    return action_id
