"""What waits for a person, by deadline. A cursor is a deadline and a place in the log."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Select, func, select

from approvals.action import Action
from authz.ids import folded, person
from authz.labels import Labels, Where, both, is_within, labels_in
from authz.scope import Scope
from ledger.envelope import to_micros
from projections.action_rows import read_actions
from projections.filters import QueueFilter, label_filter
from projections.linking import CONVERSATION
from projections.planning import has_link
from projections.schema import actions
from projections.search import Found, facet_columns
from projections.visibility import Condition, approvable, approves_everywhere, within
from projections.workspace import Workspace

MAX_MERGED = 16
"""How many sets of labels are read one by one. For more, the whole queue's index is quicker."""

Query = Select[Any, Any]

_WAITS_WITH_LABELS = [actions.c[name].is_not(None) for name in ("barred", "due", "labels")]
"""What the index `actions_by_labels` holds."""


def find_queue(
    workspace: Workspace, scope: Scope, wanted: QueueFilter, now: datetime
) -> list[Found[Action]]:
    """Up to `limit + 1` actions that this person may decide: unknown first, then by deadline."""
    rows: list[Any] = []
    for status in [wanted.status] if wanted.status else ["unknown", "pending"]:
        for query in _queries(workspace, scope, wanted, status, now):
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
    count = 0
    for query in _queries(workspace, scope, QueueFilter(), status, now):
        waiting = select(func.count()).select_from(query.limit(most - count).subquery())
        if (count := count + workspace.connection.execute(waiting).scalar_one()) == most:
            break
    return count


def all_pending(workspace: Workspace, now: datetime, after: int) -> Sequence[Any]:
    """The tool, labels, end user, policy version and outline of each, oldest first."""
    row = actions.c
    query = select(row.tool, row.labels, row.on_behalf_of, row.policy_version, row.outline).where(
        row.tenant == workspace.tenant,
        row.status == "pending",
        row.seq > after,
        row.due + 0 > to_micros(now),
    )
    return workspace.connection.execute(query.order_by(row.seq)).all()


def labels_in_queue(workspace: Workspace, scope: Scope, status: str) -> list[Labels]:
    wheres = _wheres(scope, QueueFilter())
    texts = (t for each in _statuses(status) for t in _waiting_within(workspace, each, wheres))
    return list(map(labels_in, texts))


def _statuses(queue: str) -> tuple[str, ...]:
    """Spot checks, which have succeeded, wait to be rated among the suggestions."""
    return (queue, "succeeded") if queue == "suggested" else (queue,)


def _waiting_within(workspace: Workspace, status: str, wheres: list[Where]) -> list[str]:
    texts = _waiting_labels(workspace, status) if wheres else []
    return [text for text in texts if any(is_within(labels_in(text), each) for each in wheres)]


def _waiting_labels(workspace: Workspace, status: str) -> list[str]:
    """The text of each set of labels that waits. It steps from one to the next in the index."""
    waits = (actions.c.tenant == workspace.tenant, actions.c.status == status, *_WAITS_WITH_LABELS)
    least = select(actions.c.labels).where(*waits).order_by(actions.c.labels).limit(1)
    found = select(least.scalar_subquery().label("labels")).cte("found", recursive=True)
    following = least.where(actions.c.labels > found.c.labels).correlate(found).scalar_subquery()
    found = found.union_all(select(following).where(found.c.labels.is_not(None)))
    return list(filter(None, workspace.connection.scalars(select(found.c.labels))))


def _queries(
    workspace: Workspace, scope: Scope, wanted: QueueFilter, queue: str, now: datetime
) -> Iterator[Query]:
    """Between them they give the queue, and each reads an index in the queue's order."""
    for status in _statuses(queue):
        yield from _queries_of_status(workspace, scope, wanted, status, now)


def _queries_of_status(
    workspace: Workspace, scope: Scope, wanted: QueueFilter, status: str, now: datetime
) -> Iterator[Query]:
    query = select(actions.c.due, actions.c.seq).where(
        actions.c.tenant == workspace.tenant,
        actions.c.status == status,
        actions.c.due > (to_micros(now) if status == "pending" else 0),
        approvable(scope),
        ~actions.c.barred.contains(f"\n{person(scope.principal)}\n", autoescape=True),
        *_filters(wanted),
    )
    if all(wheres := _wheres(scope, wanted)):
        texts = _waiting_within(workspace, status, wheres)
        if len(texts) <= MAX_MERGED:
            for text in texts:
                yield query.where(actions.c.labels == text, *_WAITS_WITH_LABELS)
            return
    yield query


def _wheres(scope: Scope, wanted: QueueFilter) -> list[Where]:
    """Each action of the queue is within one of these."""
    asked = label_filter(wanted.label)
    if approves_everywhere(scope):
        return [asked]
    return [both(reach.where, asked) for reach in scope.reaches if reach.approves]


def _filters(wanted: QueueFilter) -> Iterator[Condition]:
    for name, value in (facet_columns(wanted) | {"risk": wanted.risk}).items():
        if value is not None:
            yield actions.c[name] == value
    if wanted.business_id:
        yield has_link(actions, "id", folded(wanted.business_id))
    if wanted.conversation_id:
        yield has_link(actions, CONVERSATION, folded(wanted.conversation_id))
    if wanted.label:
        yield within(label_filter(wanted.label))
