"""The events of a trace. `authz.ids.request_joins` keeps apart a request's end users."""

from collections.abc import Sequence

from approvals.action import Action
from authz.ids import folded, person
from authz.scope import Scope
from ledger.envelope import Envelope, decode_envelope
from ledger.schema import events
from projections.filters import Criteria, EventFilter, place_of
from projections.planning import Rows
from projections.requests import REQUESTS
from projections.search import Found, event_search
from projections.workspace import Workspace


def find_trace(
    workspace: Workspace, scope: Scope, filters: Sequence[EventFilter]
) -> list[Found[Envelope]]:
    """Up to `limit + 1` events that any of the filters finds, oldest first."""
    most, cursor = filters[0].limit + 1, filters[0].cursor
    after = place_of(cursor) if cursor else None
    rows: Rows = []
    for wanted in filters:
        rows += event_search(workspace, scope, wanted).page(most, after)
        if wanted.on_behalf_of and (ids := _requests_of(workspace, scope, wanted.on_behalf_of)):
            # An intent or a model call often names no end user, though its request does.
            rest = event_search(workspace, scope, wanted.model_copy(update={"on_behalf_of": None}))
            rest.in_requests(ids)
            rest.checks.append(events.c.on_behalf_of.concat("").is_(None))
            rows += rest.page(most, after)
    return [Found(decode_envelope(text), str(seq)) for seq, text in sorted(set(rows))[:most]]


def find_intents(
    workspace: Workspace, scope: Scope, action: Action, most: int
) -> list[Found[Envelope]]:
    """What the action's end user asked for in its request and conversation, newest first."""
    user = action.on_behalf_of
    only_user = workspace.get(REQUESTS, folded(action.request_id)).only_user
    named = events.c.on_behalf_of.concat("")
    # Another agent may have the same request id only by accident, so both must name the user.
    its_own = events.c.owner.concat("") == action.owner
    theirs = its_own & named.is_(None)
    if user:
        theirs |= named == person(user)
    elif only_user:
        theirs |= its_own & (named == person(only_user))
    places, rows = [Criteria(request_id=action.request_id)], set()
    if action.conversation_id:
        places.append(Criteria(conversation_id=action.conversation_id))
    for place in places:
        search = event_search(workspace, scope, place)
        search.equal(type="intent")
        search.checks.append(theirs)
        rows.update(search.page(most, descending=True))
    return [Found(decode_envelope(text), str(seq)) for seq, text in sorted(rows)[::-1][:most]]


def _requests_of(workspace: Workspace, scope: Scope, user: str) -> set[str]:
    search = event_search(workspace, scope, Criteria(on_behalf_of=user))
    return {each for rows in search.pages(events.c.request_id) for _, each in rows if each}
