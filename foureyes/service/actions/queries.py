"""Reading actions, the queue and events, as far as the caller may see them."""

from collections.abc import Iterator

from foureyes.engine.reader import Reader
from foureyes.service.masks.lookup import want_masks
from foureyes.service.views import (
    ActionView,
    EventView,
    Page,
    action_page,
    action_view,
    event_page,
    payload_seqs,
)
from projections import search
from projections.filters import MAX_PAGE, ActionFilter, EventFilter, QueueFilter


def get_action(reader: Reader, action_id: str) -> ActionView:
    return action_view(reader, reader.visible_action(action_id))


def outline_actions(reader: Reader, action_ids: set[str]) -> dict[str, ActionView]:
    """As `get_action` for each, but without the arguments, facts and result, which may be large."""
    actions, outlines = reader.visible_actions(action_ids), {}
    reader.want_payloads(seq for action in actions for seq in payload_seqs(action))
    want_masks(reader, actions)
    for action in actions:
        outline = outlines[action.id] = action_view(reader, action)
        outline["arguments"] = outline["facts"] = outline["result"] = None
        for seq in filter(None, payload_seqs(action)):
            reader.cache.payloads.pop(seq, None)
    return outlines


def list_actions(reader: Reader, wanted: ActionFilter) -> Page[ActionView]:
    found = search.find_actions(reader.workspace, reader.scope, wanted)
    return action_page(reader, found, wanted.limit)


def list_queue(reader: Reader, wanted: QueueFilter) -> Page[ActionView]:
    scope = reader.scope
    found = search.find_queue(reader.workspace, scope, wanted, reader.now) if scope.may_vote else []
    return action_page(reader, found, wanted.limit)


def list_events(reader: Reader, wanted: EventFilter) -> Page[EventView]:
    found = search.find_events(reader.workspace, reader.scope, wanted)
    return event_page(reader, found, wanted.limit)


def all_events(reader: Reader, wanted: EventFilter) -> Iterator[EventView]:
    cursor = wanted.cursor
    while True:
        page = list_events(reader, wanted.model_copy(update={"cursor": cursor, "limit": MAX_PAGE}))
        reader.cache.payloads.clear()
        yield from page["items"]
        if (cursor := page["next_cursor"]) is None:
            return
