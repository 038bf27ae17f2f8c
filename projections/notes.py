"""Which notes have been recorded, so that one that is sent again is dropped."""

import msgspec

from projections.summaries import SEPARATOR, Kind


class Seen(msgspec.Struct, array_like=True, gc=False):
    seq: int | None = None


NOTES = Kind("note", Seen)
"""By `note_key`."""


def note_key(owner: str | None, note_id: str) -> str:
    return f"{owner}{SEPARATOR}{note_id}"
