"""Charts of volume, outcomes, the share that needs a person, time to decision and tokens."""

from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise
from typing import Any

from babel.dates import format_skeleton
from starlette.responses import Response

from foureyes.dashboard import charts
from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import Visit
from foureyes.service.audit.stats import Stats, StatsFilter, stats
from foureyes.service.inputs import validate
from foureyes.words.language import language

RANGES = {"1": 1, "7": 7, "30": 30}
"""In days."""
TOP_USERS = 5

pages = Pages()


@pages.get("/overview")
def overview(visit: Visit) -> Response:
    days, filters = (
        RANGES.get(visit.query.get("days", ""), 7),
        visit.given("agent", "tool", "label"),
    )
    with visit.read() as reader:

        def between(since: datetime, until: datetime, users: int = 0) -> Stats:
            window = {"since": _whole_hour(since), "until": _whole_hour(until), "users": users}
            return stats(reader, validate(StatsFilter, filters | window))

        edges = period_edges(reader.now, days, visit.zone)
        whole = between(edges[0], edges[-1], TOP_USERS)
        periods = [between(*pair) for pair in pairwise(edges)]
    skeleton, locale = "Hm" if days == 1 else "MMMd", language(visit.language).locale
    return visit.page(
        "overview",
        days=days,
        filters=filters,
        stats=whole,
        labels=[format_skeleton(skeleton, edge, visit.zone, locale=locale) for edge in edges[:-1]],
        charts=_charts(periods),
    )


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

    return {
        "volume": charts.bars(*series(calls, "automatic", "reviewed", "suggested", "denied")),
        "outcomes": charts.bars(
            *series(calls, "succeeded", "failed", "unknown", "rejected", "expired", "cancelled")
        ),
        "person": charts.lines(*series(calls, "person_rate"), top=1),
        "wait": charts.lines(*series(waits, "p50_ms", "p95_ms")),
        "tokens": charts.bars(*series(tokens, "input_tokens", "output_tokens")),
    }
