"""Recorded conversations, one at a time, as what the user said and what the agent called."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

from authz.policy import NO_POLICY
from authz.terms import bare_name
from foureyes.engine.reader import Reader
from foureyes.errors import Invalid, Refusal
from foureyes.service.audit.imports.conversations import Converter
from foureyes.service.audit.imports.recordings import Piece, Unreadable
from foureyes.service.audit.imports.revisions import first_id
from foureyes.service.inputs import Note
from ledger import codec
from projections.results import as_data, words_in
from projections.threads import is_from_user


class Made(NamedTuple):
    """A call that was made. `result` is None unless it succeeded."""

    tool: str
    arguments: dict[str, Any]
    status: str | None
    result: Any


Transcript = list[str | Made]
"""Each text is a message of the user's."""

_Seqs = dict[str, int]
"""By the id of a note, the event that has its newest form."""


def imported(reader: Reader, agent: str | None) -> tuple[str, Iterator[Transcript]]:
    """The agent's name, which may be left out if only one has imported calls, and its chats."""
    reader.scope.require("admin", "audit")
    by_agent: dict[str, dict[Any, _Seqs]] = defaultdict(lambda: defaultdict(dict))
    callers = set()
    for envelopes in reader.log.pages(0, reader.log.head().size):
        for each in envelopes:
            if each.type == "tool_call" or is_from_user(each):
                chat = each.data.get("conversation_id") or each.request_id, each.on_behalf_of
                name = bare_name(each.owner or "")
                by_agent[name][chat][first_id(each.data["id"])] = each.seq
                if each.type == "tool_call":
                    callers.add(name)
    wanted = [agent.removeprefix("agent:")] if agent else sorted(callers)
    if not callers:
        remedy = "Run `foureyes import FILE` first, or name the file here."
        raise Invalid("invalid_input", f"No call was imported into {reader.tenant}. {remedy}")
    if len(wanted) > 1 or wanted[0] not in callers:
        names = ", ".join(sorted(callers)[:10])
        raise Invalid("invalid_input", f"Calls were imported for {names}. Name one with --agent.")
    return wanted[0], (_stored(reader, seqs) for seqs in by_agent[wanted[0]].values())


def in_file(pieces: Iterable[Piece], error_prefix: str) -> Iterator[Transcript]:
    """What an import of these would give. A bad one ends the reading, as it would skew counts."""
    converter = Converter(NO_POLICY, "agent:any", b"", datetime.now(UTC), error_prefix)

    def notes() -> Iterator[Note]:
        try:
            for piece in pieces:
                try:
                    yield from converter.notes(piece.parse())
                except Refusal as refusal:
                    raise Invalid("bad_file", f"line {piece.line}: {refusal.detail}") from None
        except Unreadable as error:
            raise Invalid("bad_file", f"line {error.line}: {error}") from None

    for _, chat in groupby(notes(), lambda note: (note.conversation_id, note.on_behalf_of)):
        yield _transcript(
            (note.name if note.type == "tool_call" else None, note.status, note.body)
            for note in chat
            if note.type != "message" or note.name == "user"
        )


def _stored(reader: Reader, notes: _Seqs) -> Transcript:
    seqs = list(notes.values())
    envelopes, payloads = reader.log.envelopes(seqs), dict(reader.log.payloads(seqs))
    return _transcript(
        (envelopes[seq].tool, envelopes[seq].data.get("status"), codec.loads(payloads[seq])["body"])
        for seq in seqs
        if seq in payloads
    )


def _transcript(notes: Iterable[tuple[str | None, str | None, Any]]) -> Transcript:
    """Each note is given as its tool, if it is a call, its status and its body."""
    steps: Transcript = []
    for tool, status, body in notes:
        if tool is None:
            steps.append(words_in(body) or "")
        elif isinstance(body, dict) and isinstance(arguments := body.get("arguments"), dict):
            result = as_data(body.get("result")) if status == "succeeded" else None
            steps.append(Made(tool, arguments, status, result))
    return steps
