"""The one rule of who sees what, as SQL conditions."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, and_, exists, false, or_, select, true

from approvals.action import Action
from authz.scope import Scope
from authz.terms import BUILT_IN_TOOLS
from ledger.bulk import Query, json_list, lookup, one
from ledger.schema import events
from projections.events import NOTE_TYPES
from projections.requests import SEVERAL_USERS
from projections.schema import actions, links
from projections.workspace import Workspace

Condition = ColumnElement[bool]

_neighbour = actions.alias("neighbour")


def approvable(scope: Scope, tool: ColumnElement[Any] = actions.c.tool) -> Condition:
    # An expression, so that no planner prefers the index on tools to the one that gives the order.
    name = tool.concat("")
    fits = [name.like(_like(pattern), escape="\\") for pattern in scope.approves if "*" in pattern]
    if exact := [pattern for pattern in scope.approves if "*" not in pattern]:
        fits.append(name.in_(exact))
    listed = and_(or_(false(), *fits), name.not_in(BUILT_IN_TOOLS))
    return listed | name.in_(BUILT_IN_TOOLS) if "admin" in scope.grants else listed


def visible_actions(scope: Scope) -> Condition:
    """Your own; those you may approve, and the reads of their requests; for `audit`, all."""
    if scope.sees_everything:
        return true()
    own = actions.c.owner == scope.principal
    if not scope.may_vote:
        return own
    context = (actions.c.risk == "read") & _request_is_approvable(scope, actions)
    return or_(own, approvable(scope), context)


def of_its_action(query: Query) -> Condition:
    """The value of a query on `actions`, for the action of each row of `events`."""
    mine = query.where(actions.c.tenant == events.c.tenant)
    return one(mine, actions.c.id, events.c.action_id).correlate(events).scalar_subquery()


def visible_events(scope: Scope) -> Condition:
    """The events of visible actions, your own notes, and those of requests you may approve in."""
    if scope.sees_everything:
        return true()
    own = events.c.owner == scope.principal
    if not scope.may_vote:
        return own
    note = events.c.type.in_(NOTE_TYPES) & _request_is_approvable(scope, events)
    return or_(own, of_its_action(select(visible_actions(scope))), note)


def sees(workspace: Workspace, scope: Scope, found: Sequence[Action]) -> bool:
    """Whether every one of these actions is visible."""
    others = {action.id for action in found if action.owner != scope.principal}
    if not others or scope.sees_everything:
        return True
    query = select(visible_actions(scope).label("seen")).where(actions.c.tenant == workspace.tenant)
    query = lookup(workspace.connection.dialect.name, query, actions.c.id, "ids")
    seen = workspace.connection.scalars(query, {"ids": json_list(others)})
    return sum(map(bool, seen)) == len(others)


def _request_is_approvable(scope: Scope, table: Any) -> Condition:
    """Whether the caller may approve an action that `request_joins` groups with this row."""
    row, other = table.c, _neighbour.c
    several_users = select(true()).where(
        links.c.tenant == row.tenant, links.c.kind == SEVERAL_USERS, links.c.value == row.request_id
    )
    joined = or_(
        row.on_behalf_of.is_(None),
        other.on_behalf_of.concat("") == row.on_behalf_of,
        other.on_behalf_of.is_(None) & several_users.correlate(table).scalar_subquery().is_(None),
    )
    return (
        exists()
        .where(other.tenant == row.tenant, other.request_id == row.request_id, joined)
        .where(other.request_as_sent.is_not_distinct_from(row.request_as_sent))
        .where(approvable(scope, other.tool))
        .correlate_except(_neighbour)
    )


def _like(pattern: str) -> str:
    return pattern.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_").replace("*", "%")
