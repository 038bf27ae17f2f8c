"""Verifying a tenant in the database: all that a bundle shows, and what only a database has."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import func, select

from authz.tokens import Caller
from foureyes.engine.anchor import Anchor, binding_checkpoints
from foureyes.service.audit.signing_keys import keyring
from foureyes.service.service import Service
from foureyes.verifier.bundle import KEPT, PROGRESS_EVERY
from foureyes.verifier.log import Verifier
from foureyes.verifier.report import Fault, Report, counted
from ledger.appender import event_row
from ledger.checkpoint import Checkpoint
from ledger.envelope import Envelope, to_micros
from ledger.log import PAGE_EVENTS, Log
from ledger.schema import checkpoints, events, heads, payloads
from ledger.signed_note import VerifierKey
from ledger.stream import entries
from projections.comparison import Comparison, comparing
from projections.event_keys import search_keys, stored_fingerprint
from projections.replay import Progress, quietly


def verify_database(
    service: Service,
    caller: Caller,
    keys: Sequence[VerifierKey] = (),
    kept: str | None = None,
    progress: Progress = quietly,
) -> Report:
    """Reads one snapshot and writes nothing. With no `keys`, those in the home are trusted."""
    with service.read(caller) as reader:
        reader.scope.require("audit")
    anchor, verifier = Anchor(service.settings.home, caller.tenant), Verifier()
    verifier.tenant = caller.tenant
    verifier.keys = keys or [key.verifier for key in keyring(service, caller.tenant)]
    # Read before the snapshot is taken, so that it has every event that these checkpoints cover.
    anchored = anchor.note()
    restores = Checkpoint.parse(anchored).restores if anchored else 0
    stored_sizes = set(anchor.stored_sizes(restores))

    with service.read(caller, snapshot=True) as reader, verifier.running():
        log, signed = reader.log, [0]
        if service.database.is_sqlite:
            # Pages are read once, so a large cache would only take memory.
            reader.connection.exec_driver_sql("PRAGMA cache_size = -2000")
        binding = binding_checkpoints(anchored, log, verifier.keys)
        if anchored and binding[0].restores == restores:
            signed.append(verifier.expect(anchored, "the checkpoint in the server's home").size)
        else:
            stored_sizes.clear()
        if kept is not None:
            signed.append(verifier.expect(kept, KEPT).size)
            verifier.proved.append(f"The log extends {KEPT}, of {signed[-1]:,} events.")
        with comparing(log) as comparison:
            _follow(verifier, log, comparison, stored_sizes, progress)
            if not verifier.faults:
                found = comparison.differences()
                verifier.faults.update({text: Fault(seq, text) for seq, text in found})
        _explain(verifier, max(*signed, *(each.size for each in binding), 0), kept is not None)
    return verifier.report()


def _follow(
    verifier: Verifier, log: Log, comparison: Comparison, stored_sizes: set[int], progress: Progress
) -> None:
    connection = log.connection
    head = connection.execute(select(heads).where(heads.c.tenant == log.tenant)).first()
    end = head.size if head else 0
    for table in (events, payloads):
        for edge in (func.min, func.max):
            seq = connection.scalar(select(edge(table.c.seq)).where(table.c.tenant == log.tenant))
            if seq is not None and not 0 <= seq < end:
                fault = Fault(
                    seq, f"It has a row in {table.name}, outside the log's {end:,} events."
                )
                verifier.faults.setdefault("stray", fault)
            if table is events:
                last = -1 if seq is None else seq
    stored, misleading = _stored_checkpoints(log), None
    due = _expect_next(verifier, stored, stored_sizes)
    for row in entries(log, range(min(end, last + 1)), whole_rows=True):
        seq, (_, salt, payload, _, _, text, *_) = verifier.tree.size, row
        if bytes in (type(salt), type(payload), type(text)):
            raise Fault(seq, "Its row holds bytes where it should hold text.")
        envelope, nodes = verifier.event(leaf := text.encode(), salt, payload)
        right = event_row(envelope, leaf, nodes, to_micros(envelope.time), search_keys(envelope))
        if row[3:-1] != right:
            raise _wrong_columns(seq, row[3:-1], right)
        if payload and not verifier.faults and row[-1] != _fingerprint(envelope, payload):
            misleading = seq if misleading is None else misleading
        if not verifier.faults:
            comparison.add(envelope)
        if due == seq + 1:
            due = _expect_next(verifier, stored, stored_sizes)
        if not seq % PROGRESS_EVERY:
            progress(seq, end)
    size = verifier.tree.size
    if size < end:
        raise Fault(size, f"It is missing: the log's head counts {end:,} events.")
    peaks = b"".join(verifier.tree.peaks).hex()
    if head and (head.peaks, head.time) != (peaks, to_micros(verifier.time)):
        raise Fault(size - 1, "It, or the log's head, was changed: they do not agree.")
    if stored_sizes:
        message = f"The checkpoint of {min(stored_sizes):,} events is gone from the database."
        verifier.faults["checkpoint"] = Fault(None, message)
    if misleading is not None and not verifier.faults:
        verifier.faults["fingerprint"] = Fault(
            misleading,
            "Its fingerprint in the table payloads is not that of its arguments, so the "
            "duplicate guard is misled. Restore that row from a backup.",
        )


def _fingerprint(envelope: Envelope, payload: str) -> str | None:
    try:
        return stored_fingerprint(envelope, payload)
    except ValueError:
        raise Fault(envelope.seq, f"Its payload is not that of {envelope.type}.") from None


def _wrong_columns(seq: int, stored: Sequence[Any], right: Sequence[Any]) -> Fault:
    wrong = [column.name for column, a, b in zip(events.c, stored, right, strict=True) if a != b]
    if wrong == ["nodes"] and seq % 2:
        # The lowest stored node covers two events, so it cannot tell them apart.
        return Fault(seq - 1, f"It or event {seq} was changed, or the tree node stored for them.")
    return Fault(seq, f"Its envelope does not agree with its row's {', '.join(wrong)}.")


def _stored_checkpoints(log: Log) -> Iterator[tuple[int, str]]:
    query = select(checkpoints.c.size, checkpoints.c.note).where(checkpoints.c.tenant == log.tenant)
    query = page = query.order_by(checkpoints.c.size).limit(PAGE_EVENTS)
    while rows := log.connection.execute(page).all():
        yield from ((size, note) for size, note in rows)
        page = query.where(checkpoints.c.size > rows[-1].size)


def _expect_next(
    verifier: Verifier, stored: Iterator[tuple[int, str]], unseen: set[int]
) -> int | None:
    """Gives the size at which the next stored checkpoint is due."""
    for size, note in stored:
        unseen.discard(size)
        if verifier.expect(note, f"the stored checkpoint of {size:,} events").size != size:
            raise Fault(None, f"The checkpoint stored for {size:,} events is of another size.")
        if size > verifier.tree.size:
            return size
    return None


def _explain(verifier: Verifier, signed: int, kept: bool) -> None:
    size = verifier.tree.size
    verifier.proved += [
        "The events are gapless, and agree with the stored tree and their searchable columns.",
        "The projections equal a replay of the log.",
    ]
    if signed:
        verifier.proved.insert(0, f"Signed checkpoints cover {counted(signed, 'event')}.")
    if signed < size:
        verifier.not_proved.append(
            f"That events from {signed:,} on were not rewritten: no checkpoint covers them yet."
        )
    if not kept:
        verifier.not_proved.append(
            "That the key's holder did not rewrite the log and sign it again. "
            "Give --checkpoint one that was kept elsewhere."
        )
