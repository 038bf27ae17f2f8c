"""An action as its events have left it. It holds no payload, only the seqs where they are."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

import msgspec

from authz.labels import Labels
from authz.reasons import Reason
from authz.terms import Cap, Risk

Status = Literal[
    "denied",
    "suggested",
    "pending",
    "approved",
    "rejected",
    "expired",
    "cancelled",
    "running",
    "succeeded",
    "failed",
    "unknown",
]
Outcome = Literal["succeeded", "failed", "unknown"]
Verdict = Literal["approve", "reject"]

OPEN: frozenset[Status] = frozenset({"pending", "approved", "running", "unknown"})
"""The statuses of actions that may yet have an effect. A live action is open or has succeeded."""


class Requirement(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """`quorum` approvals are needed, from holders of `role` if it names one."""

    name: str
    quorum: int
    role: str | None = None


class Decision(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    policy_version: int
    tier: Cap
    risk: Risk | None
    """None for a tool that the policy does not list."""
    reasons: tuple[Reason, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    self_approval: bool = False
    amounts: dict[str, Decimal] = {}
    """What the call adds to limits, by the `sum` expression that gave each amount."""
    totals: dict[str, Decimal] = {}
    """By meter: the total of the other live actions when this one was decided."""
    read: dict[str, tuple[int, ...]] = {}
    """The events that it read of history: by `facts.NAME`, `said`, and `args.PATH` if grounded."""

    @property
    def rules(self) -> list[str]:
        """The label of each reason but the tier."""
        return [reason.label for reason in self.reasons if reason.code != "tier"]

    @property
    def status(self) -> Status:
        """Where the action stands before any vote."""
        if not self.reasons:
            return "pending" if self.requirements else "approved"
        effects = {reason.effect for reason in self.reasons}
        return "denied" if "deny" in effects else "suggested" if "suggest" in effects else "pending"


class Ballot(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    voter: str
    decision: Verdict
    seq: int
    time: datetime
    groups: tuple[str, ...] = ()
    lender: str | None = None
    hasty_ms: int | None = None


class Taking(msgspec.Struct, frozen=True, gc=False):
    """A reviewer has taken the action."""

    by: str
    until: datetime


class Action(msgspec.Struct, omit_defaults=True, gc=False):
    """Only `evolve` changes one, and it changes a copy."""

    id: str
    seq: int
    owner: str
    tool: str
    request_id: str
    status: Status
    decision: Decision
    created_at: datetime
    updated_at: datetime
    arguments_seq: int
    decision_seq: int
    seqs: tuple[int, ...]
    """The seqs of its events, except heartbeats."""
    expires_at: datetime | None = None
    business_id: str | None = None
    related_ids: tuple[str, ...] = ()
    more_business_ids: int = 0
    sent_ids: str | None = ""
    """A digest of the related ids that the caller named. None if 0.1.0 did not say which."""
    on_behalf_of: str | None = None
    groups: tuple[str, ...] = ()
    compensates: str | None = None
    compensated_by: tuple[str, ...] = ()
    revision: int = 1
    votes: tuple[Ballot, ...] = ()
    """On the current revision."""
    voters: tuple[str, ...] = ()
    """On any revision."""
    rules: tuple[str, ...] = ()
    """Those that any of its decisions has named."""
    taken: Taking | None = None
    reviewed: bool = False
    refused_claims: int = 0
    claim_hash: str | None = None
    claimed_at: datetime | None = None
    lease_ms: int | None = None
    reported: Outcome | None = None
    resolved_by: str | None = None
    flagged: bool = False
    """The claimant's report contradicts what a person resolved."""
    facts_seq: int | None = None
    """Where its newest facts are, if they have changed since the proposal."""
    result_seq: int | None = None
    comment_seq: int | None = None
    duration_ms: float | None = None
    succeeded_at: datetime | None = None
    conversation_id: str | None = None
    claim_seq: int | None = None
    labels: Labels = {}
    model: str | None = None
    prompt_version: str | None = None
    spot_check: bool = False

    @property
    def takes_ratings(self) -> bool:
        """A vote on it changes nothing, and is evidence: a suggestion, or a spot check that ran."""
        return self.status == "suggested" or (self.spot_check and self.reported == "succeeded")

    @property
    def edited(self) -> bool:
        return self.arguments_seq != self.seq

    def is_live(self, since: datetime) -> bool:
        """Whether it is open, or succeeded after `since`."""
        return self.status in OPEN or (self.succeeded_at is not None and self.succeeded_at > since)

    @property
    def may_yet_succeed(self) -> bool:
        """A person called it failed, and a late report may still say that it succeeded."""
        return self.status == "failed" and bool(self.resolved_by) and self.reported != "failed"

    @property
    def outlasted_by_hold(self) -> bool:
        """Approved, and its deadline passed while a hold blocked it."""
        return self.status == "approved" and self.expires_at is None
