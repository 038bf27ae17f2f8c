"""Running summaries of past actions, so that guards cost the same however long the history."""

from datetime import datetime
from decimal import Context, Decimal

import msgspec

from approvals.action import OPEN, Action, Status
from approvals.evolve import Subject
from authz.ids import person
from authz.policy import Meter

MAX_NAMED_OPEN = 8
ZERO = Decimal(0)
# Amounts have at most 40 digits on each side of the point, so at this precision no sum rounds.
EXACT = Context(prec=200)


class Mark(msgspec.Struct, frozen=True, array_like=True, gc=False):
    action_id: str
    time: datetime


class RequestTally(msgspec.Struct, omit_defaults=True, gc=False):
    """The actions of one request."""

    pending: int = 0
    rejections: int = 0
    failures: dict[str, int] = {}
    """By tool, since that tool last succeeded."""

    def count(self, before: Action | None, after: Action) -> bool:
        """Returns whether anything changed."""
        was: Status | None = before.status if before else None
        if was == after.status:
            return False
        self.pending += (after.status == "pending") - (was == "pending")
        if after.status == "succeeded":
            return self.failures.pop(after.tool, None) is not None
        if after.status == "failed":
            self.failures[after.tool] = self.failures.get(after.tool, 0) + 1
        elif after.status == "rejected":
            self.rejections += 1
        return was == "pending" or after.status in ("pending", "failed")


class SubjectTally(msgspec.Struct, omit_defaults=True, gc=False):
    """The actions of one tool on one business id or, for those with none, in one request."""

    open: int = 0
    newest_open: tuple[str, ...] = ()
    succeeded: Mark | None = None
    rejected: Mark | None = None

    def count(self, before: Action | None, after: Action) -> bool:
        """Returns whether anything changed."""
        change = is_open_write(after) - is_open_write(before)
        if change:
            self.open += change
            others = tuple(each for each in self.newest_open if each != after.id)
            self.newest_open = (*others, after.id)[-MAX_NAMED_OPEN:] if change > 0 else others
        if before is not None and before.status != after.status:
            if after.status == "rejected":
                self.rejected = Mark(after.id, after.updated_at)
                return True
            if after.status == "succeeded" and _is_write(after):
                self.succeeded = Mark(after.id, after.updated_at)
                return True
        return bool(change)


def is_open_write(action: Action | None) -> bool:
    return action is not None and action.status in OPEN and _is_write(action)


def amount(action: Action, meter: Meter) -> Decimal:
    """What the action adds to a meter while it is live."""
    return action.decision.amounts.get(meter.sum, ZERO) if meter.sum else Decimal(1)


def open_amount(action: Action | None, meter: Meter) -> Decimal:
    return amount(action, meter) if action is not None and action.status in OPEN else ZERO


def meter_scope(meter: Meter, subject: Subject) -> str:
    """Which of a meter's totals a call falls in. Calls that lack the id share one."""
    match meter.per:
        case "user":
            return person(subject.on_behalf_of or "")
        case "agent":
            return subject.owner or ""
        case "request":
            return subject.request_id or ""
        case "business_id":
            return subject.business_id or ""
        case "tenant":
            return ""


def _is_write(action: Action) -> bool:
    return action.business_id is not None and action.decision.risk != "read"
