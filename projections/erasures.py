"""What is derived from erasures and legal holds."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import bindparam, select

from authz.ids import folded
from ledger.bulk import among, json_list
from ledger.envelope import Envelope
from projections.events import LegalHoldLifted, LegalHoldPlaced, PayloadsErased
from projections.schema import links
from projections.summaries import Kind
from projections.workspace import Workspace

_ERASED_BY = select(links.c.value, links.c.seq).where(
    links.c.tenant == bindparam("tenant"), links.c.kind == "erased", among(links.c.value, "seqs")
)


class LegalHolds(msgspec.Struct, frozen=True):
    seqs: dict[str, int] = {}
    """By each id that is held, the event that placed the hold."""


LEGAL_HOLDS = Kind("legal_holds", LegalHolds, steady=True)


def legal_holds(workspace: Workspace) -> dict[str, int]:
    return workspace.get(LEGAL_HOLDS).seqs


def erased_by(workspace: Workspace, seqs: Iterable[int]) -> dict[int, int]:
    """For each of these events whose payload was erased, the event that erased it."""
    parameters = {"tenant": workspace.tenant, "seqs": json_list([str(seq) for seq in seqs])}
    return {int(seq): by for seq, by in workspace.connection.execute(_ERASED_BY, parameters)}


def payloads_erased(workspace: Workspace, envelope: Envelope, event: PayloadsErased) -> None:
    values = [("erased", str(seq)) for seq in event.seqs]
    values += [("id", folded(each)) for each in envelope.related_ids]
    workspace.forget_calls()
    workspace.links.update((workspace.tenant, *value, envelope.seq) for value in values)


def legal_hold_placed(workspace: Workspace, envelope: Envelope, event: LegalHoldPlaced) -> None:
    held = legal_holds(workspace) | {event.id: envelope.seq}
    workspace.put(LEGAL_HOLDS, "", LegalHolds(held))


def legal_hold_lifted(workspace: Workspace, _envelope: Envelope, event: LegalHoldLifted) -> None:
    held = {each: seq for each, seq in legal_holds(workspace).items() if each != event.id}
    workspace.put(LEGAL_HOLDS, "", LegalHolds(held))
