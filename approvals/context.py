"""All that a decision may know besides the action and the command."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Protocol

import msgspec

from approvals.action import Action
from approvals.evolve import Subject
from approvals.tallies import RequestTally, SubjectTally
from authz.autonomy import Hold
from authz.policy import Meter, Policy


class History(Protocol):
    """Earlier actions, including those of the same batch."""

    def request(self, request_id: str) -> RequestTally: ...

    def subject(self, subject: Subject) -> SubjectTally: ...

    def total(self, meter: Meter, subject: Subject, now: datetime) -> Decimal:
        """The meter's open actions, and those that succeeded within its window."""

    def live_twins(self, tool: str, arguments: object, since: datetime) -> Sequence[Action]:
        """The same call, newest first: those still open, and those that succeeded after `since`."""

    def rejected_twin(self, tool: str, arguments: object, request_id: str) -> Action | None: ...


class Context(msgspec.Struct):
    policy: Policy
    policy_version: int
    holds: Sequence[Hold]
    history: History
    now: datetime
