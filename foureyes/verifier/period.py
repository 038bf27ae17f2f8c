"""Checking that a selection leaves out no event of a period.

Times in a log never go back. So events that are left out lie outside the period if the event
after them is earlier than its start, or the event before them is not earlier than its end.
"""

from datetime import datetime
from typing import Annotated, Any

import msgspec

from foureyes.verifier.report import PeriodView

_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class _Bounds(msgspec.Struct, forbid_unknown_fields=True):
    since: _Time | None = None
    until: _Time | None = None


class Period:
    def __init__(self, since: datetime | None, until: datetime | None) -> None:
        self.since, self.until = since, until
        self.events = 0
        self.has_ended = False
        self._gap: int | None = None
        self._hole: int | None = None

    @classmethod
    def of(cls, selection: dict[str, Any] | None) -> "Period | None":
        """None unless the selection is by time alone."""
        try:
            bounds = msgspec.convert(selection, _Bounds)
        except msgspec.ValidationError:
            return None
        return cls(bounds.since, bounds.until)

    @property
    def first_missing(self) -> int | None:
        """The first event that was left out, and may be of the period."""
        return self._gap if self._hole is None else self._hole

    def holds(self, time: datetime) -> bool:
        return not (self.since and time < self.since) and not (self.until and time >= self.until)

    def left_out(self, seq: int) -> None:
        if not self.has_ended and self._gap is None:
            self._gap = seq

    def event(self, time: datetime) -> None:
        if not (self.since and time < self.since):
            self._hole = self.first_missing
        self._gap = None
        self.events += self.holds(time)
        self.has_ended = bool(self.until and time >= self.until)

    def view(self) -> PeriodView:
        return {
            "since": self.since,
            "until": self.until if self.has_ended else None,
            "events": self.events,
        }

    def __str__(self) -> str:
        start = self.since.isoformat() if self.since else "the log's start"
        end = self.until.isoformat() if self.until and self.has_ended else "the log's end"
        return f"from {start} up to {end}"
