"""What can happen to an action. Each event's fields are the `data` of its envelope."""

from datetime import datetime
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec

from approvals.action import Decision, Outcome, Status, Verdict
from authz.labels import Labels

EVENT_TYPES: dict[str, type["Event"]] = {}
"""By type, every class of event that has been declared. `projections.events` completes it."""


class Event(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Declaring a subclass with a `TYPE` is all that it takes to register a type of event."""

    TYPE: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "TYPE" in vars(cls):
            EVENT_TYPES[cls.TYPE] = cls


class Step(NamedTuple):
    """An event to record, with its erasable payload."""

    event: Event
    payload: dict[str, Any] | None = None


class Proposed(Event, frozen=True):
    TYPE = "action.proposed"
    status: Status
    idempotency_key: str
    decision: Decision
    expires_at: datetime | None = None
    compensates: str | None = None
    groups: tuple[str, ...] = ()
    more_business_ids: int | None = None
    """How many of the first related ids are business ids too. Where it is not said, all count."""
    sent_ids: str | None = None
    """A digest of those related ids that the caller named, if it named any."""
    conversation_id: str | None = None
    labels: Labels = {}
    model: str | None = None
    prompt_version: str | None = None
    spot_check: bool = False
    """It runs without a person, and is to be rated afterwards."""


class Voted(Event, frozen=True):
    TYPE = "action.voted"
    decision: Verdict
    revision: int
    roles: tuple[str, ...]
    groups: tuple[str, ...] = ()
    channel: str | None = None
    """The chat room in which it was cast, such as `slack:C012AB3CD`."""
    lender: str | None = None
    """Whom the actor stands in for. `roles` and `groups` are then the lender's."""
    hasty_ms: int | None = None
    """Set on an approval that came too fast to have been read: the time that there was."""


class VoteWithdrawn(Event, frozen=True):
    """Its actor's approval no longer counts."""

    TYPE = "action.vote_withdrawn"
    revision: int


class Taken(Event, frozen=True):
    TYPE = "action.taken"
    until: datetime


class Released(Event, frozen=True):
    """Whoever had taken it gave it back."""

    TYPE = "action.released"


class Edited(Event, frozen=True):
    TYPE = "action.edited"
    revision: int
    decision: Decision
    related_ids: tuple[str, ...] = ()


class FactsChanged(Event, frozen=True):
    """The payload has the facts as they now stand. The claim judges these and the first ones."""

    TYPE = "action.facts_changed"
    revision: int | None = None
    """If given, a new revision begins, so that earlier votes no longer count."""
    related_ids: tuple[str, ...] = ()


class Approved(Event, frozen=True):
    TYPE = "action.approved"
    status: Literal["approved"]
    revision: int
    voters: tuple[str, ...]
    expires_at: datetime


class Rejected(Event, frozen=True):
    TYPE = "action.rejected"
    status: Literal["rejected"]


class Reassessed(Event, frozen=True):
    """What was approved may no longer run: the policy or facts changed, or a hold outlasted it."""

    TYPE = "action.reassessed"
    status: Literal["pending", "denied"]
    decision: Decision
    voters: tuple[str, ...] = ()
    expires_at: datetime | None = None
    revision: int | None = None
    """If given, a new revision begins, so that a vote on what was shown before is refused."""


class Held(Event, frozen=True):
    """An approval's deadline passed while a hold blocked it. It waits for the hold's end."""

    TYPE = "action.held"


class Claimed(Event, frozen=True):
    TYPE = "action.claimed"
    status: Literal["running"]
    revision: int
    claim_hash: str
    lease_ms: int
    decision: Decision | None = None
    """Present if the check at the claim came out otherwise than the last decision."""


class ClaimRefused(Event, frozen=True):
    TYPE = "action.claim_refused"
    code: str


class LeaseRenewed(Event, frozen=True):
    TYPE = "action.lease_renewed"
    expires_at: datetime


class Reported(Event, frozen=True):
    TYPE = "action.reported"
    status: Outcome
    outcome: Outcome
    duration_ms: float | None = None
    related_ids: tuple[str, ...] = ()
    late: bool = False
    flagged: bool = False
    more_ids: bool = False
    """The result may hold ids that are not among `related_ids`."""


class Lost(Event, frozen=True):
    """The lease ran out with no report."""

    TYPE = "action.lost"
    status: Literal["unknown", "failed"]


class Resolved(Event, frozen=True):
    TYPE = "action.resolved"
    status: Literal["succeeded", "failed"]
    lender: str | None = None


class Expired(Event, frozen=True):
    TYPE = "action.expired"
    status: Literal["expired"]


class Cancelled(Event, frozen=True):
    TYPE = "action.cancelled"
    status: Literal["cancelled"]
    lender: str | None = None


class Revealed(Event, frozen=True):
    """A person was shown the action's masked values. The payload has their reason."""

    TYPE = "action.revealed"


ACTION_EVENTS = dict(EVENT_TYPES)
