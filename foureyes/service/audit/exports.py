"""Exports: recording that one is made, and writing a bundle."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, pairwise
from typing import Any, Literal, NamedTuple

import msgspec
from pydantic import Field
from sqlalchemy import select

from approvals.events import Event
from authz.labels import EVERYWHERE, where_of
from authz.scope import Scope, auditor_of
from authz.tokens import Caller
from foureyes.engine.reader import Reader
from foureyes.errors import Invalid, NotFound
from foureyes.service.access.tenants import require_events
from foureyes.service.audit import spreadsheet
from foureyes.service.audit.checkpoints import signed_snapshot
from foureyes.service.audit.proofs import span_hashes
from foureyes.service.audit.signing_keys import keyring
from foureyes.service.masks.lookup import mask_for, want_masks
from foureyes.service.service import Service, system
from foureyes.service.views import masked_payload
from ledger import bundle, codec
from ledger.checkpoint import Checkpoint
from ledger.envelope import Envelope, decode_envelope
from ledger.log import PAGE_EVENTS
from ledger.schema import checkpoints, events
from ledger.seq_set import SeqSet
from ledger.stream import entries
from projections import search
from projections.erasures import erased_by
from projections.events import (
    DelegationEnded,
    DelegationStarted,
    Exported,
    FindingClosed,
    FindingExtended,
    FindingRaised,
    HoldLifted,
    HoldPlaced,
    PolicyApplied,
)
from projections.filters import Criteria, filters_of_kind
from projections.findings import FINDINGS, key_of
from projections.planning import Search
from projections.replay import Progress, quietly
from projections.workspace import Workspace

CHUNK_BYTES = 256 << 10
PROVED_CHECKPOINTS = 100
"""A selection can be checked against this many of the newest stored checkpoints."""


class ExportRequest(Criteria):
    format: Literal["bundle", "csv"] = "bundle"
    checkpoint_size: int | None = Field(
        None, ge=1, le=2**62, description="Lets a selection be checked against an old checkpoint."
    )
    reveal: bool | None = Field(
        None,
        description="Whether a bundle has the payloads that hold masked values. "
        "By default it has them for a person with the `reveal` grant.",
    )

    def selection(self) -> dict[str, Any] | None:
        filters = set(Criteria.model_fields)
        return self.model_dump(mode="json", include=filters, exclude_none=True) or None


class Export(NamedTuple):
    """One signed moment of the log, and what of it was recorded as exported."""

    reader: Reader
    wanted: ExportRequest
    record: Exported
    scope: Scope
    note: str
    keys: list[str]
    seqs: Iterable[int]

    def bundle(self, progress: Progress) -> Iterator[bytes]:
        reader, record, size = self.reader, self.record, Checkpoint.parse(self.note).size
        yield bundle.header_line(self.note, self.keys, record.selection)
        cuts = _cuts(reader, self.wanted) if record.selection else []
        yield from _joined(_bundle_lines(reader, self.seqs, cuts, size, record.revealed, progress))

    def csv(self, progress: Progress) -> Iterator[bytes]:
        return _joined(spreadsheet.lines(self.reader, self.scope, self.wanted, progress))


def record_export(
    service: Service, caller: Caller, wanted: ExportRequest, format: str | None = None
) -> int:
    """Check and record an export before anything is read. Gives the seq of its event."""
    with service.read(caller) as reader:
        reader.scope.require_somewhere("audit")
        scope = reader.scope.as_auditor
        revealed = _reveals(reader, wanted)
        require_events(reader)
        if (wanted.checkpoint_size or 0) > (size := reader.log.head().size):
            raise Invalid(
                "invalid_input",
                f"That checkpoint has more events than the log's {size:,}. Check the tenant, "
                "and verify the database against it.",
            )
        # An export's filters are recorded and cannot be erased. If they match something, their ids
        # are in the log already, so recording them gives nothing away.
        searches = [search.event_search, *[search.action_search] * (wanted.format == "csv")]
        matches = (each(reader.workspace, scope, wanted).page(1) for each in searches)
        if (wanted.selection() or {}).keys() & filters_of_kind("text") and not any(matches):
            raise NotFound(
                "not_found",
                "Nothing matches that selection. Check its ids and names. No file is made, since "
                "the record of an export would keep them for good.",
            )
    selection = wanted.selection()
    if not scope.sees_everything:
        wheres = [{name: sorted(values) for name, values in each} for each in scope.wheres("audit")]
        selection = {**(selection or {}), "where": wheres}
    by_time = selection is not None and selection.keys() <= {"since", "until"}
    whole_period = by_time and wanted.format == "bundle"
    event = Exported(format or wanted.format, selection, revealed, whole_period)
    return service.write(caller, lambda transaction: transaction.record(event).seq)


def _reveals(reader: Reader, wanted: ExportRequest) -> bool:
    scope = reader.scope
    audited = [EVERYWHERE] if scope.sees_everything else scope.wheres("audit")
    in_all_of_it = all(scope.has_throughout("reveal", where) for where in audited)
    if wanted.reveal is None:
        return reader.caller.is_person and in_all_of_it and wanted.format == "bundle"
    if wanted.reveal:
        if not in_all_of_it:
            scope.require("reveal")
        if wanted.format == "csv":
            raise Invalid("invalid_input", "reveal: CSV is always masked. Export a bundle.")
    return wanted.reveal


def export_chunks(
    service: Service,
    caller: Caller,
    wanted: ExportRequest,
    recorded_at: int,
    progress: Progress = quietly,
) -> Iterator[bytes]:
    """The file, in pieces. It is read in one snapshot, and keeps a core busy."""
    tenant = caller.tenant
    if wanted.format == "csv":
        with service.read(system(tenant, "export"), snapshot=True) as reader:
            scope = _scope_on_record(reader, _record(reader, recorded_at))
            yield from _joined(spreadsheet.lines(reader, scope, wanted, progress))
        return
    with exporting(service, tenant, wanted, recorded_at) as export:
        yield from export.bundle(progress)


@contextmanager
def exporting(
    service: Service, tenant: str, wanted: ExportRequest, recorded_at: int
) -> Iterator[Export]:
    keys = [str(key.verifier) for key in keyring(service, tenant) if key.signer]
    with signed_snapshot(service, tenant) as (reader, note):
        record = _record(reader, recorded_at)
        scope = _scope_on_record(reader, record)
        seqs: Iterable[int] = range(Checkpoint.parse(note).size)
        if record.selection:
            seqs = _selected(reader, scope, wanted, recorded_at, record)
        yield Export(reader, wanted, record, scope, note, keys, seqs)


def _record(reader: Reader, seq: int) -> Exported:
    return msgspec.convert(reader.log.envelopes([seq])[seq].data, Exported)


def _scope_on_record(reader: Reader, record: Exported) -> Scope:
    """The file holds what was recorded as exported, whatever the policy has become since."""
    if wheres := (record.selection or {}).get("where"):
        return auditor_of(reader.caller.principal, map(where_of, wheres))
    return reader.scope


def _selected(
    reader: Reader, scope: Scope, wanted: ExportRequest, recorded_at: int, record: Exported
) -> SeqSet:
    """The matching events, and what a verifier needs: actions, policies, stand-ins, erasures."""
    selected = SeqSet()
    matching = search.event_search(reader.workspace, scope, wanted)
    kinds: list[type[Event]] = [PolicyApplied, DelegationStarted, DelegationEnded]
    if record.whole_period:
        # The event on either side shows where the period starts and ends.
        matching.start = max(matching.start - 1, 0)
        matching.end = None if matching.end is None else matching.end + 1
        kinds += [HoldPlaced, HoldLifted]
    for rows in matching.pages():
        workspace = Workspace(reader.connection, reader.log)
        unseen = (decode_envelope(envelope) for seq, envelope in rows if seq not in selected)
        new = {envelope.action_id for envelope in unseen if envelope.action_id}
        for action_id in new:
            workspace.want_action(action_id)
        for action in filter(None, map(workspace.action, new)):
            selected.update(action.seqs)
        selected.update(seq for seq, _ in rows)
    for kind in kinds:
        of_kind = Search(reader.workspace, events)
        of_kind.equal(type=kind.TYPE)
        selected.update(seq for rows in of_kind.pages() for seq, _ in rows)
    if record.whole_period or record.format == "report":
        selected.update(_findings(reader, scope))
    selected.add(recorded_at)
    # An erasure's own reason may have been erased in its turn.
    unchecked: Iterable[int] = selected
    while erasures := {by for page in paged(unchecked) for by in _erasers(reader, page)}:
        selected.update(erasures)
        unchecked = erasures
    return selected


def _findings(reader: Reader, scope: Scope) -> Iterator[int]:
    """The events of each finding whose actions are all within reach."""
    for kind in (FindingRaised, FindingExtended, FindingClosed):
        of_kind = Search(reader.workspace, events)
        of_kind.equal(type=kind.TYPE)
        for seq, envelope in (row for rows in of_kind.pages() for row in rows):
            key = key_of(decode_envelope(envelope).data["id"])
            if scope.has("audit", reader.workspace.get(FINDINGS, key).labels):
                yield seq


def _erasers(reader: Reader, seqs: list[int]) -> Iterable[int]:
    return erased_by(reader.workspace, seqs).values()


def _cuts(reader: Reader, wanted: ExportRequest) -> list[int]:
    """The sizes of the checkpoints that the selection can be verified against."""
    query = select(checkpoints.c.size).where(checkpoints.c.tenant == reader.tenant)
    query = query.order_by(checkpoints.c.size.desc()).limit(PROVED_CHECKPOINTS)
    return sorted({*reader.connection.scalars(query), wanted.checkpoint_size or 0})


def _bundle_lines(
    reader: Reader,
    seqs: Iterable[int],
    cuts: list[int],
    size: int,
    revealed: bool,
    progress: Progress,
) -> Iterator[bytes]:
    def left_out(start: int, end: int) -> list[tuple[int, int]]:
        edges = [start, *(cut for cut in cuts if start < cut < end), end]
        return [span for pair in pairwise(edges) for span in bundle.subtrees(*pair)]

    done = 0
    for page in paged(seqs):
        starts = [done, *(seq + 1 for seq in page)]
        gaps = {
            seq: left_out(start, seq)
            for start, seq in zip(starts, page, strict=False)
            if start < seq
        }
        hashes = iter(span_hashes(reader, [span for gap in gaps.values() for span in gap]))
        maskable = {} if revealed else reader.log.envelopes(page)
        want_masks(reader, (each for each in maskable.values() if each.payload_hash))
        for seq, salt, payload, envelope in entries(reader.log, page):
            for span in gaps.get(seq, ()):
                yield bundle.subtree_line(span, next(hashes))
            if payload and not revealed and _holds_masked(reader, maskable[seq], payload):
                yield bundle.withheld_line(envelope)
            else:
                yield bundle.event_line(envelope, salt, payload)
        progress(done := page[-1] + 1, size)
    rest = left_out(done, size)
    yield from map(bundle.subtree_line, rest, span_hashes(reader, rest))


def _holds_masked(reader: Reader, envelope: Envelope, text: str) -> bool:
    if not ((mask := mask_for(reader, envelope)) and mask.may_change(text)):
        return False
    payload = codec.loads(text)
    return masked_payload(reader, envelope, payload) is not payload


def paged(seqs: Iterable[int]) -> Iterator[list[int]]:
    remaining = iter(seqs)
    return iter(lambda: list(islice(remaining, PAGE_EVENTS)), [])


def _joined(lines: Iterable[bytes]) -> Iterator[bytes]:
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
