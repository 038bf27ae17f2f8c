"""Pages of actions and events. A cursor is a place in the log, so new events never shift one."""

from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import Select, Table, func, select, true

from approvals.action import OPEN, Action
from authz.ids import folded, person
from authz.scope import Scope
from ledger.bulk import json_list, listed
from ledger.envelope import Envelope, decode_envelope, to_micros
from ledger.schema import events
from projections.action_rows import read_actions
from projections.filters import ActionFilter, Criteria, EventFilter, Facets, QueueFilter, place_of
from projections.planning import FEW, Search, has_link
from projections.schema import actions, links
from projections.visibility import (
    Condition,
    approvable,
    of_its_action,
    visible_actions,
    visible_events,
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
    search.equal(owner=wanted.actor)
    _narrow_actions(search, wanted)
    if wanted.action_id:
        action = workspace.action(wanted.action_id)
        search.within(*((action.seq, action.seq + 1) if action else (0, 0)))
    return search


def event_search(workspace: Workspace, scope: Scope, wanted: Criteria) -> Search:
    search = _search(workspace, events, scope, visible_events(scope), wanted)
    search.equal(actor=wanted.actor)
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
        of_actions.equal(**_facets(wanted))
        of_actions.within(0, search.end)
        first = of_actions.page(FEW + 1)
        search.within(first[0][0] if first else 0, None if first else 0)
        if len(first) <= FEW:
            few = read_actions(workspace.log, dict(first).values())
            search.in_requests({folded(action.request_id) for action in few})
    return search


def find_queue(
    workspace: Workspace, scope: Scope, wanted: QueueFilter, now: datetime
) -> list[Found[Action]]:
    """Up to `limit + 1` actions that this person may decide: unknown first, then by deadline."""
    rows: list[Any] = []
    for status in [wanted.status] if wanted.status else ["unknown", "pending"]:
        query = _queue(workspace, scope, wanted, status, now)
        if wanted.cursor:
            due, _, seq = wanted.cursor.partition(".")
            later = (actions.c.due > int(due)) | (actions.c.seq > int(seq or 0))
            query = query.where(actions.c.due >= int(due), later)
        query = query.add_columns(actions.c.outline).order_by(actions.c.due, actions.c.seq)
        rows += workspace.connection.execute(query.limit(wanted.limit + 1))
    first = sorted(map(tuple, rows))[: wanted.limit + 1]
    found = read_actions(workspace.log, [outline for _, _, outline in first])
    return [Found(each, f"{row[0]}.{each.seq}") for row, each in zip(first, found, strict=True)]


def count_queue(workspace: Workspace, scope: Scope, status: str, now: datetime, most: int) -> int:
    """How many wait for this person, counting no further than `most`."""
    waiting = _queue(workspace, scope, QueueFilter(), status, now).limit(most).subquery()
    return workspace.connection.execute(select(func.count()).select_from(waiting)).scalar_one()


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


def _queue(
    workspace: Workspace, scope: Scope, wanted: Facets, status: str, now: datetime
) -> Select[Any, Any]:
    query = select(actions.c.due, actions.c.seq).where(
        actions.c.tenant == workspace.tenant,
        actions.c.status == status,
        actions.c.due > (to_micros(now) if status == "pending" else 0),
        approvable(scope),
        ~actions.c.barred.contains(f"\n{person(scope.principal)}\n", autoescape=True),
        *(actions.c[name] == value for name, value in _facets(wanted).items() if value is not None),
    )
    if wanted.risk:
        query = query.where(actions.c.risk == wanted.risk)
    if wanted.business_id:
        query = query.where(has_link(actions, "id", folded(wanted.business_id)))
    return query


def _search(
    workspace: Workspace, table: Table, scope: Scope, visible: Condition, wanted: Criteria
) -> Search:
    search = Search(workspace, table)
    search.equal(**_facets(wanted))
    search.linked("id", wanted.business_id and folded(wanted.business_id))
    search.linked("approver", wanted.approver and f"user:{wanted.approver.removeprefix('user:')}")
    search.linked("rule", wanted.rule)
    if scope.sees_everything or scope.may_vote:
        search.checks.append(visible)
    else:
        search.equal(owner=scope.principal)
    search.within(
        workspace.log.first_seq_at(wanted.since) if wanted.since else 0,
        workspace.log.first_seq_at(wanted.until) if wanted.until else None,
    )
    return search


def _facets(wanted: Facets) -> dict[str, str | None]:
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
