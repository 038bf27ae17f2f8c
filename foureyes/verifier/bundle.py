"""Verifying a bundle."""

from collections.abc import Callable, Sequence
from typing import IO

from foureyes.verifier.log import Verifier
from foureyes.verifier.period import Period
from foureyes.verifier.report import Fault, Report
from ledger import bundle
from ledger.merkle import HASH_BYTES, leaf_hash
from ledger.signed_note import BadNote, VerifierKey

PROGRESS_EVERY = 4096
KEPT = "the checkpoint that you kept"
NO_KEY = (
    "The key was taken from the bundle, and that proves nothing. "
    "Give --key what `foureyes key` printed, got apart from the bundle."
)


def verify_bundle(
    file: IO[bytes],
    keys: Sequence[VerifierKey] = (),
    kept: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Report:
    """`keys` and the `kept` checkpoint are the auditor's own. With no keys, nothing passes."""
    verifier = Verifier()
    with verifier.running():
        try:
            _follow(verifier, file, keys, kept, progress)
        except bundle.BadBundle as error:
            seq = verifier.tree.size if verifier.tenant else None
            raise Fault(seq, f"The file is damaged, or no bundle: {error}.") from None
    report = verifier.report()
    if keys or not report["ok"]:
        return report
    return {
        **report,
        "ok": False,
        "complete": report["complete"] and not report["period"],
        "period": None,
        "summary": "NOT VERIFIED. The bundle agrees with itself, but anyone could have made it.",
        "problems": [{"seq": None, "message": NO_KEY}],
        "proved": [],
        "not_proved": [],
    }


def _follow(
    verifier: Verifier,
    file: IO[bytes],
    keys: Sequence[VerifierKey],
    kept: str | None,
    progress: Callable[[int, int], None],
) -> None:
    header, entries = bundle.read(file)
    try:
        verifier.keys = keys or [VerifierKey.parse(key) for key in header.keys]
    except BadNote as error:
        raise Fault(None, f"A key in the bundle is malformed: {error}.") from None
    signed = verifier.expect(header.checkpoint, "the bundle's checkpoint")
    verifier.tenant = signed.name.rpartition("/")[2]
    verifier.complete = on_record = header.selection is None
    verifier.period = Period.of(header.selection)
    may_withhold = promises_period = False
    kept_size = None if kept is None else verifier.expect(kept, KEPT).size

    for count, entry in enumerate(entries):
        seq = verifier.tree.size
        if seq + (1 << (entry.level or 0)) > signed.size:
            raise Fault(signed.size, "It is not signed: the bundle's checkpoint ends before it.")
        if entry.envelope is None or entry.level is not None:
            verifier.skip(*_subtree(entry, seq))
            continue
        leaf = entry.envelope.encode()
        if leaf_hash(leaf).hex() != entry.hash:
            raise Fault(seq, "Its envelope was changed: it does not have its hash.")
        envelope, _ = verifier.event(leaf, entry.salt, entry.payload, withheld=entry.withheld)
        if envelope.type == "log.exported" and isinstance(envelope.data, dict):
            is_this = envelope.data.get("selection") == header.selection
            on_record |= is_this
            promises_period |= is_this and bool(envelope.data.get("whole_period"))
            may_withhold |= is_this and not envelope.data.get("revealed")
        if not count % PROGRESS_EVERY:
            progress(seq, signed.size)
    if not on_record and verifier.tree.size == signed.size:
        raise Fault(None, "The bundle calls itself a selection that the log has no record of.")
    if verifier.withheld and not may_withhold and verifier.tree.size == signed.size:
        raise Fault(None, "The bundle withholds payloads, and the log records no export that did.")
    if not promises_period:
        verifier.period = None
    elif verifier.period and (seq_left_out := verifier.period.first_missing) is not None:
        raise Fault(
            seq_left_out, "It is left out, and nothing shows that it is outside the period."
        )
    _explain(verifier, signed.size, kept_size)


def _subtree(entry: bundle.Entry, seq: int) -> tuple[int, bytes]:
    try:
        node = bytes.fromhex(entry.hash)
    except ValueError:
        node = b""
    bare = entry == bundle.Entry(entry.hash, level=entry.level)
    if entry.level is None or not bare or len(node) != HASH_BYTES:
        raise Fault(seq, "Its line is neither an event nor the hash of a subtree.")
    return entry.level, node


def _explain(verifier: Verifier, size: int, kept_size: int | None) -> None:
    proved, not_proved = verifier.proved, verifier.not_proved
    proved.append(f"Your key signed a log of {size:,} events.")
    if verifier.complete:
        proved.append("Every event of that log is here, unchanged and in order.")
    elif period := verifier.period:
        proved.append(f"Every event of that log {period} is here, unchanged and in order.")
        if period.until and not period.has_ended:
            not_proved.append("The rest of the period, which had not ended when this was made.")
        not_proved.append(
            "Anything about the rest of the log, such as that its times never go back. "
            "The events here from outside the period are proved to be in the log, and no more."
        )
    else:
        proved.append("Each event here is in that log, unchanged and in its place.")
        not_proved.append(
            "Completeness. A selection proves inclusion only: matching events, and events that "
            "break the process, may have been left out. Only the whole log, or a whole period, "
            "shows that none was."
        )
    if kept_size is None:
        not_proved.append(
            "That the key's holder did not rewrite the log and sign it again. "
            "Keep a checkpoint, and give it as --checkpoint next time."
        )
    else:
        proved.append(f"The log extends {KEPT}, of {kept_size:,} events.")
        if kept_size < size:
            not_proved.append(
                f"That the key's holder did not rewrite events from {kept_size:,} on, "
                "which your checkpoint does not cover."
            )
    if verifier.withheld:
        not_proved.append(
            "What the withheld payloads say, or that they are still stored. "
            "Ask for a bundle from someone with the `reveal` grant."
        )
    not_proved.append("That the log has not grown since the bundle was made.")
