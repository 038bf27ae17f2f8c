"""Legal holds: ids whose payloads neither an erasure nor retention may remove."""

from collections.abc import Collection
from datetime import datetime

from pydantic import Field
from typing_extensions import TypedDict

from authz.ids import folded
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, NotFound
from foureyes.service.access.tenants import require_events
from foureyes.service.inputs import BusinessId, Input, KeptReason
from foureyes.service.privacy.late_ids import entries_of
from projections.coverage import held
from projections.erasures import legal_holds
from projections.events import LegalHoldLifted, LegalHoldPlaced

MAX_LEGAL_HOLDS = 1000
PROTECTS_NOTHING = (
    "No action or note has that id yet, so nothing is protected. "
    "If it is misspelt, place another and lift this one."
)


class LegalHoldInput(Input):
    id: BusinessId = Field(
        description="A business, related, request, conversation or action id, or an end user."
    )
    reason: KeptReason


class LegalHoldView(TypedDict):
    """Erasing `reason_id` as a business id removes the reason. `warning` says what is amiss."""

    id: str
    reason: str | None
    reason_id: str
    placed_by: str
    placed_at: datetime
    warning: str | None


class PlacedLegalHold(LegalHoldView):
    """`events` is how many it covers so far."""

    events: int


def place_legal_hold(transaction: Transaction, wanted: LegalHoldInput) -> PlacedLegalHold:
    transaction.scope.require("admin")
    require_events(transaction)
    holds = legal_holds(transaction.workspace)
    if wanted.id in holds:
        raise Conflict("already_held", "That id is under a legal hold already. Leave it on.")
    if len(holds) >= MAX_LEGAL_HOLDS:
        raise Conflict("too_many_holds", f"{len(holds):,} legal holds are on. Lift some first.")
    placed = transaction.record(LegalHoldPlaced(wanted.id), {"reason": wanted.reason})
    [view] = _views(transaction, {wanted.id: placed.seq})
    return {**view, "events": len(protected(transaction, [wanted.id]))}


def lift_legal_hold(transaction: Transaction, held_id: str) -> LegalHoldView:
    """Only as it was spelt: a hold on another spelling may be for another customer's case."""
    transaction.scope.require("admin")
    holds = legal_holds(transaction.workspace)
    if held_id not in holds:
        alike = " or ".join(repr(each) for each in holds if folded(each) == folded(held_id))
        remedy = f"Did you mean {alike}?" if alike else "Check the list of them."
        raise NotFound("not_found", f"No legal hold was placed on that id. {remedy}")
    transaction.record(LegalHoldLifted(held_id))
    return _views(transaction, {held_id: holds[held_id]})[0]


def list_legal_holds(reader: Reader) -> list[LegalHoldView]:
    reader.scope.require("admin", "audit")
    return _views(reader, legal_holds(reader.workspace))


def protected(reader: Reader, ids: Collection[str]) -> Collection[int]:
    """The events that holds on these ids protect."""
    return held(entries_of(reader), ids) if ids else ()


def _views(reader: Reader, holds: dict[str, int]) -> list[LegalHoldView]:
    if not holds:
        return []
    unused = entries_of(reader).unused(holds)
    reader.want_payloads(holds.values())
    envelopes = reader.log.envelopes(holds.values())
    return [
        {
            "id": held_id,
            "reason": (reader.payload(seq) or {}).get("reason"),
            "reason_id": f"legal_hold_{seq}",
            "placed_by": envelopes[seq].actor,
            "placed_at": envelopes[seq].time,
            "warning": PROTECTS_NOTHING if held_id in unused else None,
        }
        for held_id, seq in sorted(holds.items(), key=lambda pair: pair[1])
    ]
