"""Charts of volume, outcomes, the share that needs a person, time to decision and tokens."""

import math
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise
from typing import Any

from babel.dates import format_skeleton
from starlette.responses import Response

from foureyes.dashboard import charts
from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import Visit, day_in
from foureyes.errors import Invalid
from foureyes.service.audit.stats import Stats, StatsFilter, stats
from foureyes.service.inputs import validate
from foureyes.words.language import language

RANGES = {"1": 1, "7": 7, "30": 30}
"""In days."""
TOP_USERS = 5
MAX_BARS = 31

pages = Pages()


@pages.get("/overview")
def overview(visit: Visit) -> Response:
    days = RANGES.get(visit.query.get("days", ""), 7)
    filters, dates = visit.given("agent", "tool", "label"), visit.given("first", "last")
    refusal = None
    with visit.read() as reader:

        def between(since: datetime, until: datetime, users: int = 0) -> Stats:
            window = {"since": _whole_hour(since), "until": _whole_hour(until), "users": users}
            return stats(reader, validate(StatsFilter, filters | window))

        edges = period_edges(reader.now, days, visit.zone)
        try:
            edges = _chosen_edges(dates, reader.now, visit.zone) if dates else edges
        except Invalid as mistake:
            refusal, dates = mistake, {}
        whole = between(edges[0], edges[-1], TOP_USERS)
        periods = [between(*pair) for pair in pairwise(edges)]
    by_hour = days == 1 and not dates
    skeleton, locale = "Hm" if by_hour else "MMMd", language(visit.language).locale
    start, end = (
        each.astimezone(visit.zone) for each in (edges[0], edges[-1] - timedelta.resolution)
    )
    cut = _whole_hour(edges[-1]).astimezone(visit.zone)
    return visit.page(
        "overview",
        422 if refusal else 200,
        refusal=refusal,
        days=None if dates else days,
        period=dates or {"days": days},
        dates={"first": str(start.date()), "last": str(end.date())} | visit.given("first", "last"),
        days_start_at=f"{cut:%H:%M}" if cut.minute and not by_hour else None,
        filters=filters,
        stats=whole,
        labels=[format_skeleton(skeleton, edge, visit.zone, locale=locale) for edge in edges[:-1]],
        charts=_charts(periods),
    )


def _chosen_edges(dates: dict[str, str], now: datetime, zone: tzinfo) -> list[datetime]:
    """Both days are included. A long period has several days to a bar."""
    today = period_edges(now, 2, zone)[1]
    last = day_in(dates.get("last", ""), zone) or today
    first = day_in(dates.get("first", ""), zone) or last
    if last < first:
        raise Invalid("invalid_input", "The last day is before the first. Change one of them.")
    days = (last - first).days + 1
    starts = range(0, days, math.ceil(days / MAX_BARS))
    return [first + timedelta(days=offset) for offset in (*starts, days)]


def period_edges(now: datetime, days: int, zone: tzinfo) -> list[datetime]:
    """The last 24 hours, or the viewer's last days from midnight to midnight."""
    if days == 1:
        return [_whole_hour(now) + timedelta(hours=offset) for offset in range(-23, 2)]
    midnight = now.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
    return [midnight + timedelta(days=offset) for offset in range(1 - days, 2)]


def _whole_hour(time: datetime) -> datetime:
    # The rollups are by UTC hour. In a zone such as India's, two days would otherwise share one.
    return time.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


def _charts(periods: list[Stats]) -> dict[str, charts.Chart]:
    calls = [each["total"] for each in periods]
    waits = [each["time_to_decision"] for each in calls]
    tokens = [each["tokens"]["total"] for each in periods]

    def series(rows: list[Any], *names: str) -> list[list[charts.Value]]:
        return [[row[name] for row in rows] for name in names]

    # `denied` in stats also counts those denied at their claim, which are in another bar already.
    let_through = series(calls, "automatic", "reviewed", "suggested")
    denied: list[charts.Value] = [
        each["proposed"] - each["automatic"] - each["reviewed"] - each["suggested"]
        for each in calls
    ]
    return {
        "volume": charts.bars(*let_through, denied),
        "outcomes": charts.bars(
            *series(calls, "succeeded", "failed", "unknown", "rejected", "expired", "cancelled")
        ),
        "person": charts.lines(*series(calls, "person_rate"), top=1),
        "wait": charts.lines(*series(waits, "p50_ms", "p95_ms")),
        "tokens": charts.bars(*series(tokens, "input_tokens", "output_tokens")),
    }
