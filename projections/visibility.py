"""The one rule of who sees what, as SQL conditions."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, and_, exists, false, func, or_, select, true

from approvals.action import Action
from authz.ids import person
from authz.labels import Where, pair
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


def within(where: Where, table: Any = actions) -> Condition:
    """As `authz.labels.is_within`. Never null, so it can be negated."""
    text = func.coalesce(table.c.labels, "")
    return and_(
        *(
            or_(*(text.like(_line(name, value), escape="\\") for value in sorted(values)))
            for name, values in where
        )
    )


def approvable(scope: Scope, table: Any = actions) -> Condition:
    if scope.parts:
        own, *lent = scope.parts
        still_lent = (approvable(each, table) & _is_unspent(each, own, table) for each in lent)
        return or_(approvable(own, table), *still_lent)
    bounded = (
        _fits(reach.approves, table) & within(reach.where, table)
        for reach in scope.reaches
        if reach.approves
    )
    return or_(_approvable_everywhere(scope, table), *bounded)


def visible_actions(scope: Scope) -> Condition:
    """Your own; those that you may approve or audit, and the reads that led to them."""
    if scope.sees_everything:
        return true()
    own = actions.c.owner == scope.principal
    if sees_only_its_own(scope):
        return own
    is_read = actions.c.risk == "read"
    seen = [own]
    if approves_everywhere(scope):
        in_chat = _conversation_has(_approvable_everywhere(scope, _neighbour))
        context = is_read & (_request_is_approvable(scope, actions) | in_chat)
        seen += [_approvable_everywhere(scope, actions), context]
    if scope.wheres_seen:
        has_no_labels = actions.c.labels.is_(None)
        context = _request_is_in_reach(scope, actions) & ~_request_leaves_reach(scope, actions)
        in_chat = _conversation_has(_in_reach(scope, _neighbour))
        read_in_reach = _within_any(scope, actions) & (
            _request_is_in_reach(scope, actions) | in_chat
        )
        seen += [_in_reach(scope, actions), is_read & (has_no_labels & context | read_in_reach)]
    return or_(*seen)


def of_its_action(query: Query) -> Condition:
    """The value of a query on `actions`, for the action of each row of `events`."""
    mine = query.where(actions.c.tenant == events.c.tenant)
    return one(mine, actions.c.id, events.c.action_id).correlate(events).scalar_subquery()


def visible_events(scope: Scope) -> Condition:
    """The events of visible actions, your own notes, and those of their requests.

    Of a request that also has an action out of reach, only the user's own words are seen.
    """
    if scope.sees_everything:
        return true()
    own = events.c.owner == scope.principal
    if sees_only_its_own(scope):
        return own
    is_note = events.c.type.in_(NOTE_TYPES)
    seen = [own, of_its_action(select(visible_actions(scope)))]
    if approves_everywhere(scope):
        seen.append(is_note & _request_is_approvable(scope, events))
    if scope.wheres_seen:
        tells_nothing_else = (events.c.type == "intent") | ~_request_leaves_reach(scope, events)
        seen.append(is_note & _request_is_in_reach(scope, events) & tells_nothing_else)
    return or_(*seen)


def sees_only_its_own(scope: Scope) -> bool:
    return not (scope.audits or scope.may_vote)


def is_bounded(scope: Scope) -> bool:
    """Whether all that the caller sees of others' is within the `where` of some role."""
    return bool(scope.wheres_seen) and not (scope.sees_everything or approves_everywhere(scope))


def sees(workspace: Workspace, scope: Scope, found: Sequence[Action]) -> bool:
    """Whether every one of these actions is visible."""
    others = {action.id for action in found if action.owner != scope.principal}
    if not others or scope.sees_everything:
        return True
    query = select(visible_actions(scope).label("seen")).where(actions.c.tenant == workspace.tenant)
    query = lookup(workspace.connection.dialect.name, query, actions.c.id, "ids")
    seen = workspace.connection.scalars(query, {"ids": json_list(others)})
    return sum(map(bool, seen)) == len(others)


def sees_event(workspace: Workspace, scope: Scope, seq: int) -> bool:
    query = select(visible_events(scope)).where(events.c.tenant == workspace.tenant)
    return bool(workspace.connection.scalar(query.where(events.c.seq == seq)))


def approves_everywhere(scope: Scope) -> bool:
    return bool(scope.approves) or "admin" in scope.grants


def _approvable_everywhere(scope: Scope, table: Any) -> Condition:
    listed = _fits(scope.approves, table)
    return (
        listed | table.c.tool.concat("").in_(BUILT_IN_TOOLS) if "admin" in scope.grants else listed
    )


def _is_unspent(lender: Scope, stand_in: Scope, table: Any) -> Condition:
    """Whether a waiting action still takes the lender's vote from their stand-in."""
    names = [person(each.principal) for each in (lender, stand_in)]
    is_others = table.c.on_behalf_of.is_(None) | table.c.on_behalf_of.not_in(names)
    return and_(is_others, ~table.c.barred.contains(f"\n{names[0]}\n", autoescape=True))


def _fits(patterns: Sequence[str], table: Any) -> Condition:
    # An expression, so that no planner prefers the index on tools to the one that gives the order.
    name = table.c.tool.concat("")
    fits = [name.like(_like(pattern), escape="\\") for pattern in patterns if "*" in pattern]
    if exact := [pattern for pattern in patterns if "*" not in pattern]:
        fits.append(name.in_(exact))
    return and_(or_(false(), *fits), name.not_in(BUILT_IN_TOOLS))


def _in_reach(scope: Scope, table: Any) -> Condition:
    """Whether a role with a `where` may audit or approve the action."""
    given = (
        within(reach.where, table)
        & (true() if "audit" in reach.grants else _fits(reach.approves, table))
        for reach in scope.reaches
    )
    return or_(*given)


def _within_any(scope: Scope, table: Any) -> Condition:
    return or_(*(within(where, table) for where in scope.wheres_seen))


def _request_is_approvable(scope: Scope, table: Any) -> Condition:
    """Whether the caller may approve an action that `request_joins` groups with this row."""
    row, other = table.c, _neighbour.c
    joined = or_(
        row.on_behalf_of.is_(None),
        other.on_behalf_of.concat("") == row.on_behalf_of,
        other.on_behalf_of.is_(None) & _has_one_user(table),
    )
    as_sent = other.request_as_sent.is_not_distinct_from(row.request_as_sent)
    return _request_has(table, joined, as_sent, _approvable_everywhere(scope, _neighbour))


def _request_is_in_reach(scope: Scope, table: Any) -> Condition:
    as_sent = _neighbour.c.request_as_sent.is_not_distinct_from(table.c.request_as_sent)
    return _request_has(table, _same_user(table), as_sent, _in_reach(scope, _neighbour))


def _request_leaves_reach(scope: Scope, table: Any) -> Condition:
    """Whether the row's request has a labelled action that no `where` of the caller's takes in."""
    row, other = table.c, _neighbour.c
    joined = row.on_behalf_of.is_(None) | _same_user(table)
    return _request_has(table, joined, other.labels.is_not(None), ~_within_any(scope, _neighbour))


def _same_user(table: Any) -> Condition:
    """Where end users share a request id, an event that names none may be from another region."""
    row, other = table.c.on_behalf_of, _neighbour.c.on_behalf_of
    names_none = row.is_(None) | other.is_(None)
    return or_(other.concat("") == row, names_none & _has_one_user(table))


def _has_one_user(table: Any) -> Condition:
    row = table.c
    several_users = select(true()).where(
        links.c.tenant == row.tenant, links.c.kind == SEVERAL_USERS, links.c.value == row.request_id
    )
    return several_users.correlate(table).scalar_subquery().is_(None)


def _request_has(table: Any, *conditions: Condition) -> Condition:
    row, other = table.c, _neighbour.c
    same_request = (other.tenant == row.tenant, other.request_id == row.request_id)
    return exists().where(*same_request, *conditions).correlate_except(_neighbour)


def _conversation_has(condition: Condition) -> Condition:
    """Whether an action of the same agent, end user and conversation meets the condition."""
    row, other = actions.c, _neighbour.c
    same_chat = (
        other.tenant == row.tenant,
        other.conversation_id == row.conversation_id,
        other.owner.concat("") == row.owner,
        other.on_behalf_of.concat("").is_not_distinct_from(row.on_behalf_of),
    )
    found = exists().where(*same_chat, condition).correlate_except(_neighbour)
    return row.conversation_id.is_not(None) & found


def _line(name: str, value: str) -> str:
    return f"%\n{_escaped(pair(name, value))}\n%"


def _like(pattern: str) -> str:
    return _escaped(pattern).replace("*", "%")


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")
