"""Linking events to the ids that find them, so that a page of a trace is one index range."""

from collections.abc import Iterable, Sequence

from sqlalchemy import select

from approvals.action import Action
from approvals.evolve import Subject
from ledger.envelope import Envelope, decode_envelope
from ledger.schema import events
from projections.history import Request
from projections.workspace import Workspace

MAX_KEPT_IDS = 16
MAX_KEPT_INTENTS = 32
MAX_INTENT_LINKS = 132
"""For one event, each of whose ids is linked to each intent."""


def ids_of(subject: Subject) -> Sequence[str]:
    if subject.business_id is None:
        return subject.related_ids
    return (subject.business_id, *subject.related_ids)


def link_action(
    workspace: Workspace, request: Request, before: Action | None, after: Action
) -> bool:
    """Link the action's newest event. Returns whether `request` changed."""
    if after.voters or after.rules:
        is_new = before is None or (before.voters, before.rules) != (after.voters, after.rules)
        _link_review(workspace, after, after.seqs if is_new else after.seqs[-1:])
    if before is not None and len(before.related_ids) == len(after.related_ids):
        _link(workspace, "id", ids_of(after), after.seqs[-1:])
        return False
    return _link_in_request(workspace, request, ids_of(after), after.seqs)


def link_event(workspace: Workspace, action: Action) -> None:
    """Link an event that brings no new id, voter or rule."""
    _link(workspace, "id", ids_of(action), action.seqs[-1:])
    if action.voters or action.rules:
        _link_review(workspace, action, action.seqs[-1:])


def link_note(workspace: Workspace, request: Request, envelope: Envelope) -> bool:
    """Returns whether `request` changed."""
    changed = _link_in_request(workspace, request, ids_of(envelope), [envelope.seq])
    if envelope.type != "intent":
        return changed
    # Reading the whole request back for each of its intents would cost the square of its length.
    read_back = len(request.ids) > MAX_KEPT_IDS and len(request.intents) <= MAX_KEPT_INTENTS
    ids = _all_ids(workspace, envelope) if read_back else request.ids
    _link(workspace, "id", ids, [envelope.seq])
    intents = (*request.intents, envelope.seq)
    request.intents = intents[:1] + intents[1:][-MAX_KEPT_INTENTS:]
    return True


def _link_in_request(
    workspace: Workspace, request: Request, ids: Sequence[str], seqs: Sequence[int]
) -> bool:
    intents = request.intents
    if len(ids) * len(intents) > MAX_INTENT_LINKS:
        intents = (intents[0], *intents[-max(MAX_INTENT_LINKS // len(ids), 1) :])
    _link(workspace, "id", ids, (*seqs, *intents))
    kept = request.ids
    if len(kept) <= MAX_KEPT_IDS:
        request.ids = tuple(dict.fromkeys((*kept, *ids)))[: MAX_KEPT_IDS + 1]
    return len(request.ids) != len(kept)


def _link(workspace: Workspace, kind: str, values: Iterable[str], seqs: Sequence[int]) -> None:
    for value in values:
        for seq in seqs:
            workspace.links.add((workspace.tenant, kind, value, seq))


def _all_ids(workspace: Workspace, intent: Envelope) -> set[str]:
    workspace.flush()
    earlier = select(events.c.envelope).where(
        events.c.tenant == intent.tenant,
        events.c.request_id == intent.request_id,
        events.c.seq <= intent.seq,
    )
    envelopes = map(decode_envelope, workspace.log.connection.scalars(earlier))
    return {each for envelope in envelopes for each in ids_of(envelope)}


def _link_review(workspace: Workspace, action: Action, seqs: Sequence[int]) -> None:
    _link(workspace, "approver", action.voters, seqs)
    _link(workspace, "rule", action.rules, seqs)
