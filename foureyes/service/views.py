"""Actions and events as callers see them, with their payloads joined in and masked."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, Generic, NotRequired, TypeVar

from typing_extensions import TypedDict

from approvals import votes
from approvals.action import Action, Status, Verdict
from approvals.approvers import nobody_can_approve
from approvals.deadlines import blocking_holds
from approvals.messages import message
from approvals.taking import taken_by
from authz.terms import Cap, Effect, Risk, bare_name
from foureyes.engine.reader import Reader
from foureyes.service.erased import ErasureView, erasure_of
from foureyes.service.masks.lookup import mask_for, want_masks
from ledger.envelope import Envelope
from projections.events import NOTE_TYPES
from projections.search import Found
from projections.visibility import is_bounded, sees

MAX_PAGE_PAYLOAD_BYTES = 16 << 20
_PAYLOADS_AT_ONCE = 25

Item = TypeVar("Item", Action, Envelope)
View = TypeVar("View")


class Page(TypedDict, Generic[View]):
    items: list[View]
    next_cursor: str | None


class ReasonView(TypedDict):
    code: str
    effect: Effect
    name: str | None
    message: str
    action_id: str | None
    unevaluable: bool


class RequirementView(TypedDict):
    name: str
    role: str | None
    quorum: int
    votes: int


class VoteView(TypedDict):
    voter: str
    lender: str | None
    decision: Verdict
    revision: int
    comment: str | None
    time: datetime


class ActionView(TypedDict):
    """`execute: true` is the only permission to run. `message` is a sentence for the model."""

    id: str
    status: Status
    execute: bool
    claim_id: str | None
    grant: NotRequired[str]
    revision: int
    tool: str
    arguments: dict[str, Any] | None
    request_id: str
    conversation_id: str | None
    business_id: str | None
    related_ids: Sequence[str]
    labels: dict[str, str | None]
    agent: str
    proposed_by: str
    model: str | None
    prompt_version: str | None
    on_behalf_of: str | None
    facts: dict[str, Any] | None
    read: dict[str, Sequence[int]]
    reason: str | None
    risk: Risk | None
    tier: Cap
    policy_version: int
    reasons: list[ReasonView]
    requirements: list[RequirementView]
    votes: list[VoteView]
    taken_by: str | None
    message: str
    result: Any
    duration_ms: float | None
    edited: bool
    spot_check: bool
    takes_ratings: bool
    held: bool
    nobody_can_approve: bool
    erased: bool
    masked: bool
    flagged: bool
    resolved_by: str | None
    compensates: str | None
    compensated_by: Sequence[str]
    lease_seconds: float | None
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None


class EventView(TypedDict):
    seq: int
    time: datetime
    type: str
    actor: str
    request_id: str | None
    conversation_id: str | None
    action_id: str | None
    business_id: str | None
    related_ids: Sequence[str]
    tool: str | None
    on_behalf_of: str | None
    data: dict[str, Any]
    payload: dict[str, Any] | None
    erased: bool
    erasure: ErasureView | None


def payload_seqs(action: Action) -> list[int | None]:
    seqs = [action.seq, action.arguments_seq, action.decision_seq, action.result_seq]
    return [*seqs, action.facts_seq, action.comment_seq, *(ballot.seq for ballot in action.votes)]


def action_view(reader: Reader, action: Action, claim_id: str | None = None) -> ActionView:
    """`claim_id` is given only in answer to the winning claim."""
    if (mask := mask_for(reader, action)) is None:
        return unmasked_view(reader, action, claim_id)
    reader.want_payloads(payload_seqs(action))
    details = (reader.payload(action.decision_seq) or {}).get("details", [])
    view = unmasked_view(reader, action, claim_id, mask.details(details))
    texts: list[tuple[Any, str]] = [
        *((view, name) for name in ("arguments", "facts", "result", "reason", "message")),
        *((vote, "comment") for vote in view["votes"]),
    ]
    for holder, name in texts:
        if (masked := mask.field(name, holder[name])) is not holder[name]:
            holder[name], view["masked"] = masked, True
    return view


def unmasked_view(
    reader: Reader, action: Action, claim_id: str | None = None, details: Sequence[str] = ()
) -> ActionView:
    """For the action's own agent, or after a reveal. `details` replace the schema's complaints."""
    action = reader.current(action)
    decision = action.decision

    def field(seq: int | None, name: str) -> Any:
        payload = seq is not None and reader.payload(seq)
        return payload.get(name) if payload else None

    reader.want_payloads(payload_seqs(action))
    proposal = reader.payload(action.seq) or {}
    details = details or field(action.decision_seq, "details") or ()
    stranded = action.status == "pending" and nobody_can_approve(action, reader.policy)
    return {
        "id": action.id,
        "status": action.status,
        "execute": claim_id is not None,
        "claim_id": claim_id,
        "revision": action.revision,
        "tool": action.tool,
        "arguments": field(action.arguments_seq, "arguments"),
        "request_id": action.request_id,
        "conversation_id": action.conversation_id,
        "business_id": action.business_id,
        "related_ids": action.related_ids,
        "labels": action.labels,
        "agent": bare_name(action.owner),
        "proposed_by": action.owner,
        "model": action.model,
        "prompt_version": action.prompt_version,
        "on_behalf_of": action.on_behalf_of,
        "facts": field(action.facts_seq or action.seq, "facts"),
        "read": {**decision.read},
        "reason": proposal.get("reason"),
        "risk": decision.risk,
        "tier": decision.tier,
        "policy_version": decision.policy_version,
        "reasons": [
            {
                "code": reason.code,
                "effect": reason.effect,
                "name": reason.name,
                "message": " ".join(
                    [reason.message, *(details if reason.code == "schema" else ())]
                ),
                "action_id": reason.action_id,
                "unevaluable": reason.unevaluable,
            }
            for reason in decision.reasons
        ],
        "requirements": _requirements(reader, action) if decision.requirements else [],
        "votes": [
            {
                "voter": ballot.voter,
                "lender": ballot.lender,
                "decision": ballot.decision,
                "revision": action.revision,
                "comment": field(ballot.seq, "comment"),
                "time": ballot.time,
            }
            for ballot in action.votes
        ],
        "message": message(action, details, field(action.comment_seq, "comment"), stranded),
        "taken_by": taken_by(action, reader.now),
        "result": field(action.result_seq, "result"),
        "duration_ms": action.duration_ms,
        "edited": action.edited,
        "spot_check": action.spot_check,
        "takes_ratings": action.takes_ratings,
        "held": bool(blocking_holds(action, reader.in_force.holds)),
        "nobody_can_approve": stranded,
        "erased": not proposal,
        "masked": False,
        "flagged": action.flagged,
        "resolved_by": action.resolved_by,
        "compensates": action.compensates,
        "compensated_by": action.compensated_by and _in_reach(reader, action.compensated_by),
        "lease_seconds": action.lease_ms and action.lease_ms / 1000,
        "created_at": action.created_at,
        "updated_at": action.updated_at,
        "expires_at": action.expires_at,
    }


def event_view(reader: Reader, envelope: Envelope) -> EventView:
    payload = reader.payload(envelope.seq) if envelope.payload_hash else None
    erased = envelope.payload_hash is not None and payload is None
    return {
        "seq": envelope.seq,
        "time": envelope.time,
        "type": envelope.type,
        "actor": envelope.actor,
        "request_id": envelope.request_id,
        "conversation_id": envelope.data.get("conversation_id"),
        "action_id": envelope.action_id,
        "business_id": envelope.business_id,
        "related_ids": envelope.related_ids,
        "tool": envelope.tool,
        "on_behalf_of": envelope.on_behalf_of,
        "data": _masked_data(reader, envelope),
        "payload": payload and masked_payload(reader, envelope, payload),
        "erased": erased,
        "erasure": erasure_of(reader, envelope.seq) if erased else None,
    }


def _masked_data(reader: Reader, envelope: Envelope) -> dict[str, Any]:
    """An agent words a note's name and status freely, so a masked value may recur there."""
    data: dict[str, Any] = envelope.data
    if envelope.type not in NOTE_TYPES:
        return data
    worded = [key for key in ("name", "status") if data.get(key) not in (None, envelope.tool)]
    if not worded or (mask := mask_for(reader, envelope)) is None:
        return data
    return data | {key: mask.secrets.masked(data[key]) for key in worded}


def masked_payload(reader: Reader, envelope: Envelope, payload: dict[str, Any]) -> dict[str, Any]:
    """The very same object, if nothing in it is masked for the caller."""
    if (mask := mask_for(reader, envelope)) is None:
        return payload
    return mask.payload(payload, of_tool_call=envelope.type == "tool_call")


def action_page(reader: Reader, found: list[Found[Action]], limit: int) -> Page[ActionView]:
    return _page(reader, found, limit, payload_seqs, action_view)


def event_page(reader: Reader, found: list[Found[Envelope]], limit: int) -> Page[EventView]:
    return _page(reader, found, limit, lambda envelope: [envelope.seq], event_view)


def _page(
    reader: Reader,
    found: list[Found[Item]],
    limit: int,
    seqs: Callable[[Item], Iterable[int | None]],
    view: Callable[[Reader, Item], View],
) -> Page[View]:
    """A page ends early once its payloads are large. The cursor leads on from there."""
    items: list[View] = []
    want_masks(reader, (each.item for each in found[:limit]))
    most_bytes = reader.cache.payload_bytes + MAX_PAGE_PAYLOAD_BYTES
    for place, each in enumerate(found[:limit]):
        if place % _PAYLOADS_AT_ONCE == 0:
            ahead = found[place : min(place + _PAYLOADS_AT_ONCE, limit)]
            reader.want_payloads(seq for other in ahead for seq in seqs(other.item))
        items.append(view(reader, each.item))
        if reader.cache.payload_bytes > most_bytes:
            break
    more = len(items) < len(found)
    return {"items": items, "next_cursor": found[len(items) - 1].cursor if more else None}


def _requirements(reader: Reader, action: Action) -> list[RequirementView]:
    policy = reader.policy
    # Once it is decided, the record stands as it was, whoever has left since.
    ballots = votes.standing_votes(action, policy) if action.status == "pending" else None
    passed = action.status not in ("rejected", "expired", "cancelled")
    return [
        {
            "name": each.name,
            "role": each.role,
            "quorum": each.quorum,
            "votes": each.quorum * passed
            if ballots is None
            else votes.counted(each, ballots, policy, action.labels),
        }
        for each in action.decision.requirements
    ]


def _in_reach(reader: Reader, action_ids: Sequence[str]) -> Sequence[str]:
    """Someone whom a `where` bounds is not told of another region's actions."""
    if reader.caller.is_agent or not is_bounded(scope := reader.scope):
        return action_ids
    found = filter(None, map(reader.workspace.action, action_ids))
    return [each.id for each in found if sees(reader.workspace, scope, [each])]
