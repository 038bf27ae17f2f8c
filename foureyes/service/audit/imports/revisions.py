"""Notes that are imported again with more in them, such as facts or a result that came later.

The ledger changes nothing, so the fuller note is recorded too, under an id made from the first's.
"""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any

from authz.values import canonical, same
from foureyes.engine.reader import Reader
from foureyes.service.inputs import Note
from ledger.envelope import Envelope
from projections.notes import NOTES, note_key

_REVISED_ID = re.compile(r"(import_[0-9a-f]{32})\.[0-9a-f]{32}")


def content_hash(content: Any, after: str = "", role: str = "") -> str:
    """What an imported note's id is made from. Were it to change, a file would import twice."""
    text = canonical([after, role, content])
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:40]


def first_id(note_id: str) -> str:
    """The id of the note that this one revises, or else its own."""
    return revised[1] if (revised := _REVISED_ID.fullmatch(note_id)) else note_id


def revisions(
    reader: Reader, owner: str, notes: Sequence[Note], digest: Callable[[str], str]
) -> list[Note]:
    """Those of `notes` that say something that the recorded note of the same id does not."""
    keys = [note_key(owner, note.id) for note in notes]
    for key in keys:
        reader.workspace.want(NOTES, key)
    seqs = [reader.workspace.get(NOTES, key).seq or 0 for key in keys]
    envelopes = reader.log.envelopes(set(seqs))
    reader.want_payloads(seqs)
    revised = []
    for note, seq in zip(notes, seqs, strict=True):
        payload = reader.payload(seq)
        old, new = _recorded_parts(envelopes[seq], payload), _parts(note)
        differing = {name for name in new if not same(new[name], old.get(name))}
        # Ids get reused. With another user or time, it is another event and replaces nothing.
        conflicts = differing & old.keys() & {"user", "time"}
        # What was erased must not come back.
        if differing and (payload is not None or "user" in conflicts):
            note_id = f"{note.id}{'-' if conflicts else '.'}{digest(content_hash(new))}"
            revised.append(note.model_copy(update={"id": note_id}))
    return revised


def _parts(note: Note) -> dict[str, Any]:
    return _given(note.on_behalf_of, note.occurred_at, note.status, note.body)


def _recorded_parts(envelope: Envelope, payload: Any) -> dict[str, Any]:
    time = envelope.data.get("occurred_at")
    body = payload["body"] if payload else {}
    status = envelope.data.get("status")
    return _given(envelope.on_behalf_of, time and datetime.fromisoformat(time), status, body)


def _given(
    user: str | None, time: datetime | None, status: str | None, body: Any
) -> dict[str, Any]:
    """The fields that may differ between two imports of a note, where the recording has them."""
    parts = {
        "user": user,
        "time": time and str(time.timestamp()),
        "status": None if status == "unknown" else status,
        "facts": body.get("facts"),
        "result": body.get("result"),
    }
    return {name: value for name, value in parts.items() if value is not None}
