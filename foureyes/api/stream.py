"""The live stream: the log as server-sent events."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import Header, Query
from fastapi.sse import format_sse_event
from pydantic import BaseModel, ConfigDict, Field

from foureyes.api.routing import TheCaller, TheService, v1_router
from foureyes.errors import Refusal
from foureyes.service.audit.stream import Update, check_cursor, follow, log_size
from foureyes.service.inputs import validate
from foureyes.service.service import Reader
from foureyes.service.terms import EventFilter, Id, codec
from foureyes.web.event_stream import EventStream
from foureyes.web.problems import problem_for

router = v1_router("queries")


class StreamFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    cursor: str | None = Field(None, description="The id of the last event received.")
    start: Literal["now", "beginning"] = Field("now", description="Where to start with no cursor.")
    type: Id | None = None
    request_id: Id | None = None
    conversation_id: Id | None = None
    action_id: Id | None = None
    agent: Id | None = None
    tool: Id | None = None
    label: str | None = Field(None, description="Such as `region:east`.")


@router.get("/stream", response_class=EventStream)
async def stream_events(
    service: TheService,
    caller: TheCaller,
    query: Annotated[StreamFilter, Query()],
    last_event_id: Annotated[str | None, Header(description="Wins over `cursor`.")] = None,
) -> EventStream:
    """Each event that the caller may see, in order and as it is committed. It does not end."""
    fields = query.model_dump(exclude={"start"}) | {"cursor": last_event_id or query.cursor}
    wanted = validate(EventFilter, fields)

    def start(reader: Reader) -> EventFilter:
        if wanted.cursor:
            check_cursor(reader, wanted.cursor)
        elif query.start == "now":
            return wanted.model_copy(update={"cursor": str(log_size(reader) - 1)})
        return wanted

    return EventStream(_frames(follow(service, caller, await service.query(caller, start))))


async def _frames(updates: AsyncIterator[Update]) -> AsyncIterator[bytes]:
    try:
        async for events, cursor in updates:
            frames = [
                format_sse_event(data_str=_json(each), id=str(each["seq"])) for each in events
            ]
            # An id alone is no message. It moves the client's cursor, and keeps the line open.
            yield b"".join([*frames, format_sse_event(id=cursor)])
    except Refusal as refusal:
        yield format_sse_event(data_str=_json(problem_for(refusal)), event="problem")


def _json(value: object) -> str:
    return codec.dumps(value).decode()
