"""Reading actions, the queue, events and traces, as far as the caller may see them."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from authz.tokens import Caller
from foureyes.service.batch import Command
from foureyes.service.inputs import validate
from foureyes.service.service import Service
from foureyes.service.session import Reader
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

MAX_WAIT_SECONDS = 60


def get_action(reader: Reader, action_id: str) -> ActionView:
    return action_view(reader, reader.visible_action(action_id))


def get_actions(reader: Reader, action_ids: set[str]) -> dict[str, ActionView]:
    """As `get_action` for each, in fewer round trips."""
    for action_id in action_ids:
        reader.workspace.want_action(action_id)
    actions = [reader.visible_action(action_id) for action_id in action_ids]
    reader.want_payloads(seq for action in actions for seq in payload_seqs(action))
    return {action.id: action_view(reader, action) for action in actions}


class _GetAction(Command[ActionView]):
    def __init__(self, action_id: str) -> None:
        self._id = action_id

    def want(self, transaction: Reader) -> None:
        if action := transaction.workspace.want_action(self._id):
            transaction.want_payloads(payload_seqs(action))

    def __call__(self, transaction: Reader) -> ActionView:
        return get_action(transaction, self._id)


async def wait_for_action(
    service: Service, caller: Caller, action_id: str, seconds: float
) -> ActionView:
    """The action, as soon as it is not pending or the time is up. Holds no connection."""
    loop = asyncio.get_running_loop()
    give_up = loop.time() + seconds
    while True:
        with service.feed.watching(caller, action_id) as wake:
            # Nearly every wait is an agent's, for the action that it has just proposed.
            query, recent = _GetAction(action_id), seconds and caller.is_agent
            action = await (
                service.glance(caller, query) if recent else service.query(caller, query)
            )
            if action["status"] != "pending" or loop.time() >= give_up or service.feed.closing:
                return action
            now, deadlines = service.clock(), (action["expires_at"], caller.expires_at)
            left = [give_up - loop.time(), *((at - now).total_seconds() for at in deadlines if at)]
            del action  # Its arguments may be large, and the wait long.
            with suppress(TimeoutError):
                async with asyncio.timeout(max(min(left), 0) + 0.002):
                    if delivered := await wake:
                        return delivered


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


def trace_filters(reader: Reader, any_id: str) -> list[EventFilter]:
    """Each meaning of an id that has a trace: an action, a request, a business or related id."""
    meanings = [
        validate(EventFilter, {name: any_id, "limit": 1})
        for name in ("action_id", "request_id", "business_id")
    ]
    return [each for each in meanings if search.find_events(reader.workspace, reader.scope, each)]


def all_events(reader: Reader, wanted: EventFilter) -> Iterator[EventView]:
    cursor = wanted.cursor
    while True:
        page = list_events(reader, wanted.model_copy(update={"cursor": cursor, "limit": MAX_PAGE}))
        reader.cache.payloads.clear()
        yield from page["items"]
        if (cursor := page["next_cursor"]) is None:
            return
