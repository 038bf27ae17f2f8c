"""Notes: what a runtime only records."""

from datetime import datetime
from typing import Literal, get_args

import msgspec

from approvals.events import Event
from projections.workspace import SEPARATOR

NoteType = Literal["intent", "model_call", "step", "tool_call", "message"]
NOTE_TYPES: tuple[NoteType, ...] = get_args(NoteType)


class Noted(Event, frozen=True):
    """The data of every type of note."""

    id: str
    occurred_at: datetime | None = None
    name: str | None = None
    status: str | None = None
    duration_ms: float | None = None
    model: str | None = None
    prompt_version: str | None = None
    usage: dict[str, int] | None = None


class Seen(msgspec.Struct, gc=False):
    seq: int | None = None


def note_key(owner: str | None, note_id: str) -> str:
    return f"note{SEPARATOR}{owner}{SEPARATOR}{note_id}"
