"""All that a decision may know besides the action and the command."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Protocol

import msgspec

from approvals.action import Action
from approvals.history.past import Past
from approvals.tallies import RequestTally, SubjectTally
from authz.assess import Call
from authz.autonomy import Hold
from authz.policy import Meter, Policy


class History(Protocol):
    """Earlier actions, including those of the same batch."""

    def request(self, call: Call) -> Sequence[RequestTally]:
        """What the call's agent did in its request, for its end user and for nobody named."""

    def subjects(self, call: Call) -> Sequence[SubjectTally]:
        """What the call's tool did on each of its business ids."""

    def total(self, meter: Meter, call: Call, now: datetime) -> Decimal:
        """The open actions that share a total with the call, and the successes in the window."""

    def same_calls(self, call: Call) -> Iterable[Action]:
        """Newest first, all that are open or succeeded lately, and perhaps some others."""

    def near_calls(self, call: Call) -> Iterable[Action]:
        """Likewise, for the calls that are near enough to be duplicates."""

    def was_recorded_at(self, call: Call, seq: int) -> bool:
        """Whether that proposal or edit was of the same call."""


class Context(msgspec.Struct):
    policy: Policy
    policy_version: int
    holds: Sequence[Hold]
    history: History
    now: datetime
    past: Callable[[Call, int | None], Past]
    """A call's own history, as it stood before an event or, for None, as it stands."""
