"""Finding the calls of a conversation whose payloads may hold a masked value."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

from sqlalchemy import Select, bindparam, case, false, literal_column, or_, select, true

from approvals import events as action_events
from authz.ids import folded, person
from authz.masks import CREDENTIAL_HINTS
from ledger.bulk import among, json_list
from ledger.envelope import Envelope, decode_envelope
from ledger.log import Log
from ledger.schema import events, payloads
from ledger.statements import fetch
from projections.control import IN_FORCE
from projections.events import PolicyApplied
from projections.linking import CONVERSATION
from projections.requests import REQUESTS
from projections.schema import links
from projections.workspace import Workspace

Turn = tuple[str, str | None]
"""A folded request id, and the folded name of an end user in it."""

_CALLS = (
    *(kind.TYPE for kind in (action_events.Proposed, action_events.Edited)),
    *(kind.TYPE for kind in (action_events.FactsChanged, action_events.Reported)),
    "tool_call",
)
_HINT = re.compile("|".join(CREDENTIAL_HINTS).encode())


class PlainRequests(set[str]):
    """The folded ids of requests in which `find_sources` would find nothing.

    A writer knows that of each request that it has recorded from its beginning.
    """

    def follow(self, workspace: Workspace, envelope: Envelope, payload: bytes) -> None:
        """Takes in an event of our own, before it is projected."""
        if envelope.type == PolicyApplied.TYPE:
            self.clear()
        if envelope.request_id is None:
            return
        request_id = folded(envelope.request_id)
        may_begin = envelope.action_id is None or envelope.type == action_events.Proposed.TYPE
        if request_id not in self:
            if not (may_begin and workspace.get(REQUESTS, request_id).is_blank):
                return
            self.add(request_id)
        if getattr(envelope.data, "conversation_id", None) or (
            envelope.type in _CALLS
            and (envelope.tool in workspace.get(IN_FORCE).masks or _HINT.search(payload.lower()))
        ):
            self.remove(request_id)

    def forget(self, envelope: Envelope) -> None:
        """Takes in another writer's event, whose payload is not at hand."""
        self.discard(folded(envelope.request_id or ""))


def turn_of(request_id: str, user: str | None) -> Turn:
    return folded(request_id), user and person(user)


def find_sources(
    log: Log, turns: Collection[Turn], masked_tools: Collection[str]
) -> dict[Turn, list[Envelope]]:
    """For each turn, the calls in its request and in the other requests of its conversations.

    Those for another end user are left out. That takes one statement if no conversation is named.
    """
    users = {user for _, user in turns}
    sources: dict[str, list[Envelope]] = {}
    conversations: dict[Turn, set[str]] = {}

    def read(request_ids: set[str]) -> None:
        values = {"requests": request_ids, "tools": masked_tools, "users": users - {None}}
        lists = {name: json_list(list(each)) for name, each in values.items()}
        query = _in_requests(log.connection.dialect.name, of_all_users=None in users)
        for text, is_source in fetch(log.connection, query, tenant=log.tenant, **lists):
            envelope = decode_envelope(text)
            turn = turn_of(envelope.request_id or "", envelope.on_behalf_of)
            if is_source:
                sources.setdefault(turn[0], []).append(envelope)
            if conversation_id := envelope.data.get("conversation_id"):
                conversations.setdefault(turn, set()).add(folded(conversation_id))

    read(own := {request_id for request_id, _ in turns})
    requests = _requests_of(log, set().union(*conversations.values()))
    joined: dict[str, set[str]] = {request_id: {request_id} for request_id in own}
    for (request_id, _), named in conversations.items():
        joined[request_id].update(*(requests.get(each, ()) for each in named))
    if others := set().union(*joined.values()) - own:
        read(others)
    return {
        (request_id, user): [
            envelope
            for each in joined[request_id]
            for envelope in sources.get(each, ())
            if not (user and envelope.on_behalf_of) or person(envelope.on_behalf_of) == user
        ]
        for request_id, user in turns
    }


@cache
def _in_requests(dialect: str, *, of_all_users: bool) -> Select[Any, Any]:
    """The envelopes that may hold a masked value or name a conversation, and which of the two."""
    # Each database's quickest way to search without regard to case.
    if dialect == "sqlite":
        has_hint = or_(*(payloads.c.body.like(f"%{each}%") for each in CREDENTIAL_HINTS))
    else:
        has_hint = payloads.c.body.regexp_match("|".join(CREDENTIAL_HINTS), "i")
    hinted = select(has_hint).where(
        payloads.c.tenant == events.c.tenant, payloads.c.seq == events.c.seq
    )
    no, yes = false(), true()
    is_source = case(
        (events.c.type.not_in([literal_column(f"'{each}'") for each in _CALLS]), no),
        (among(events.c.tool, "tools"), yes),
        else_=hinted.scalar_subquery(),
    )
    query = select(events.c.envelope, is_source).where(
        events.c.tenant == bindparam("tenant"),
        among(events.c.request_id, "requests"),
        events.c.envelope.contains('"conversation_id":') | is_source,
    )
    if of_all_users:
        return query
    user = events.c.on_behalf_of
    # As a `case`, so that no planner prefers the index on end users to the one on requests.
    return query.where(case((user.is_(None), yes), else_=among(user, "users")))


def _requests_of(log: Log, conversation_ids: Iterable[str]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    if wanted := list(conversation_ids):
        request_id = select(events.c.request_id).where(
            events.c.tenant == links.c.tenant, events.c.seq == links.c.seq
        )
        query = select(links.c.value, request_id.scalar_subquery()).where(
            links.c.tenant == log.tenant, links.c.kind == CONVERSATION, among(links.c.value, "ids")
        )
        for name, request in log.connection.execute(query.distinct(), {"ids": json_list(wanted)}):
            found.setdefault(name, set()).add(request)
    return found
