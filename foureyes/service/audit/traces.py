"""The trace of an id: its events, and the requests that they make up."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from authz.ids import folded, person, request_joins
from foureyes.engine.reader import Reader
from foureyes.service.inputs import validate
from foureyes.service.views import EventView, Page, event_page
from projections import traces
from projections.filters import MAX_PAGE, EventFilter, Paging

MEANINGS = ("action_id", "request_id", "conversation_id", "business_id", "on_behalf_of")


class TracedRequest(NamedTuple):
    """The events of one request for one end user."""

    request_id: str | None
    user: str | None
    events: list[EventView]

    @property
    def conversation_ids(self) -> list[str]:
        """Those that its events name, but for the request's own id."""
        named = dict.fromkeys(event["conversation_id"] for event in self.events)
        return [each for each in named if each and each != self.request_id]

    @property
    def agents(self) -> list[str]:
        actors = (event["actor"] for event in self.events)
        return list(dict.fromkeys(each for each in actors if each.startswith("agent:")))


def trace(reader: Reader, *wanted: EventFilter) -> Page[EventView]:
    """One page of the events that any of the filters finds. They all ask for the same page."""
    found = traces.find_trace(reader.workspace, reader.scope, wanted)
    return event_page(reader, found, wanted[0].limit)


def trace_any_id(reader: Reader, any_id: str, paging: Paging) -> Page[EventView]:
    """The id may have any of the `MEANINGS`, or be a related id."""
    meanings = ({name: any_id.strip(), **dict(paging)} for name in MEANINGS)
    return trace(reader, *(validate(EventFilter, each) for each in meanings))


def whole_trace(reader: Reader, any_id: str) -> Iterator[EventView]:
    cursor = None
    while True:
        page = trace_any_id(reader, any_id, Paging(limit=MAX_PAGE, cursor=cursor))
        reader.cache.forget_payloads()
        yield from page["items"]
        if (cursor := page["next_cursor"]) is None:
            return


def by_request(events: Iterable[EventView]) -> list[TracedRequest]:
    """Where end users share a request id, each has a request of their own."""
    sharing: dict[str, list[EventView]] = {}
    for event in events:
        sharing.setdefault(folded(event["request_id"] or ""), []).append(event)
    requests = [request for each in sharing.values() for request in _by_user(each)]
    return sorted(requests, key=lambda request: request.events[0]["seq"])


def _by_user(events: list[EventView]) -> list[TracedRequest]:
    users = {person(user): user for event in events if (user := event["on_behalf_of"])}
    first = next(iter(users.values()), None)
    of_unnamed = first if request_joins(None, first, several_users=len(users) > 1) else None
    parts: dict[str | None, TracedRequest] = {}
    for event in events:
        user = event["on_behalf_of"] or of_unnamed
        part = parts.setdefault(user and person(user), TracedRequest(event["request_id"], user, []))
        part.events.append(event)
    return list(parts.values())
