"""Reading actions, the queue and events, as far as the caller may see them."""

from collections.abc import Iterator

from approvals.action import Action
from foureyes.engine.reader import Reader
from foureyes.errors import Invalid
from foureyes.service.actions.judged import amount_of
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
from projections import queue, search
from projections.filters import MAX_PAGE, ActionFilter, EventFilter, QueueFilter
from projections.search import Found

MAX_WEIGHED, WEIGHED_AT_ONCE = 3000, 200
"""How many actions are read for one page of a queue that is filtered by amount."""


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
    if not reader.scope.may_vote:
        return {"items": [], "next_cursor": None}
    if wanted.min_amount is not None or wanted.max_amount is not None:
        return _queue_by_amount(reader, wanted)
    return action_page(reader, _waiting(reader, wanted), wanted.limit)


def label_choices(reader: Reader, status: str) -> list[str]:
    """Values for the queue's `label` filter, from what waits in the caller's reach."""
    if not (reader.in_force.has_labels and reader.scope.may_vote):
        return []
    waiting = queue.labels_in_queue(reader.workspace, reader.scope, status)
    pairs = {f"{name}:{value}" for each in waiting for name, value in each.items() if value}
    return sorted(pairs)[:MAX_PAGE]


def _waiting(reader: Reader, wanted: QueueFilter) -> list[Found[Action]]:
    return queue.find_queue(reader.workspace, reader.scope, wanted, reader.now)


def _queue_by_amount(reader: Reader, wanted: QueueFilter) -> Page[ActionView]:
    """Amounts can be erased, so no index holds them. A page may end early, with a cursor."""
    least, most, cursor = wanted.min_amount, wanted.max_amount, wanted.cursor
    if least is not None and most is not None and least > most:
        raise Invalid("invalid_input", "min_amount: it is more than `max_amount`. Swap them.")
    kept: list[Found[Action]] = []
    for _ in range(MAX_WEIGHED // WEIGHED_AT_ONCE):
        found = _waiting(
            reader, wanted.model_copy(update={"cursor": cursor, "limit": WEIGHED_AT_ONCE})
        )
        page = action_page(reader, found, WEIGHED_AT_ONCE)
        reader.cache.forget_payloads()
        for each, view in zip(found, page["items"], strict=False):
            amount = amount_of(reader.policy, each.item, view)
            if (
                amount is not None
                and (least is None or least <= amount)
                and (most is None or amount <= most)
            ):
                kept.append(each)
        if (cursor := page["next_cursor"]) is None or len(kept) > wanted.limit:
            break
    page = action_page(reader, kept, wanted.limit)
    return {"items": page["items"], "next_cursor": page["next_cursor"] or cursor}


def list_events(reader: Reader, wanted: EventFilter) -> Page[EventView]:
    found = search.find_events(reader.workspace, reader.scope, wanted)
    return event_page(reader, found, wanted.limit)


def all_events(reader: Reader, wanted: EventFilter) -> Iterator[EventView]:
    cursor = wanted.cursor
    while True:
        page = list_events(reader, wanted.model_copy(update={"cursor": cursor, "limit": MAX_PAGE}))
        reader.cache.forget_payloads()
        yield from page["items"]
        if (cursor := page["next_cursor"]) is None:
            return
