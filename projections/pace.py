"""How much time a reviewer can have had to read what they vote on."""

from datetime import datetime, timedelta

import msgspec

from authz.ids import person
from ledger.envelope import EPOCH
from projections.summaries import Kind
from projections.workspace import Workspace

READING_TIME = timedelta(seconds=2)
"""Nobody reads a call and its reasons in less."""


class Pace(msgspec.Struct, frozen=True):
    """A reviewer's last decision: `votes` votes `at` one moment, after one at `before`."""

    before: datetime = EPOCH
    at: datetime = EPOCH
    votes: int = 0

    def after_vote(self, now: datetime) -> "Pace":
        return Pace(self.before, now, self.votes + 1) if now == self.at else Pace(self.at, now, 1)


PACES = Kind("pace", Pace)
"""By `person`."""


def hasty_ms(workspace: Workspace, voter: str, proposed_at: datetime, now: datetime) -> int | None:
    """The time that there was to read, if too short. Votes that are cast together share it."""
    pace = workspace.get(PACES, person(voter)).after_vote(now)
    time = (now - max(pace.before, proposed_at)) / pace.votes
    return time // timedelta(milliseconds=1) if time < READING_TIME else None


def note_vote(workspace: Workspace, voter: str, now: datetime) -> None:
    key = person(voter)
    workspace.put(PACES, key, workspace.get(PACES, key).after_vote(now))
