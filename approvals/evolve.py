"""How each event changes an action. Nothing here can refuse: the event has happened."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from approvals import events
from approvals.action import Action, Ballot, Taking
from authz.ids import person


class Stamp(Protocol):
    """Where, when and by whom an event was recorded. An envelope is one."""

    @property
    def seq(self) -> int: ...
    @property
    def time(self) -> datetime: ...
    @property
    def actor(self) -> str: ...


class Unrecorded(NamedTuple):
    """The stamp of an event that is only being considered."""

    time: datetime
    actor: str = ""
    seq: int = -1


class Subject(Protocol):
    """Whose an action is, and what it is about. A call, an envelope and an action all say."""

    @property
    def owner(self) -> str | None: ...
    @property
    def tool(self) -> str | None: ...
    @property
    def request_id(self) -> str | None: ...
    @property
    def business_id(self) -> str | None: ...
    @property
    def related_ids(self) -> Sequence[str]: ...
    @property
    def on_behalf_of(self) -> str | None: ...


def begin(action_id: str, subject: Subject, event: events.Proposed, stamp: Stamp) -> Action:
    return Action(
        id=action_id,
        seq=stamp.seq,
        owner=subject.owner or "",
        tool=subject.tool or "",
        request_id=subject.request_id or "",
        status=event.status,
        decision=event.decision,
        created_at=stamp.time,
        updated_at=stamp.time,
        arguments_seq=stamp.seq,
        decision_seq=stamp.seq,
        seqs=(stamp.seq,),
        expires_at=event.expires_at,
        business_id=subject.business_id,
        related_ids=tuple(subject.related_ids),
        more_business_ids=len(subject.related_ids)
        if event.more_business_ids is None
        else event.more_business_ids,
        sent_ids=None
        if subject.related_ids and event.more_business_ids is None
        else event.sent_ids or "",
        on_behalf_of=subject.on_behalf_of,
        groups=event.groups,
        compensates=event.compensates,
        conversation_id=event.conversation_id,
        labels=event.labels,
        model=event.model,
        prompt_version=event.prompt_version,
        spot_check=event.spot_check,
        rules=_with((), event.decision.rules) if event.decision.reasons else (),
        reviewed=event.status == "pending",
    )


def evolve(before: Action, event: events.Event, stamp: Stamp) -> Action:
    if isinstance(event, events.LeaseRenewed):
        return replace(before, expires_at=event.expires_at)
    action = replace(before, updated_at=stamp.time, seqs=(*before.seqs, stamp.seq))
    match event:
        case events.Claimed():
            action.status, action.claim_hash = event.status, event.claim_hash
            action.claimed_at, action.claim_seq = stamp.time, stamp.seq
            action.lease_ms = event.lease_ms
            action.expires_at = stamp.time + timedelta(milliseconds=event.lease_ms)
            action.decision = event.decision or action.decision
        case events.Reported():
            action.status, action.expires_at = event.status, None
            action.reported, action.flagged = event.outcome, event.flagged
            action.result_seq, action.duration_ms = stamp.seq, event.duration_ms
            action.related_ids += event.related_ids
        case events.Voted():
            cast = (stamp.actor, event.decision, stamp.seq, stamp.time)
            ballot = Ballot(*cast, event.groups, event.lender, event.hasty_ms)
            action.votes += (ballot,)
            action.voters = _with(action.voters, [stamp.actor])
            if action.taken and person(action.taken.by) == person(stamp.actor):
                action.taken = None
        case events.VoteWithdrawn():
            voter = person(stamp.actor)
            action.votes = tuple(vote for vote in action.votes if person(vote.voter) != voter)
        case events.Taken() | events.Released():
            action.taken = (
                Taking(stamp.actor, event.until) if isinstance(event, events.Taken) else None
            )
            action.updated_at = before.updated_at  # It keeps its place among the unknown outcomes.
        case events.Approved():
            action.status, action.expires_at = event.status, event.expires_at
        case events.Edited():
            action.revision, action.decision, action.votes = event.revision, event.decision, ()
            action.arguments_seq = action.decision_seq = stamp.seq
            action.related_ids += event.related_ids
        case events.FactsChanged():
            action.facts_seq = stamp.seq
            action.related_ids += event.related_ids
            if event.revision is not None:
                action.revision, action.votes = event.revision, ()
        case events.Held():
            action.expires_at = None
        case events.Reassessed():
            action.status, action.expires_at = event.status, event.expires_at
            action.decision, action.decision_seq = event.decision, stamp.seq
            action.votes = tuple(vote for vote in action.votes if vote.voter in event.voters)
            action.revision = event.revision or action.revision
            action.reviewed |= event.status == "pending"
            action.spot_check = False
        case events.Rejected():
            action.status, action.expires_at = event.status, None
            action.comment_seq = action.votes[-1].seq if action.votes else None
        case events.Resolved():
            action.status, action.resolved_by = event.status, stamp.actor
            action.comment_seq = stamp.seq
        case events.Cancelled():
            action.status, action.expires_at, action.comment_seq = event.status, None, stamp.seq
        case events.Expired() | events.Lost():
            action.status, action.expires_at = event.status, None
        case events.ClaimRefused():
            action.refused_claims += 1
        case events.Revealed():
            action.updated_at = before.updated_at
    if action.taken and action.status != before.status:
        action.taken = None
    if action.decision is not before.decision:
        action.rules = _with(action.rules, action.decision.rules)
    if action.status == "succeeded" and action.succeeded_at is None:
        action.succeeded_at = stamp.time
    return action


def _with(names: Sequence[str], more: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*names, *more)))
