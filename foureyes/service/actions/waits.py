"""Which actions wait for a person, for those who tell people so."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from sqlalchemy import func, select

from approvals import events
from approvals.action import Action
from foureyes.engine.reader import Reader
from ledger.envelope import Envelope
from projections.schema import actions

WAITING = ("pending", "unknown")
STARTS_OF_A_WAIT = [
    kind.TYPE for kind in (events.Proposed, events.Reassessed, events.Reported, events.Lost)
]


class Wait(NamedTuple):
    seq: int
    """Of the event that began it."""
    since: datetime
    action: Action


def oldest_wait(reader: Reader) -> int:
    """No wait that is still on began before this seq."""
    size = reader.log.head().size
    query = select(func.min(actions.c.seq)).where(
        actions.c.tenant == reader.tenant, actions.c.status.in_(WAITING)
    )
    oldest: int | None = reader.connection.scalar(query)
    return size if oldest is None else oldest


def still_waiting(reader: Reader, starts: Sequence[Envelope]) -> dict[int, Wait]:
    """By seq, the waits that these events began and that are still on."""
    starts = [each for each in starts if each.data.get("status") in WAITING]
    for start in starts:
        reader.workspace.want_action(start.action_id or "")
    waiting = {}
    for start in starts:
        action = reader.workspace.action(start.action_id or "")
        if action and reader.current(action).status == start.data["status"]:
            # An action that went back to pending has a new deadline, and a new wait.
            deadline = msgspec.convert(start.data.get("expires_at"), datetime | None)
            if action.expires_at == deadline:
                waiting[start.seq] = Wait(start.seq, start.time, action)
    return waiting


def begun_at(reader: Reader, seqs: Iterable[int]) -> dict[int, Wait]:
    """As `still_waiting`, for the events with these seqs."""
    return still_waiting(reader, list(reader.log.envelopes(seqs).values()))
