"""The geometry of a chart, in percentages, so that it fits any width and its text stays upright."""

from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

MINUTE_MS, HOUR_MS = 60_000, 3_600_000

Value = float | None


class Mark(NamedTuple):
    """A bar's piece, or a line's point. `y` is measured from the top."""

    series: int
    period: int
    value: float
    x: float
    y: float
    height: float


class Chart(NamedTuple):
    series: Sequence[Sequence[Value]]
    marks: list[Mark]
    top: float
    slot: float
    """The width that each period has."""


def bars(*series: Sequence[Value]) -> Chart:
    """Stacked, with the first series at the bottom."""
    columns = list(zip(*series, strict=True))
    top = round_top(max(sum(value or 0 for value in column) for column in columns))
    slot, marks = 100 / len(columns), []
    for period, column in enumerate(columns):
        y = 100.0
        for index, value in enumerate(column):
            if value:
                y -= (height := 100 * value / top)
                marks.append(Mark(index, period, value, slot * (period + 0.5), y, height))
    return Chart(series, marks, top, slot)


def lines(*series: Sequence[Value], top: float | None = None) -> Chart:
    """A period with no value has no point. Without `top`, the values are milliseconds."""
    top = top or _round_duration(max(value or 0 for each in series for value in each))
    slot = 100 / len(series[0])
    marks = [
        Mark(index, period, value, slot * (period + 0.5), 100 - 100 * value / top, 0)
        for index, each in enumerate(series)
        for period, value in enumerate(each)
        if value is not None
    ]
    return Chart(series, marks, top, slot)


def round_top(most: float) -> int:
    """A round number that is no less than `most`, and whose half is whole."""
    larger = (step * 10**power for power in count() for step in (10, 16, 20, 30, 40, 60, 80))
    return int(next(top for top in chain((2, 4, 6, 8), larger) if top >= most))


def _round_duration(most_ms: float) -> int:
    unit = next((unit for unit in (HOUR_MS, MINUTE_MS) if most_ms > unit), 1000)
    return round_top(most_ms / unit) * unit
