"""An action's row in the table `actions`, and the way back from that row to the action."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from approvals import events
from approvals.action import Action
from approvals.evolve import begin, evolve
from approvals.votes import barred_voters
from authz.ids import folded, person
from authz.labels import labels_text
from ledger.envelope import Envelope, to_micros
from ledger.log import DamagedLog, Log
from ledger.statements import Row


class _Outline(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """The seqs of the events that an action is folded from, and what those do not tell."""

    seqs: tuple[int, ...]
    renewed_until: datetime | None = None
    """The end of the lease, kept here because heartbeats are not among `seqs`."""
    compensated_by: tuple[str, ...] = ()


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Outline).decode


def action_row(tenant: str, action: Action) -> Row:
    status, due, barred = action.status, action.expires_at, None
    request_id, request_as_sent = request_columns(action.request_id)
    if status in ("pending", "unknown") or action.takes_ratings:
        barred = "".join(f"\n{name}\n" for name in barred_voters(action))
        if status == "unknown" or (action.takes_ratings and not action.votes):
            due = action.updated_at
    outline = _Outline(action.seqs, due if status == "running" else None, action.compensated_by)
    return (
        tenant,
        action.seq,
        action.id,
        action.owner,
        action.tool,
        request_id,
        action.on_behalf_of and person(action.on_behalf_of),
        status,
        action.decision.risk,
        action.decision.policy_version,
        due and to_micros(due),
        barred,
        action.succeeded_at and to_micros(action.succeeded_at),
        action.resolved_by if action.may_yet_succeed else None,
        _encode(outline).decode(),
        request_as_sent,
        labels_text(action.labels) if action.labels else None,
        action.conversation_id,
    )


def request_columns(request_id: str | None) -> tuple[str | None, str | None]:
    """The folded id, by which it is searched for, and the id as it was sent if that differs."""
    key = request_id and folded(request_id)
    return key, None if key == request_id else request_id


def read_actions(log: Log, outlines: Iterable[str]) -> list[Action]:
    """Fold an action from each value of `actions.outline`. One statement reads all events."""
    wanted = list(map(_decode, outlines))
    envelopes = log.envelopes([seq for outline in wanted for seq in outline.seqs])
    try:
        return [_fold(outline, envelopes) for outline in wanted]
    except (KeyError, msgspec.ValidationError) as error:
        raise DamagedLog(f"an action's event is missing or changed ({error})") from None


def _fold(outline: _Outline, envelopes: dict[int, Envelope]) -> Action:
    first = envelopes[outline.seqs[0]]
    proposed = msgspec.convert(first.data, events.Proposed)
    action = begin(first.action_id or "", first, proposed, first)
    for seq in outline.seqs[1:]:
        envelope = envelopes[seq]
        event = msgspec.convert(envelope.data, events.ACTION_EVENTS[envelope.type])
        action = evolve(action, event, envelope)
    action.expires_at = outline.renewed_until or action.expires_at
    action.compensated_by = outline.compensated_by
    return action
