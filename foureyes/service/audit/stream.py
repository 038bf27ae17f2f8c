"""Following the log as it grows, as far as the caller may see it. A wait holds no connection."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from authz.tokens import Caller
from foureyes.engine.reader import Reader
from foureyes.errors import Invalid
from foureyes.service.actions.queries import list_events
from foureyes.service.service import Service
from foureyes.service.views import EventView
from projections.filters import EventFilter, place_of

QUIET_SECONDS = 15


class Update(NamedTuple):
    events: list[EventView]
    cursor: str
    """Everything up to here has been looked at, whether or not the caller may see it."""


def log_size(reader: Reader) -> int:
    return reader.log.head().size


def check_cursor(reader: Reader, cursor: str) -> None:
    if place_of(cursor) >= log_size(reader):
        raise Invalid(
            "bad_cursor",
            "The cursor is past the end of this log, as after a restore. Start again without it.",
        )


async def follow(service: Service, caller: Caller, wanted: EventFilter) -> AsyncIterator[Update]:
    """Yields new events, and now and then none. Raises once the caller's token is not valid."""

    def read(reader: Reader) -> tuple[Update, bool]:
        # The size is read first: every event below it is committed, so none can be passed over.
        last = log_size(reader) - 1
        page = list_events(reader, wanted)
        last = max([last, *(event["seq"] for event in page["items"])])
        return Update(page["items"], page["next_cursor"] or str(last)), bool(page["next_cursor"])

    while not service.feed.closing:
        update, more = await service.query(caller, read)
        wanted = wanted.model_copy(update={"cursor": update.cursor})
        yield update
        if not more:
            await wait_for_growth(service, caller, int(update.cursor) + 1)


async def wait_for_growth(service: Service, caller: Caller, size: int) -> None:
    """Returns early when the caller's token expires, so that the next read can refuse it."""
    left = (caller.expires_at - service.clock()).total_seconds() + 1 if caller.expires_at else 1
    await service.feed.grown(caller.tenant, size, min(max(left, 0.1), QUIET_SECONDS))
