"""Who erased an event's payload, and why."""

from datetime import datetime

from typing_extensions import TypedDict

from foureyes.engine.reader import Reader
from projections.erasures import erased_by


class ErasureView(TypedDict):
    id: str
    seq: int
    time: datetime
    by: str
    approved_by: str | None
    reason: str | None


def erasure_of(reader: Reader, seq: int) -> ErasureView | None:
    """None if no erasure names the event. Only admins and auditors are told its reason."""
    if (by := erased_by(reader.workspace, [seq]).get(seq)) is None:
        return None
    envelope = reader.log.envelopes([by])[by]
    days = envelope.data.get("older_than_days")
    may_know = "admin" in reader.scope.grants or reader.scope.audits
    given = (reader.payload(by) or {}).get("reason") if may_know else None
    return {
        "id": envelope.data["id"],
        "seq": by,
        "time": envelope.time,
        "by": envelope.actor,
        "approved_by": envelope.data.get("approved_by"),
        "reason": given if days is None else f"It was older than {days:g} days.",
    }
