"""Finding the events of a conversation, of which only the notes and proposals are linked to it."""

from sqlalchemy import and_, or_, select

from authz.ids import folded
from ledger.schema import events
from projections.events import PayloadsErased
from projections.linking import CONVERSATION
from projections.planning import Search, has_link
from projections.schema import actions, links
from projections.visibility import of_its_action
from projections.workspace import Workspace


def narrow_to_conversation(workspace: Workspace, search: Search, conversation_id: str) -> None:
    """Keep a search of events to the conversation's notes, its actions and their erasures."""
    key = folded(conversation_id)
    request_id = select(events.c.request_id).where(
        events.c.tenant == links.c.tenant, events.c.seq == links.c.seq
    )
    requests = select(request_id.scalar_subquery()).where(
        links.c.tenant == workspace.tenant, links.c.kind == CONVERSATION, links.c.value == key
    )
    if found := set(filter(None, workspace.connection.scalars(requests.distinct()))):
        search.in_requests(found)
    else:
        search.within(0, 0)
    of_action = of_its_action(select(has_link(actions, CONVERSATION, key)))
    search.checks.append(
        or_(
            has_link(events, CONVERSATION, key),
            of_action,
            and_(events.c.type.concat("") == PayloadsErased.TYPE, has_link(events, "id", key)),
        )
    )
