"""Linking events to the ids that find them, so that a page of a trace is one index range."""

from collections.abc import Iterable, Sequence

from sqlalchemy import select

from approvals.action import Action
from approvals.evolve import Subject
from authz.ids import folded, person
from ledger.envelope import Envelope, decode_envelope
from ledger.schema import events
from projections.requests import RequestView
from projections.workspace import Workspace

MAX_KEPT_IDS = 16
MAX_KEPT_INTENTS = 32
MAX_INTENT_LINKS = 132
"""About the most links that one event may add from its ids to its request's intents."""
CONVERSATION = "conversation"
"""The kind of link from a folded conversation id to each of its notes and proposals."""
CUT_IDS = "cut_ids"
"""The kind of link that marks a call whose payloads may hold more ids than its envelopes."""
CUT_OF_ACTION, CUT_OF_IMPORT = 64, 32
"""The most related ids that 0.1.0 kept."""


def ids_of(subject: Subject) -> Sequence[str]:
    if subject.business_id is None:
        return subject.related_ids
    return (subject.business_id, *subject.related_ids)


def link_action(
    workspace: Workspace, view: RequestView, before: Action | None, after: Action
) -> bool:
    """Link the action's newest event. Returns whether the request changed."""
    if after.voters or after.rules:
        is_new = before is None or (before.voters, before.rules) != (after.voters, after.rules)
        _link_review(workspace, after, after.seqs if is_new else after.seqs[-1:])
        if is_new and "budget" in after.rules:
            mark_cut(workspace, after)
    if before is not None and len(before.related_ids) == len(after.related_ids):
        _link(workspace, "id", _folded_ids(after), after.seqs[-1:])
        return False
    if len(after.related_ids) - len(before.related_ids if before else ()) == CUT_OF_ACTION:
        mark_cut(workspace, after)
    return _link_in_request(workspace, view, _folded_ids(after), after.seqs)


def mark_cut(workspace: Workspace, action: Action) -> None:
    _link(workspace, CUT_IDS, [""], [action.seq])


def link_event(workspace: Workspace, action: Action) -> None:
    """Link an event that brings no new id, voter or rule."""
    _link(workspace, "id", _folded_ids(action), action.seqs[-1:])
    if action.voters or action.rules:
        _link_review(workspace, action, action.seqs[-1:])


def link_note(workspace: Workspace, view: RequestView, envelope: Envelope) -> bool:
    """Returns whether the request changed."""
    changed = _link_in_request(workspace, view, _folded_ids(envelope), [envelope.seq])
    if envelope.type == "tool_call" and len(envelope.related_ids) == CUT_OF_IMPORT:
        _link(workspace, CUT_IDS, [""], [envelope.seq])
    if envelope.type != "intent":
        return changed
    own, several_users = view.own, view.request.several_users
    # With several end users, events that name none cannot be put down to any one of them.
    parts = [own] if several_users else [own, *view.others().values()]
    ids: Iterable[str] = [each for part in parts for each in part.ids]
    kept_all = all(len(part.ids) <= MAX_KEPT_IDS for part in parts)
    is_for_all = several_users and envelope.on_behalf_of is None
    # Reading the whole request back for each of its intents would cost the square of its length.
    if (is_for_all or not kept_all) and len(own.intents) <= MAX_KEPT_INTENTS:
        ids = _all_ids(workspace, envelope, several_users)
    _link(workspace, "id", ids, [envelope.seq])
    intents = (*own.intents, envelope.seq)
    own.intents = intents[:1] + intents[1:][-MAX_KEPT_INTENTS:]
    return True


def link_conversation(workspace: Workspace, conversation_id: str, seq: int) -> None:
    _link(workspace, CONVERSATION, [folded(conversation_id)], [seq])


def _folded_ids(subject: Subject) -> list[str]:
    return [folded(each) for each in ids_of(subject)]


def _link_in_request(
    workspace: Workspace, view: RequestView, ids: Sequence[str], seqs: Sequence[int]
) -> bool:
    _link(workspace, "id", ids, seqs)
    for part in (view.own, *view.others().values()):
        intents = part.intents
        if len(ids) * len(intents) > MAX_INTENT_LINKS:
            intents = (intents[0], *intents[-max(MAX_INTENT_LINKS // len(ids), 1) :])
        _link(workspace, "id", ids, intents)
    kept = view.own.ids
    if len(kept) <= MAX_KEPT_IDS:
        view.own.ids = tuple(dict.fromkeys((*kept, *ids)))[: MAX_KEPT_IDS + 1]
    return len(view.own.ids) != len(kept)


def _link(workspace: Workspace, kind: str, values: Iterable[str], seqs: Sequence[int]) -> None:
    for value in values:
        for seq in seqs:
            workspace.links.add((workspace.tenant, kind, value, seq))


def _all_ids(workspace: Workspace, intent: Envelope, several_users: bool) -> set[str]:
    """The ids of the request's earlier events whose traces should show this intent."""
    earlier = select(events.c.envelope).where(
        events.c.tenant == intent.tenant,
        events.c.request_id == folded(intent.request_id or ""),
        events.c.seq <= intent.seq,
    )
    if several_users and intent.on_behalf_of:
        earlier = earlier.where(events.c.on_behalf_of == person(intent.on_behalf_of))
    envelopes = map(decode_envelope, workspace.log.connection.scalars(earlier))
    return {each for envelope in envelopes for each in _folded_ids(envelope)}


def _link_review(workspace: Workspace, action: Action, seqs: Sequence[int]) -> None:
    _link(workspace, "approver", action.voters, seqs)
    _link(workspace, "rule", action.rules, seqs)
