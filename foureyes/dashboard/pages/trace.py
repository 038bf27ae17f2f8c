"""The trace of any id: a timeline for each request, from its intent to its results."""

from dataclasses import dataclass, field
from datetime import timedelta

from starlette.responses import Response

from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import Visit
from foureyes.service.inputs import validate
from foureyes.service.queries import get_actions, list_events, trace_filters
from foureyes.service.session import Reader
from foureyes.service.views import ActionView, EventView
from projections.filters import Paging

PAGE_EVENTS = 400

pages = Pages()


@dataclass
class Step:
    """A note, or an action with its events."""

    action: ActionView | None
    events: list[EventView] = field(default_factory=list)


@dataclass
class Timeline:
    request_id: str
    events: list[EventView] = field(default_factory=list)
    steps: dict[str | int, Step] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        return sum(each["data"].get("usage", {}).get("total_tokens", 0) for each in self.events)

    @property
    def length(self) -> timedelta:
        return self.events[-1]["time"] - self.events[0]["time"]

    @property
    def actions(self) -> int:
        return sum(step.action is not None for step in self.steps.values())


@pages.get("/trace")
def trace(visit: Visit) -> Response:
    any_id = visit.query.get("id", "")
    paging = validate(Paging, {"limit": PAGE_EVENTS, **visit.given("cursor")})
    with visit.read() as reader:
        events, next_cursor = _events(reader, any_id, paging)
        timelines = _timelines(reader, events)
    return visit.page("trace", any_id=any_id, timelines=timelines, next_cursor=next_cursor)


def _events(reader: Reader, any_id: str, paging: Paging) -> tuple[list[EventView], str | None]:
    """One page of all the id's meanings. It ends where the first of their pages does."""
    if not any_id.strip():
        return [], None
    # A pasted id often brings a space along, though an id may also really end in one.
    meanings = trace_filters(reader, any_id.strip()) or trace_filters(
        reader, any_id.strip("\t\r\n")
    )
    found = [list_events(reader, each.model_copy(update=dict(paging))) for each in meanings]
    end = min((int(page["next_cursor"]) for page in found if page["next_cursor"]), default=None)
    by_seq = {event["seq"]: event for page in found for event in page["items"]}
    events = [by_seq[seq] for seq in sorted(by_seq) if end is None or seq <= end]
    return events, None if end is None else str(end)


def _timelines(reader: Reader, events: list[EventView]) -> list[Timeline]:
    timelines: dict[str, Timeline] = {}
    actions = get_actions(reader, {event["action_id"] for event in events if event["action_id"]})
    for event in events:
        request_id, action_id = event["request_id"] or "", event["action_id"]
        timeline = timelines.setdefault(request_id, Timeline(request_id))
        timeline.events.append(event)
        if (key := action_id or event["seq"]) not in timeline.steps:
            timeline.steps[key] = Step(actions[action_id] if action_id else None)
        timeline.steps[key].events.append(event)
    return list(timelines.values())
