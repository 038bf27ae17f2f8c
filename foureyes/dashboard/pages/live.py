"""Telling an open page that the log has grown. The page then asks for itself again."""

import asyncio
from collections.abc import AsyncIterator

from fastapi.sse import format_sse_event
from starlette.responses import Response

from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import Visit
from foureyes.errors import Unauthenticated, Unavailable
from foureyes.service.audit.stream import log_size, wait_for_growth
from foureyes.web.event_stream import EventStream

PAUSE_SECONDS = 0.5

pages = Pages()


@pages.get("/live", public=True)
async def live(visit: Visit) -> Response:
    """Public only so that it can say `signed-out`, where a redirect would be a broken stream."""
    return EventStream(_signals(visit))


async def _signals(visit: Visit) -> AsyncIterator[bytes]:
    service = visit.service
    known = visit.request.headers.get("last-event-id") or visit.query.get("size")
    try:
        while not service.feed.closing:
            size = await service.query(visit.caller, log_size)
            event = "quiet" if str(size) == known else "grown"
            known = str(size)
            yield format_sse_event(data_str=known, event=event, id=known, retry=2000)
            await asyncio.sleep(PAUSE_SECONDS)
            await wait_for_growth(service, visit.caller, size)
    except Unauthenticated:
        yield format_sse_event(data_str="-", event="signed-out")
    except Unavailable:
        return


@pages.get("/frame")
def frame(visit: Visit) -> Response:
    return visit.page("frame")
