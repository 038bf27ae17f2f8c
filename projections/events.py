"""Every type of event. Those of an action are declared in `approvals.events`, the rest here.

Each class's fields are the `data` of its envelope. To add a type, declare it, give it a projection
in `projector` if anything is derived from it, words in the dashboard's `words.html`, and a row in
docs/ledger-format.md.
"""

from datetime import datetime
from typing import Any, Literal, get_args

from approvals.events import EVENT_TYPES as EVENT_TYPES
from approvals.events import Event
from authz.labels import Labels
from authz.policy import Meter
from authz.terms import Cap
from authz.tokens import TokenKind

NoteType = Literal["intent", "model_call", "step", "tool_call", "message"]
NOTE_TYPES: tuple[NoteType, ...] = get_args(NoteType)


class Noted(Event, frozen=True):
    """The data of every type of note."""

    id: str
    occurred_at: datetime | None = None
    name: str | None = None
    status: str | None = None
    duration_ms: float | None = None
    model: str | None = None
    prompt_version: str | None = None
    usage: dict[str, int] | None = None
    conversation_id: str | None = None
    alias: str | None = None


EVENT_TYPES.update(dict.fromkeys(NOTE_TYPES, Noted))


class PolicyApplied(Event, frozen=True):
    TYPE = "policy.applied"
    version: int
    text: str
    meters: tuple[Meter, ...] = ()
    approved_in: str | None = None
    """The action in which two admins agreed to it. None if someone with the keys applied it."""
    masks: dict[str, tuple[str, ...]] | None = None
    has_labels: bool = False


class HoldPlaced(Event, frozen=True):
    TYPE = "hold.placed"
    id: str
    cap: Cap
    agent: str | None = None
    tool: str | None = None


class HoldLifted(Event, frozen=True):
    TYPE = "hold.lifted"
    id: str


class TokenIssued(Event, frozen=True):
    TYPE = "token.issued"
    id: str
    principal: str
    kind: TokenKind
    expires_at: datetime
    groups: tuple[str, ...] = ()
    account: str | None = None
    """The chat account that a token of the kind `chat` ties to its principal."""


class TokenRevoked(Event, frozen=True):
    TYPE = "token.revoked"
    id: str


class DelegationStarted(Event, frozen=True):
    """Its actor lent their right to approve. `groups` are the lender's."""

    TYPE = "delegation.started"
    id: str
    to: str
    until: datetime
    since: datetime | None = None
    groups: tuple[str, ...] = ()


class DelegationEnded(Event, frozen=True):
    """It was ended early. One that runs out has no event."""

    TYPE = "delegation.ended"
    id: str
    lender: str
    to: str


FindingKind = Literal["unexpected_result", "splitting", "probing", "rubber_stamp"]


class FindingRaised(Event, frozen=True):
    """Some actions deserve a second look. It cannot be erased, so it quotes no value of theirs."""

    TYPE = "finding.raised"
    id: str
    kind: FindingKind
    subject: str
    """A digest of what it is about. A subject has one open finding at a time."""
    actions: tuple[str, ...]
    through: int
    """The seq of the last event that it counts."""
    labels: Labels = {}  # noqa: RUF012
    """Those that all its actions share."""
    agent: str | None = None
    tool: str | None = None
    reviewer: str | None = None
    rule: str | None = None
    """The name of the rule that was passed in pieces, or the expectation that was broken."""
    path: str | None = None
    threshold: str | None = None
    """What that rule compares, such as `args.amount`, and with what."""


class FindingExtended(Event, frozen=True):
    """More of the same happened while the finding was open."""

    TYPE = "finding.extended"
    id: str
    actions: tuple[str, ...]
    through: int
    labels: Labels = {}  # noqa: RUF012
    """Those that all its actions now share."""


class FindingClosed(Event, frozen=True):
    """The payload has its actor's comment."""

    TYPE = "finding.closed"
    id: str


class PayloadsErased(Event, frozen=True):
    """One erasure makes one of these in each request that it touches, so that traces show it."""

    TYPE = "payload.erased"
    id: str
    seqs: tuple[int, ...]
    approved_in: str | None = None
    approved_by: str | None = None
    older_than_days: float | None = None
    """Set if retention did it."""


class LegalHoldPlaced(Event, frozen=True):
    TYPE = "legal_hold.placed"
    id: str


class LegalHoldLifted(Event, frozen=True):
    TYPE = "legal_hold.lifted"
    id: str


class Exported(Event, frozen=True):
    TYPE = "log.exported"
    format: str
    selection: dict[str, Any] | None = None
    revealed: bool = False
    """The bundle has the payloads that hold masked values too."""
    whole_period: bool = False
    """The selection is by time alone, and its bundle proves that none of that time is left out."""


class KeyRotated(Event, frozen=True):
    TYPE = "key.rotated"
    key: str


class KeyRetired(Event, frozen=True):
    TYPE = "key.retired"
    key: str


class GrantKeyRotated(Event, frozen=True):
    """A new key signs grants. It follows from `id` and a secret that the log does not hold."""

    TYPE = "grant_key.rotated"
    id: str
    retires: bool = False
    """The older keys left the key set at once."""


class Reconciled(Event, frozen=True):
    """Another system's statement was compared with one tool's actions. No row of it is kept."""

    TYPE = "statement.reconciled"
    tool: str
    sha256: str
    """Of the file."""
    rows: int
    matched: int
    unapproved: int
    missing: int
    doubled: int
    differs: int
    unknown: int
    """Actions of the period whose outcome was still unknown."""
    skipped: int
    """Rows that were taken for totals or remarks, or that a filter left out."""
    match: tuple[str, ...]
    compare: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    where: tuple[dict[str, list[str]], ...] = ()
    """The reach of an auditor who does not see the whole tenant."""


class RestoreDetected(Event, frozen=True):
    """`size` and `root` are those of the head that the log does not extend."""

    TYPE = "restore.detected"
    origin: str
    size: int
    root: str
    number: int = 1
    """Greater than that of every earlier stop, including any that was itself lost."""


class RestoreAccepted(Event, frozen=True):
    TYPE = "restore.accepted"
    origin: str
    size: int
    root: str


class WebhookCreated(Event, frozen=True):
    TYPE = "webhook.created"
    id: str
    origin: str
    types: tuple[str, ...]


class WebhookRotated(Event, frozen=True):
    TYPE = "webhook.rotated"
    id: str


class WebhookDeleted(Event, frozen=True):
    TYPE = "webhook.deleted"
    id: str
