"""Tallies: what guards count of past actions, so that they cost the same however long the log."""

from datetime import datetime
from decimal import Context, Decimal

import msgspec

from approvals.action import OPEN, Action, Status
from approvals.same_call import MAX_NAMED_USERS, business_ids, user_digest
from authz.assess import Call
from authz.ids import folded, person
from authz.labels import labels_text
from authz.policy import Meter

MAX_NAMED_OPEN = 8
MAX_REJECTED_CALLS = 200
MIXED = "*"
"""In place of the text of labels, for actions whose labels differ."""
ZERO = Decimal(0)
# Amounts have at most 40 digits on each side of the point, so at this precision no sum rounds.
EXACT = Context(prec=200)


class Mark(msgspec.Struct, frozen=True, array_like=True, gc=False):
    action_id: str
    time: datetime


class RequestTally(msgspec.Struct, omit_defaults=True, gc=False):
    """The actions of one agent in one request, for one end user."""

    pending: int = 0
    failures: dict[str, int] = {}
    """By tool, since that tool last succeeded."""
    rejected_calls: tuple[tuple[int, str], ...] = ()
    """The event that holds each rejected call, and its action."""
    rejected_tools: dict[str, Mark] = {}
    """The last rejection of each tool, among the calls with no business id."""
    labels: str = ""
    """Those of the rejected actions, or `MIXED`."""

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
            self.labels = _shared_labels(self.labels, after, first=not self.rejected_calls)
            forms = [(seq, after.id) for seq in sorted({after.seq, after.arguments_seq})]
            self.rejected_calls = (*self.rejected_calls, *forms)[-MAX_REJECTED_CALLS:]
            if after.business_id is None:
                self.rejected_tools[after.tool] = Mark(after.id, after.updated_at)
        return was == "pending" or after.status in ("pending", "failed")


class SubjectTally(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """The actions of one tool on one business id, whoever made them."""

    open: int = 0
    newest_open: tuple[str, ...] = ()
    succeeded: Mark | None = None
    rejected: Mark | None = None
    users: tuple[str, ...] = ()
    """The `user_digest` of each end user of a write. Past `MAX_NAMED_USERS`, some are missing."""
    labels: str = ""
    """Those of the actions that it names, or `MIXED`."""

    def count(self, before: Action | None, after: Action) -> bool:
        """Returns whether anything changed."""
        change = is_open_write(after) - is_open_write(before)
        if (after.labels or self.labels) and (change or after.status in ("rejected", "succeeded")):
            first = not (self.open or self.succeeded or self.rejected)
            self.labels = _shared_labels(self.labels, after, first=first)
        if change:
            self.open += change
            others = tuple(each for each in self.newest_open if each != after.id)
            self.newest_open = (*others, after.id)[-MAX_NAMED_OPEN:] if change > 0 else others
        if change > 0 and after.on_behalf_of and len(self.users) <= MAX_NAMED_USERS:
            self.users = tuple(dict.fromkeys((*self.users, user_digest(after.on_behalf_of))))
        if before is not None and before.status != after.status:
            if after.status == "rejected":
                self.rejected = Mark(after.id, after.updated_at)
                return True
            if after.status == "succeeded" and after.decision.risk != "read":
                self.succeeded = Mark(after.id, after.updated_at)
                return True
        return bool(change)


def _shared_labels(so_far: str, action: Action, *, first: bool) -> str:
    text = labels_text(action.labels)
    return text if first or text == so_far else MIXED


def is_open_write(action: Action | None) -> bool:
    return action is not None and action.status in OPEN and action.decision.risk != "read"


def amount(action: Action, meter: Meter) -> Decimal:
    """What the action adds to a meter while it is live."""
    return action.decision.amounts.get(meter.sum, ZERO) if meter.sum else Decimal(1)


def open_amount(action: Action | None, meter: Meter) -> Decimal:
    return amount(action, meter) if action is not None and action.status in OPEN else ZERO


def meter_scopes(meter: Meter, call: Call | Action) -> list[str]:
    """Which of a meter's totals a call adds to. Calls that lack the id share one."""
    match meter.per:
        case "user":
            return [person(call.on_behalf_of) if call.on_behalf_of else ""]
        case "agent":
            return [call.owner]
        case "request":
            return [request_scope(call.request_id, call.on_behalf_of)]
        case "business_id":
            return business_ids(call) or [""]
        case "tenant":
            return [""]


def request_scope(request_id: str, user: str | None) -> str:
    """Names one end user's share of a request. No folded id holds a line feed."""
    return f"{folded(request_id)}\n{person(user) if user else ''}"
