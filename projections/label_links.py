"""Linking events to labels, so that someone who sees a hundredth of the log reads only that.

An action's events are linked to its labels. Notes and reads that have no labels are linked to
those of the actions in their request, whichever came first. The links only find events:
`visibility` says who sees them.
"""

from collections.abc import Iterable

from sqlalchemy import select

from approvals.action import Action
from approvals.evolve import Subject
from authz.ids import folded, person
from authz.labels import Labels, pair
from ledger.schema import events
from projections.control import IN_FORCE
from projections.events import NOTE_TYPES
from projections.requests import RequestView
from projections.schema import actions
from projections.workspace import Workspace

LABEL = "label"
"""The kind of link, whose value is a label's `pair`."""
MAX_KEPT_UNLABELLED = 64
MAX_KEPT_LABELS = 32
"""Of a request. Beyond them, a label leads to its actions and not to what surrounds them."""


def link_action(workspace: Workspace, action: Action, seq: int) -> None:
    """Link one event of an action. A policy with no labels pays nothing here."""
    if action.labels:
        _link(workspace, _pairs(action.labels), [seq])
        if seq == action.seq:
            _label_request(workspace, action)
    elif action.decision.risk == "read":
        link_unlabelled(workspace, action, seq)


def link_unlabelled(workspace: Workspace, subject: Subject, seq: int) -> None:
    """Link a note, or an event of a read, and keep it for the labels that its request may get."""
    if not workspace.get(IN_FORCE).has_labels:
        return
    view = RequestView(workspace, subject)
    for part in (view.own, *view.others().values()):
        _link(workspace, part.labels, [seq])
    if has_room := len(view.own.unlabelled) <= MAX_KEPT_UNLABELLED:
        view.own.unlabelled += (seq,)
    view.save(seq, changed=has_room)


def _label_request(workspace: Workspace, action: Action) -> None:
    view = RequestView(workspace, action)
    new = [each for each in _pairs(action.labels) if each not in view.own.labels]
    if not new or len(view.own.labels) >= MAX_KEPT_LABELS:
        return
    kept = [part.unlabelled for part in (view.own, *view.others().values())]
    seqs: Iterable[int] = [seq for each in kept for seq in each]
    if any(len(each) > MAX_KEPT_UNLABELLED for each in kept):
        seqs = _all_unlabelled(workspace, action)
    _link(workspace, new, seqs)
    view.own.labels += tuple(new)
    view.save(action.seq, changed=True)


def _all_unlabelled(workspace: Workspace, action: Action) -> Iterable[int]:
    """Read back from the log, for a request with more of them than are kept."""
    row, request_id = events.c, folded(action.request_id)
    reads = select(actions.c.id).where(
        actions.c.tenant == workspace.tenant,
        actions.c.request_id == request_id,
        actions.c.risk.concat("") == "read",
        actions.c.labels.is_(None),
    )
    user = row.on_behalf_of.concat("")
    query = select(row.seq).where(
        row.tenant == workspace.tenant,
        row.request_id == request_id,
        row.seq < action.seq,
        row.type.concat("").in_(NOTE_TYPES) | row.action_id.concat("").in_(reads),
    )
    if action.on_behalf_of:
        query = query.where(user.is_(None) | (user == person(action.on_behalf_of)))
    return workspace.connection.scalars(query).all()


def _pairs(labels: Labels) -> list[str]:
    return [pair(name, value) for name, value in labels.items() if value is not None]


def _link(workspace: Workspace, pairs: Iterable[str], seqs: Iterable[int]) -> None:
    workspace.links.update((workspace.tenant, LABEL, each, seq) for each in pairs for seq in seqs)
