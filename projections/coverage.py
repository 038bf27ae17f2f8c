"""Which events are about an id: what an erasure removes, and what a legal hold protects."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sqlalchemy import select

from approvals.action import Action
from authz.ids import folded, person
from authz.terms import BUILT_IN_TOOLS
from ledger.bulk import among, json_list
from ledger.envelope import decode_envelope
from ledger.schema import events
from projections.erasures import PayloadsErased
from projections.notes import NOTE_TYPES
from projections.schema import actions, links
from projections.workspace import Workspace, decode_action


class Ids(NamedTuple):
    business_ids: Collection[str] = ()
    request_ids: Collection[str] = ()
    users: Collection[str] = ()
    action_ids: Collection[str] = ()


class Coverage(NamedTuple):
    requests: dict[int, str]
    """By each covered event, its request."""
    actions: list[Action]
    notes: int
    other_actions: int
    """Actions in the same requests that are about something else."""


def coverage(workspace: Workspace, ids: Ids) -> Coverage:
    """The matching actions and notes, and their requests' notes and look-ups.

    A look-up is a read with no business id, such as finding a customer by their email.
    """
    workspace.flush()
    matched, requests, covered = set(ids.action_ids), set(map(folded, ids.request_ids)), {}
    requests.update(
        folded(action.request_id) for action in _actions(workspace, actions.c.id, matched)
    )
    for row in _matching_events(workspace, ids):
        if row.type != PayloadsErased.TYPE:
            requests.add(row.request_id)
            matched.add(row.action_id)
    # An erasure's reason outlasts later erasures. Only the erasure's own id reaches it.
    own = [each for each in ids.business_ids if each.startswith("erasure_")]
    for row in _matching_events(workspace, Ids(business_ids=own)):
        covered[row.seq] = row.request_id

    notes = [row for row in _events(workspace, "request_id", requests) if row.type in NOTE_TYPES]
    covered.update({row.seq: row.request_id for row in notes})
    found, others = [], 0
    for action in _actions(workspace, actions.c.request_id, requests):
        is_look_up = action.business_id is None and action.decision.risk in ("read", None)
        if action.id in matched or action.request_id in ids.request_ids or is_look_up:
            found.append(action)
            covered.update(dict.fromkeys(action.seqs, action.request_id))
        else:
            others += 1
    return Coverage(covered, found, len(notes), others)


def is_end_user(workspace: Workspace, name: str) -> bool:
    query = select(events.c.seq).where(events.c.tenant == workspace.tenant)
    query = query.where(events.c.on_behalf_of == person(name)).limit(1)
    return workspace.connection.scalar(query) is not None


def _matching_events(workspace: Workspace, ids: Ids) -> Iterator[Any]:
    yield from _events(workspace, "seq", _linked(workspace, ids.business_ids))
    if not ids.users:
        return
    # Agents spell these names, so every spelling of one counts.
    named = _events(workspace, "on_behalf_of", set(map(person, ids.users)), events.c.envelope)
    spellings = {decode_envelope(row.envelope).on_behalf_of or "" for row in named}
    own = [row for row in named if row.tool not in BUILT_IN_TOOLS]
    yield from own
    # User 7 need not be order 7. But if their own calls are about that id, it is their account.
    about = _linked(workspace, spellings)
    if any(row.seq in about for row in own):
        yield from _events(workspace, "seq", about)


def _linked(workspace: Workspace, ids: Collection[str]) -> set[int]:
    query = select(links.c.seq).where(links.c.tenant == workspace.tenant, links.c.kind == "id")
    query = query.where(among(links.c.value, "values"))
    return set(workspace.connection.scalars(query, {"values": json_list(set(map(folded, ids)))}))


def _events(workspace: Workspace, column: str, values: set[Any], *more: Any) -> list[Any]:
    query = select(*events.c["seq", "type", "request_id", "action_id", "tool"], *more)
    query = query.where(events.c.tenant == workspace.tenant, among(events.c[column], "values"))
    return list(workspace.connection.execute(query, {"values": json_list(values)}))


def _actions(workspace: Workspace, column: Any, values: set[Any]) -> Iterator[Action]:
    # Ids need no tenant to find them, and naming it would offer a worse index.
    tenant = actions.c.tenant.concat("") if column is actions.c.id else actions.c.tenant
    query = select(actions.c.record).where(tenant == workspace.tenant, among(column, "values"))
    records = workspace.connection.scalars(query, {"values": json_list(values)})
    return map(decode_action, records.all())
