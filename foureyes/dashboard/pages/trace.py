"""The trace of any id: a timeline for each request, from its intent to its results."""

from dataclasses import dataclass, field
from datetime import timedelta

from starlette.responses import Response

from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import Visit
from foureyes.service.actions.queries import outline_actions
from foureyes.service.audit.traces import TracedRequest, by_request, trace_any_id
from foureyes.service.inputs import validate
from foureyes.service.terms import Paging
from foureyes.service.views import ActionView, EventView, Page

PAGE_EVENTS = 400

pages = Pages()


@dataclass
class Step:
    """A note, or an action with its events."""

    action: ActionView | None
    events: list[EventView] = field(default_factory=list)


@dataclass
class Timeline:
    request: TracedRequest
    steps: dict[str | int, Step] = field(default_factory=dict)

    @property
    def events(self) -> list[EventView]:
        return self.request.events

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
    found: Page[EventView] = {"items": [], "next_cursor": None}
    with visit.read() as reader:
        if any_id.strip():
            found = trace_any_id(reader, any_id, paging)
        ids = {event["action_id"] for event in found["items"] if event["action_id"]}
        actions = outline_actions(reader, ids)
    timelines = [_timeline(request, actions) for request in by_request(found["items"])]
    return visit.page("trace", any_id=any_id, timelines=timelines, next_cursor=found["next_cursor"])


def _timeline(request: TracedRequest, actions: dict[str, ActionView]) -> Timeline:
    timeline = Timeline(request)
    for event in request.events:
        action_id = event["action_id"]
        step = Step(actions[action_id] if action_id else None)
        timeline.steps.setdefault(action_id or event["seq"], step).events.append(event)
    return timeline
