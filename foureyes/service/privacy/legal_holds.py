"""Legal holds: ids whose payloads neither an erasure nor retention may remove."""

from collections.abc import Collection
from datetime import datetime

from pydantic import Field
from typing_extensions import TypedDict

from authz.errors import Conflict, NotFound
from foureyes.service.inputs import BusinessId, Explanation, Input
from foureyes.service.installation.tenants import require_events
from foureyes.service.privacy.imported import coverage_with_imports
from foureyes.service.session import Reader, Transaction
from projections.coverage import Ids
from projections.erasures import LegalHoldLifted, LegalHoldPlaced, legal_holds

MAX_LEGAL_HOLDS = 1000


class LegalHoldInput(Input):
    id: BusinessId = Field(description="A business, related, request or action id, or an end user.")
    reason: Explanation


class LegalHoldView(TypedDict):
    id: str
    reason: str | None
    placed_by: str
    placed_at: datetime


class PlacedLegalHold(LegalHoldView):
    """`events` is how many it covers so far. If that is 0, check the id's spelling."""

    events: int


def place_legal_hold(transaction: Transaction, wanted: LegalHoldInput) -> PlacedLegalHold:
    transaction.scope.require("admin")
    require_events(transaction)
    held = legal_holds(transaction.workspace)
    if wanted.id in held:
        raise Conflict("already_held", "That id is under a legal hold already. Leave it on.")
    if len(held) >= MAX_LEGAL_HOLDS:
        raise Conflict("too_many_holds", f"{len(held):,} legal holds are on. Lift some first.")
    placed = transaction.record(LegalHoldPlaced(wanted.id), {"reason": wanted.reason})
    [view] = _views(transaction, {wanted.id: placed.seq})
    return {**view, "events": len(protected(transaction, [wanted.id]))}


def lift_legal_hold(transaction: Transaction, held_id: str) -> LegalHoldView:
    transaction.scope.require("admin")
    if (seq := legal_holds(transaction.workspace).get(held_id)) is None:
        raise NotFound("not_found", "That id is under no legal hold. Check the list of them.")
    transaction.record(LegalHoldLifted(held_id))
    return _views(transaction, {held_id: seq})[0]


def list_legal_holds(reader: Reader) -> list[LegalHoldView]:
    reader.scope.require("admin", "audit")
    return _views(reader, legal_holds(reader.workspace))


def protected(reader: Reader, ids: Collection[str]) -> Collection[int]:
    """The events that holds on these ids protect: all that erasing one could remove."""
    return coverage_with_imports(reader, Ids(ids, ids, ids, ids)).requests.keys() if ids else ()


def _views(reader: Reader, held: dict[str, int]) -> list[LegalHoldView]:
    reader.workspace.flush()
    reader.want_payloads(held.values())
    envelopes = reader.log.envelopes(held.values())
    return [
        {
            "id": held_id,
            "reason": (reader.payload(seq) or {}).get("reason"),
            "placed_by": envelopes[seq].actor,
            "placed_at": envelopes[seq].time,
        }
        for held_id, seq in sorted(held.items(), key=lambda pair: pair[1])
    ]
