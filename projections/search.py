"""Pages of actions and events. A cursor is a place in the log, so new events never shift one."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import Select, Table, exists, false, func, select

from approvals.action import Action
from authz.scope import Scope
from authz.terms import person
from ledger.envelope import Envelope, decode_envelope, to_micros
from ledger.schema import events
from projections.filters import ActionFilter, EventFilter, Facets, QueueFilter
from projections.schema import actions, links
from projections.visibility import Condition, approvable, visible_actions, visible_events
from projections.workspace import Workspace, decode_action

Item = TypeVar("Item")


class Found(NamedTuple, Generic[Item]):
    item: Item
    cursor: str


def find_actions(workspace: Workspace, scope: Scope, wanted: ActionFilter) -> list[Found[Action]]:
    """Up to `limit + 1`, so that the caller can tell whether another page follows."""
    query = select(actions.c.seq, actions.c.record).where(
        visible_actions(scope), *_shared(actions, wanted), *_of_action(wanted)
    )
    if wanted.action_id:
        query = query.where(actions.c.id == wanted.action_id)
    if wanted.actor:
        query = query.where(actions.c.owner == wanted.actor)
    return _page(workspace, actions, query, _links(wanted), wanted, decode_action)


def find_events(workspace: Workspace, scope: Scope, wanted: EventFilter) -> list[Found[Envelope]]:
    """Up to `limit + 1`. A filter on actions, such as `risk`, gives the events of those actions."""
    query = select(events.c.seq, events.c.envelope).where(
        visible_events(scope), *_shared(events, wanted)
    )
    for column, value in ((events.c.type, wanted.type), (events.c.actor, wanted.actor)):
        if value is not None:
            query = query.where(column == value)
    if wanted.action_id:
        action = workspace.action(wanted.action_id)
        query = query.where(events.c.action_id == wanted.action_id).where(
            (events.c.request_id == action.request_id) & events.c.seq.between(action.seq, 2**62)
            if action
            else false()
        )
    linked = _links(wanted)
    by_id = [link for link in linked if link[0] == "id"]
    of_action = _of_action(wanted) + [_linked(actions, *link) for link in linked if link[0] != "id"]
    if of_action:
        query = query.where(exists().where(actions.c.id == events.c.action_id, *of_action))
    return _page(workspace, events, query, by_id, wanted, decode_envelope)


def find_queue(
    workspace: Workspace, scope: Scope, wanted: QueueFilter, now: datetime
) -> list[Found[Action]]:
    """Up to `limit + 1` that this person may decide: unknown outcomes, then by deadline."""
    rows: list[Any] = []
    for status in [wanted.status] if wanted.status else ["unknown", "pending"]:
        query = _queue(workspace, scope, wanted, status, now)
        if wanted.cursor:
            due, _, seq = wanted.cursor.partition(".")
            later = (actions.c.due > int(due)) | (actions.c.seq > int(seq or 0))
            query = query.where(actions.c.due >= int(due), later)
        query = query.add_columns(actions.c.record).order_by(actions.c.due, actions.c.seq)
        rows += workspace.connection.execute(query.limit(wanted.limit + 1))
    first = sorted(map(tuple, rows))[: wanted.limit + 1]
    return [Found(decode_action(record), f"{due}.{seq}") for due, seq, record in first]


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


def _queue(
    workspace: Workspace, scope: Scope, wanted: Facets, status: str, now: datetime
) -> Select[Any, Any]:
    query = select(actions.c.due, actions.c.seq).where(
        actions.c.tenant == workspace.tenant,
        actions.c.status == status,
        actions.c.due > (to_micros(now) if status == "pending" else 0),
        approvable(scope),
        ~actions.c.barred.contains(f"\n{person(scope.principal)}\n", autoescape=True),
        *_shared(actions, wanted),
    )
    if wanted.risk:
        query = query.where(actions.c.risk == wanted.risk)
    if wanted.business_id:
        query = query.where(_linked(actions, "id", wanted.business_id))
    return query


def _shared(table: Table, wanted: Facets) -> list[Condition]:
    pairs = (
        (table.c.request_id, wanted.request_id),
        (table.c.owner, wanted.agent and f"agent:{wanted.agent}"),
        (table.c.on_behalf_of, wanted.on_behalf_of),
        (table.c.tool, wanted.tool),
    )
    return [column == value for column, value in pairs if value is not None]


def _of_action(wanted: ActionFilter) -> list[Condition]:
    pairs = (
        (actions.c.risk, wanted.risk),
        (actions.c.status, wanted.status),
        (actions.c.policy_version, wanted.policy_version),
    )
    return [column == value for column, value in pairs if value is not None]


def _links(wanted: ActionFilter) -> list[tuple[str, str]]:
    approver = wanted.approver and f"user:{wanted.approver.removeprefix('user:')}"
    pairs = (("id", wanted.business_id), ("approver", approver), ("rule", wanted.rule))
    return [(kind, value) for kind, value in pairs if value is not None]


def _linked(table: Table, kind: str, value: str) -> Condition:
    link = links.alias()
    return (
        exists()
        .where(link.c.tenant == table.c.tenant, link.c.kind == kind, link.c.value == value)
        .where(link.c.seq == table.c.seq)
        .correlate(table)
    )


def _page(
    workspace: Workspace,
    table: Table,
    query: Select[Any, Any],
    linked: list[tuple[str, str]],
    wanted: ActionFilter,
    decode: Callable[[str], Item],
) -> list[Found[Item]]:
    query, seq = query.where(table.c.tenant == workspace.tenant), table.c.seq
    if linked:
        (kind, value), seq = linked[0], links.c.seq
        query = query.select_from(links.join(table, table.c.seq == seq)).where(
            links.c.tenant == workspace.tenant, links.c.kind == kind, links.c.value == value
        )
        query = query.where(*(_linked(table, *link) for link in linked[1:]))
    if wanted.since:
        query = query.where(seq >= workspace.log.first_seq_at(wanted.since))
    if wanted.until:
        query = query.where(seq < workspace.log.first_seq_at(wanted.until))
    if wanted.cursor:
        last = int(wanted.cursor.partition(".")[0])
        query = query.where(seq > last if wanted.order == "asc" else seq < last)
    query = query.order_by(seq if wanted.order == "asc" else seq.desc()).limit(wanted.limit + 1)
    return [Found(decode(text), str(place)) for place, text in workspace.connection.execute(query)]
