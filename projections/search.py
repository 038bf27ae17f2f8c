"""Pages of actions and events. A cursor is a place in the log, so new events never shift one."""

from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

from sqlalchemy import Table, func, select, true

from approvals.action import OPEN, Action
from authz.ids import folded, person
from authz.labels import Where, pair
from authz.scope import Scope
from ledger.bulk import json_list, listed
from ledger.envelope import Envelope, decode_envelope, to_micros
from ledger.schema import events
from projections.action_rows import read_actions
from projections.conversations import narrow_to_conversation
from projections.filters import ActionFilter, Criteria, EventFilter, Facets, label_filter, place_of
from projections.label_links import LABEL
from projections.linking import CONVERSATION
from projections.planning import FEW, Search
from projections.schema import actions, links
from projections.visibility import (
    Condition,
    is_bounded,
    of_its_action,
    sees_only_its_own,
    visible_actions,
    visible_events,
    within,
)
from projections.workspace import Workspace

Item = TypeVar("Item")


class Found(NamedTuple, Generic[Item]):
    item: Item
    cursor: str


def find_actions(workspace: Workspace, scope: Scope, wanted: ActionFilter) -> list[Found[Action]]:
    """Up to `limit + 1`, so that the caller can tell whether another page follows."""
    rows = action_search(workspace, scope, wanted).page(*_paging(wanted))
    found = read_actions(workspace.log, [outline for _, outline in rows])
    return [Found(action, str(action.seq)) for action in found]


def ids_used_by_others(workspace: Workspace, action: Action, ids: list[str]) -> list[str]:
    """Those of the folded ids that another call of its tool names, found with one statement."""
    wanted, tenant = listed(workspace.connection.dialect.name, "ids"), workspace.tenant
    tool = select(actions.c.tool).where(actions.c.tenant == tenant, actions.c.seq == links.c.seq)
    use = select(true()).where(
        links.c.tenant == tenant,
        links.c.kind == "id",
        links.c.value == wanted.c.value,
        links.c.seq != action.seq,
        tool.correlate(links).scalar_subquery() == action.tool,
    )
    query = select(wanted.c.value).where(use.limit(1).correlate(wanted).scalar_subquery())
    return list(workspace.connection.scalars(query, {"ids": json_list(ids)}))


def find_uses(
    workspace: Workspace, scope: Scope, tool: str, any_id: str, most: int
) -> list[Action]:
    """The newest calls of the tool that name the id, and that have taken effect or still may."""
    wanted = Criteria.model_construct(tool=tool, business_id=any_id)
    search = action_search(workspace, scope, wanted)
    search.checks.append(actions.c.status.concat("").in_([*sorted(OPEN), "succeeded"]))
    return read_actions(workspace.log, dict(search.page(most, descending=True)).values())


def find_events(workspace: Workspace, scope: Scope, wanted: EventFilter) -> list[Found[Envelope]]:
    """Up to `limit + 1`. A filter on actions, such as `risk`, gives the events of those actions."""
    search = event_search(workspace, scope, wanted)
    search.equal(type=wanted.type)
    rows = search.page(*_paging(wanted))
    return [Found(decode_envelope(envelope), str(seq)) for seq, envelope in rows]


def action_search(workspace: Workspace, scope: Scope, wanted: Criteria) -> Search:
    search = _search(workspace, actions, scope, visible_actions(scope), wanted)
    search.one_of("owner", _principals(wanted.actor))
    search.linked(CONVERSATION, wanted.conversation_id and folded(wanted.conversation_id))
    _narrow_actions(search, wanted)
    if wanted.action_id:
        action = workspace.action(wanted.action_id)
        search.within(*((action.seq, action.seq + 1) if action else (0, 0)))
    return search


def actions_with_events_by(workspace: Workspace, scope: Scope, wanted: Criteria) -> Search:
    """As `action_search`, but the `actor` may have done anything to an action, such as vote."""
    search = action_search(workspace, scope, wanted.model_copy(update={"actor": None}))
    if names := _principals(wanted.actor):
        did = select(true()).where(
            events.c.tenant == actions.c.tenant,
            events.c.request_id == actions.c.request_id,
            events.c.action_id == actions.c.id,
            events.c.actor.concat("").in_(names),
        )
        search.checks.append(did.limit(1).correlate(actions).scalar_subquery())
    return search


def _principals(actor: str | None) -> list[str]:
    """Pages show a name without its kind, so a bare name may be of any."""
    kinds = ("user:", "agent:", "cli:", "system:")
    if not actor:
        return []
    return [actor] if actor.startswith(kinds) else [kind + actor for kind in kinds]


def event_search(workspace: Workspace, scope: Scope, wanted: Criteria) -> Search:
    search = _search(workspace, events, scope, visible_events(scope), wanted)
    search.one_of("actor", _principals(wanted.actor))
    if wanted.conversation_id:
        narrow_to_conversation(workspace, search, wanted.conversation_id)
    if wanted.action_id:
        search.checks.append(events.c.action_id == wanted.action_id)
        if action := workspace.action(wanted.action_id):
            search.equal(request_id=folded(action.request_id))
            # Its heartbeats are not among its seqs, and come last only while it runs.
            search.within(action.seq, None if action.status == "running" else action.seqs[-1] + 1)
        else:
            search.within(0, 0)
    of_actions = Search(workspace, actions)
    _narrow_actions(of_actions, wanted)
    if of_actions.conditions():
        search.checks.append(of_its_action(select(true()).where(*of_actions.conditions())))
        of_actions.equal(**facet_columns(wanted))
        of_actions.within(0, search.end)
        first = of_actions.page(FEW + 1)
        search.within(first[0][0] if first else 0, None if first else 0)
        if len(first) <= FEW:
            few = read_actions(workspace.log, dict(first).values())
            search.in_requests({folded(action.request_id) for action in few})
    return search


def overdue(workspace: Workspace, now: datetime, most: int) -> list[str]:
    """The ids of actions whose deadline or lease has passed."""
    query = select(actions.c.id).where(
        actions.c.tenant == workspace.tenant,
        actions.c.status.in_(["pending", "approved", "running"]),
        actions.c.due <= to_micros(now),
    )
    return list(workspace.connection.scalars(query.limit(most)))


def approved_past_deadline(workspace: Workspace, now: datetime) -> list[Action]:
    query = select(actions.c.outline).where(
        actions.c.tenant == workspace.tenant,
        actions.c.status == "approved",
        func.coalesce(actions.c.due, 0) <= to_micros(now),
    )
    return read_actions(workspace.log, workspace.connection.scalars(query.order_by(actions.c.seq)))


def _search(
    workspace: Workspace, table: Table, scope: Scope, visible: Condition, wanted: Criteria
) -> Search:
    search = Search(workspace, table)
    search.equal(**facet_columns(wanted))
    search.linked("id", wanted.business_id and folded(wanted.business_id))
    search.linked("approver", wanted.approver and f"user:{wanted.approver.removeprefix('user:')}")
    search.linked("rule", wanted.rule)
    if sees_only_its_own(scope):
        search.equal(owner=scope.principal)
    else:
        search.checks.append(visible)
    if asked := label_filter(wanted.label):
        labelled = within(asked)
        search.checks.append(labelled if table is actions else of_its_action(select(labelled)))
        _through_labels(search, [asked])
    if is_bounded(scope):
        _through_labels(search, scope.wheres_seen, scope.principal)
    search.within(
        workspace.log.first_seq_at(wanted.since) if wanted.since else 0,
        workspace.log.first_seq_at(wanted.until) if wanted.until else None,
    )
    return search


def _through_labels(search: Search, wheres: list[Where], owner: str | None = None) -> None:
    """Any one label of each `where` leads to all its rows. The search takes the rarest."""
    for place in range(max(map(len, wheres))):
        chosen = (where[min(place, len(where) - 1)] for where in wheres)
        pairs = {pair(name, value) for name, values in chosen for value in values}
        search.found_among(LABEL, sorted(pairs), owner)


def facet_columns(wanted: Facets) -> dict[str, str | None]:
    return {
        "request_id": wanted.request_id and folded(wanted.request_id),
        "owner": wanted.agent and f"agent:{wanted.agent.removeprefix('agent:')}",
        "on_behalf_of": wanted.on_behalf_of and person(wanted.on_behalf_of),
        "tool": wanted.tool,
    }


def _narrow_actions(search: Search, wanted: Criteria) -> None:
    search.equal(risk=wanted.risk, status=wanted.status, policy_version=wanted.policy_version)


def _paging(wanted: ActionFilter) -> tuple[int, int | None, bool]:
    after = place_of(wanted.cursor) if wanted.cursor else None
    return wanted.limit + 1, after, wanted.order == "desc"
