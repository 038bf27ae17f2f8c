"""Importing recorded conversations as notes, without getting in the way of live writes."""

import time
from collections.abc import Iterable
from typing import Any

from typing_extensions import TypedDict

from authz.terms import bare_name
from authz.tokens import Caller, check_principal
from foureyes.errors import Invalid, Refusal, suggestion
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.audit.imports.conversations import Converter
from foureyes.service.audit.imports.recordings import Piece, Unreadable
from foureyes.service.audit.imports.revisions import revisions
from foureyes.service.inputs import Note
from foureyes.service.service import Service
from ledger import codec

MAX_NAMED_ERRORS = 20
BATCH_NOTES = 500
BATCH_CHARACTERS = 1 << 20
# While others write, the lock is held briefly and for a small share of the time.
SHARED_BATCH_NOTES = 20
SHARED_PAUSE_FACTOR = 9
SHARED_MEMORY_SECONDS = 2


class BadLine(TypedDict):
    line: int
    message: str


class Imported(TypedDict):
    """`recorded` and `duplicates` count notes. `errors` names the first of the `bad` lines.

    `revised` counts those of the recorded that were there already, but with less in them.
    """

    agent: str
    conversations: int
    tool_calls: int
    with_business_id: int
    recorded: int
    revised: int
    duplicates: int
    bad: int
    errors: list[BadLine]


def import_conversations(
    service: Service,
    caller: Caller,
    pieces: Iterable[Piece],
    agent: str | None = None,
    error_prefix: str = "Error",
) -> Imported:
    """Records the conversations, and blocks until it has. A bad one is left out whole."""
    with service.read(caller) as reader:
        reader.scope.require("admin")
        policy, now = reader.policy, reader.now
    agents = [agent.removeprefix("agent:")] if agent else policy.agents
    if not agents:
        raise Invalid(
            "invalid_input",
            f"Nothing was imported: no policy of the tenant {caller.tenant} names an agent. "
            "Check the tenant and apply its policy, or give --agent (`agent` over HTTP).",
        )
    if len(agents) > 1:
        raise Invalid(
            "invalid_input",
            f"The policy has several agents: {', '.join(agents[:10])}. "
            "Say whose conversations these are, with --agent (`agent` over HTTP).",
        )
    owner = check_principal(f"agent:{agents[0]}")
    # Notes are known again by their agent, so a second run under the right name would double them.
    if policy.agents and not policy.permissions.roles(owner) and agents[0] not in policy.agents:
        raise Invalid(
            "invalid_input",
            f"Nothing was imported: the policy names no agent {agents[0]!r}."
            f"{suggestion(agents[0], policy.agents)} Correct the name, or add it to `members`.",
        )
    converter = Converter(policy, owner, service.token_secret, now, error_prefix)
    importer = _Importer(service, caller, converter)
    try:
        for piece in pieces:
            try:
                notes = converter.notes(piece.parse())
            except Refusal as refusal:
                importer.refuse(piece.line, refusal.detail)
            else:
                importer.add(notes, len(piece.text))
    except Unreadable as error:
        importer.refuse(error.line, f"{error} Nothing after it was read.")
    importer.flush()
    return importer.report


def import_values(
    service: Service, caller: Caller, conversations: list[Any], agent: str | None, error_prefix: str
) -> Imported:
    """Imports conversations that are parsed already. Errors give their places as lines."""
    texts = (codec.dumps(each).decode() for each in conversations)
    pieces = (Piece(number, text) for number, text in enumerate(texts, 1))
    return import_conversations(service, caller, pieces, agent, error_prefix)


class _Importer:
    def __init__(self, service: Service, caller: Caller, converter: Converter) -> None:
        self._service, self._caller = service, caller
        self._owner, self._digest = converter.owner, converter.digest
        self._notes: list[Note] = []
        self._characters = 0
        self._events = self._all_events()
        self._shared_until = 0.0
        self.report: Imported = {
            "agent": bare_name(self._owner),
            "conversations": 0,
            "tool_calls": 0,
            "with_business_id": 0,
            "recorded": 0,
            "revised": 0,
            "duplicates": 0,
            "bad": 0,
            "errors": [],
        }

    def refuse(self, line: int, message: str) -> None:
        self.report["bad"] += 1
        if self.report["bad"] <= MAX_NAMED_ERRORS:
            self.report["errors"].append({"line": line, "message": message})

    def add(self, notes: list[Note], characters: int) -> None:
        self.report["conversations"] += 1
        self.report["tool_calls"] += sum(note.type == "tool_call" for note in notes)
        self.report["with_business_id"] += sum(note.business_id is not None for note in notes)
        self._notes += notes
        self._characters += characters
        if len(self._notes) >= BATCH_NOTES or self._characters >= BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        notes, self._notes, self._characters = self._notes, [], 0
        recorded = self._record(notes)
        if recorded < len(notes):
            with self._service.read(self._caller) as reader:
                fuller = revisions(reader, self._owner, notes, self._digest)
            revised = self._record(fuller)
            self.report["revised"] += revised
            recorded += revised
        self.report["recorded"] += recorded
        self.report["duplicates"] += len(notes) - recorded

    def _record(self, notes: list[Note]) -> int:
        """Writes the notes in commits that leave room for others. Gives how many were new."""
        done = recorded = 0
        while done < len(notes):
            if (events := self._all_events()) != self._events:
                self._shared_until = time.monotonic() + SHARED_MEMORY_SECONDS
            shared = time.monotonic() < self._shared_until
            batch = notes[done : done + (SHARED_BATCH_NOTES if shared else 2 * BATCH_NOTES)]
            command, started = RecordNotes(self._owner, batch), time.monotonic()
            result = self._service.write(self._caller, command)
            if shared:
                time.sleep(min((time.monotonic() - started) * SHARED_PAUSE_FACTOR, 0.5))
            self._events, done = events + result["recorded"], done + len(batch)
            recorded += result["recorded"]
        return recorded

    def _all_events(self) -> int:
        """Counts the events of every tenant, because on SQLite they all share one lock."""
        return sum(self._service.tenants().values())
