"""Recording notes: intents, model calls, steps, messages, and tool calls made elsewhere."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from typing_extensions import TypedDict

from foureyes.engine.batch import Command
from foureyes.engine.transaction import Transaction
from foureyes.service.grants.signing import without_grants
from foureyes.service.inputs import Note, Usage
from projections.events import Noted
from projections.notes import NOTES, note_key
from projections.requests import want_request


class Recorded(TypedDict):
    recorded: int
    duplicates: int


class _About(NamedTuple):
    owner: str
    tool: str | None
    request_id: str
    business_id: str | None
    related_ids: Sequence[str]
    on_behalf_of: str | None


class RecordNotes(Command[Recorded]):
    """`owner` is the agent whose notes they are."""

    def __init__(self, owner: str, notes: Sequence[Note]) -> None:
        self._owner, self._notes = owner, notes
        self._keys = [note_key(owner, note.id) for note in notes]

    def needs(self, transaction: Transaction) -> Iterator[None]:
        workspace = transaction.workspace
        for key in self._keys:
            workspace.want(NOTES, key)
        for note in self._notes:
            if note.alias:
                workspace.want(NOTES, note_key(self._owner, note.alias))
        names = {(note.request_id, note.on_behalf_of) for note in self._notes}
        requests = [_About(self._owner, None, each, None, (), user) for each, user in names]
        unloaded = [about for about in requests if not want_request(workspace, about)]
        yield
        for about in unloaded:
            want_request(workspace, about)

    def __call__(self, transaction: Transaction) -> Recorded:
        recorded = 0
        for key, note in zip(self._keys, self._notes, strict=True):
            if transaction.workspace.get(NOTES, key).seq is not None:
                continue
            tool = note.name if note.type == "tool_call" else None
            related = note.related_ids or ()
            transaction.record(
                Noted(
                    note.id,
                    note.occurred_at,
                    note.name,
                    note.status,
                    note.duration_ms,
                    note.model,
                    note.prompt_version,
                    _tokens(note.usage) if note.usage else None,
                    note.conversation_id,
                    note.alias,
                ),
                None if note.body is None else {"body": without_grants(transaction, note.body)},
                about=_About(
                    self._owner, tool, note.request_id, note.business_id, related, note.on_behalf_of
                ),
                kind=note.type,
            )
            recorded += 1
        return {"recorded": recorded, "duplicates": len(self._notes) - recorded}


def _tokens(usage: Usage) -> dict[str, int]:
    sent = usage.input_tokens or usage.prompt_tokens or 0
    received = usage.output_tokens or usage.completion_tokens or 0
    total = usage.total_tokens or sent + received
    return {"input_tokens": sent, "output_tokens": received, "total_tokens": total}
