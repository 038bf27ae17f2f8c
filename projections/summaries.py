"""Summaries: small pieces of state that events leave, each of a named and typed kind.

A decision reads a few of these by key in place of the log, so its cost does not grow with history.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

SEPARATOR = "\x1f"
"""Joins the parts of a key. No id holds a control character."""

Value = TypeVar("Value")


class Kind(Generic[Value]):
    """A kind of summary. One that was never stored is `value_type()`.

    A kind is `steady` if neither an action's event nor a note changes it.
    """

    def __init__(self, name: str, value_type: type[Value], *, steady: bool = False) -> None:
        self.prefix, self.steady = name + SEPARATOR, steady
        self.empty: Callable[[], Value] = value_type
        self.decode: Callable[[str], Value] = msgspec.json.Decoder(value_type).decode


COUNTERS = Kind("count", dict[str, int])
"""By `counter_key`: what stats and promotion evidence are read from."""
GRAIN_HOURS = {"hour": 1, "day": 24}


def counter_key(series: str, grain: str, hour: int, *labels: str) -> str:
    return SEPARATOR.join((series, grain, f"{hour:08}", *labels))
