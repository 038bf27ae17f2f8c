"""Following a log from its first event: the tree, the checkpoints, the payloads and the process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

from authz.terms import APPLY_POLICY, ERASE
from foureyes.verifier.period import Period
from foureyes.verifier.process import Process
from foureyes.verifier.proposals import Proposals
from foureyes.verifier.report import Fault, Finding, Report, counted
from ledger.checkpoint import Checkpoint
from ledger.envelope import EPOCH, FORMAT_VERSION, Envelope, decode_envelope, payload_hash
from ledger.merkle import Frontier, node_hash
from ledger.seq_set import SeqSet
from ledger.signed_note import BadNote, VerifierKey

SALT_DIGITS = 32
_CHANGES = {"policy.applied": APPLY_POLICY, "payload.erased": ERASE}


class _Erased(msgspec.Struct):
    seqs: list[int]


class Verifier:
    """A fault in the log's structure is raised, and ends `running`. Others are kept, one a kind."""

    def __init__(self) -> None:
        self.tree = Frontier()
        self.tenant: str | None = None
        self.keys: Sequence[VerifierKey] = ()
        self.complete = True
        self.period: Period | None = None
        """The one that a selection is of, if it is by time alone."""
        self.time = EPOCH
        self.proved: list[str] = []
        self.not_proved: list[str] = []
        self.faults: dict[str, Fault] = {}
        self._events = self._payloads = self._erased = self._signed_size = 0
        self.withheld = 0
        self._expected: dict[int, list[tuple[Checkpoint, str]]] = {}
        self._absent = SeqSet()
        self._process = Process()
        self._proposals = Proposals()

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            yield
            for size, [(_, label), *_] in sorted(self._expected.items()):
                raise Fault(
                    self.tree.size,
                    f"It is missing: the log ends at {counted(self.tree.size, 'event')}, "
                    f"and {label} has {size:,}.",
                )
            if (seq := next(iter(self._absent), None)) is not None:
                raise Fault(seq, "Its payload is gone, and no erasure accounts for that.")
        except Fault as fault:
            self.faults["structure"] = fault
        finally:
            if repeat := self._proposals.finish():
                self.faults["repeat"] = repeat

    def expect(self, note: str, label: str) -> Checkpoint:
        """Check a checkpoint's signature now, and its root when the log reaches its size."""
        try:
            checkpoint = Checkpoint.open(note, self.keys)
        except BadNote as error:
            raise Fault(None, f"{label.capitalize()} does not hold: {error}.") from None
        self._expected.setdefault(checkpoint.size, []).append((checkpoint, label))
        self._compare_roots()
        return checkpoint

    def event(
        self, leaf: bytes, salt: str | None, payload: str | None, *, withheld: bool = False
    ) -> tuple[Envelope, bytes]:
        """Take the next event. Gives its envelope, and the nodes that it completes."""
        seq, envelope = self.tree.size, self._decode(leaf)
        nodes = self.tree.append(leaf)
        self._events += 1
        if self.period:
            self.period.event(envelope.time)
        if payload is not None or salt is not None:
            self._check_payload(envelope, salt or "", payload or "")
        elif envelope.payload_hash is not None and withheld:
            self.withheld += 1
        elif envelope.payload_hash is not None:
            self._absent.add(seq)
        if envelope.type == "action.proposed":
            self._proposals.add(seq, envelope.action_id)
        elif envelope.type in _CHANGES:
            self._check_change(envelope)
        elif envelope.type == "restore.accepted":
            self.not_proved.append(
                f"That nothing was lost before event {seq}, where {envelope.actor} accepted "
                "that the database had been restored."
            )
        if "process" not in self.faults:
            try:
                self._process.check(envelope)
            except Fault as fault:
                self.faults["process"] = fault
        if self.tree.size in self._expected:
            self._compare_roots()
        return envelope, nodes

    def skip(self, level: int, node: bytes) -> None:
        """Take the hash of the next 2**level events, in their place."""
        tree, start = self.tree, self.tree.size
        if self.complete or start % (1 << level):
            raise Fault(start, "It is missing: a hash stands in its place.")
        if self.period:
            self.period.left_out(start)
        carry = start >> level
        while carry & 1:
            node, carry = node_hash(tree.peaks.pop(), node), carry >> 1
        tree.peaks.append(node)
        tree.size += 1 << level
        for size, [(_, label), *_] in self._expected.items():
            if size < tree.size:
                raise Fault(
                    None,
                    f"This selection has no proof that it extends {label}, of {size:,} events. "
                    "Ask for an export made with that checkpoint: `foureyes export --checkpoint`.",
                )
        self._compare_roots()

    def report(self) -> Report:
        faults = sorted(self.faults.values(), key=lambda each: (each.seq is None, each.seq or 0))
        problems: list[Finding] = [{"seq": each.seq, "message": each.message} for each in faults]
        events, size = counted(self._events, "event"), self.tree.size
        part = events if self.complete else f"a selection of {events} out of {size:,}"
        summary = f"Verified {part} in the tenant {self.tenant}."
        period = None if faults else self.period
        if period:
            summary = (
                f"Verified the period {period} in the tenant {self.tenant}. "
                f"It is complete, with {counted(period.events, 'event')}."
            )
        if self.withheld:
            summary += f" Payloads withheld for their masked values: {self.withheld:,}."
        if faults:
            first = faults[0].seq
            summary = "FAILED." if first is None else f"FAILED. The first bad event is {first}."
        proved = [
            *self.proved,
            f"Each payload is as it was recorded ({self._payloads:,}), or was erased on the record "
            f"({self._erased:,}).{' The others are withheld.' * bool(self.withheld)}",
            f"{counted(self._process.executions, 'execution')}: each followed an allowing decision "
            "or enough distinct votes on its revision, and was claimed once. Nobody approved "
            "their own request against the policy, and high risk always had a person.",
            *self._process.stand_ins.findings(),
        ]
        limits = [
            "That rules, limits, tiers, holds and deadlines were applied rightly. "
            "They are taken as each decision recorded them.",
            "That what was reported is true, or that nothing was done outside foureyes.",
        ]
        return {
            "ok": not faults,
            "summary": summary,
            "tenant": self.tenant,
            "events": self._events,
            "log_size": size,
            "complete": self.complete or period is not None,
            "period": period.view() if period else None,
            "withheld": self.withheld,
            "problems": problems,
            "proved": [] if faults else proved,
            "not_proved": [] if faults else [*self.not_proved, *limits],
        }

    def _decode(self, leaf: bytes) -> Envelope:
        seq = self.tree.size
        try:
            envelope = decode_envelope(leaf)
        except (msgspec.DecodeError, RecursionError) as error:
            raise Fault(seq, f"Its envelope cannot be read: {error!s:.200}.") from None
        if envelope.seq != seq:
            raise Fault(
                seq, f"It is missing or out of order: event {envelope.seq} is in its place."
            )
        if envelope.v != FORMAT_VERSION:
            raise Fault(seq, f"It is in format {envelope.v}. Upgrade foureyes to verify it.")
        if envelope.tenant != self.tenant:
            raise Fault(seq, f"It belongs to the tenant {envelope.tenant}, not {self.tenant}.")
        if envelope.time.tzinfo is None or envelope.time < self.time:
            raise Fault(seq, "Its time is before that of the event before it, or has no zone.")
        self.time = envelope.time
        return envelope

    def _check_payload(self, envelope: Envelope, salt: str, payload: str) -> None:
        self._payloads += 1
        # With a salt of any length, the start of a payload could be hidden in it.
        with suppress(ValueError):
            digest = payload_hash(bytes.fromhex(salt), payload.encode())
            if len(salt) == SALT_DIGITS and digest == envelope.payload_hash:
                return
        fault = Fault(envelope.seq, "Its payload is not the one that was recorded.")
        self.faults.setdefault("payload", fault)

    def _check_change(self, envelope: Envelope) -> None:
        try:
            erased = _CHANGES[envelope.type] == ERASE
            seqs = msgspec.convert(envelope.data, _Erased).seqs if erased else []
            action_id = str(envelope.data.get("approved_in"))
        except (msgspec.ValidationError, AttributeError):
            raise Fault(envelope.seq, f"Its data is not that of {envelope.type}.") from None
        for seq in seqs:
            if self._absent.take(seq):
                self._erased += 1
            elif self.complete:
                fault = Fault(seq, f"Its payload is there, though event {envelope.seq} erased it.")
                self.faults.setdefault("erasure", fault)
        holds_keys = envelope.actor.startswith(("cli:", "system:"))
        if (
            (self.complete or (self.period and self.period.holds(envelope.time)))
            and not (holds_keys and "approved_in" not in envelope.data)
            and not self._process.is_running(action_id, _CHANGES[envelope.type])
        ):
            fault = Fault(envelope.seq, f"This {envelope.type} had no second admin's approval.")
            self.faults.setdefault("process", fault)

    def _compare_roots(self) -> None:
        for checkpoint, label in self._expected.pop(self.tree.size, ()):
            if checkpoint.root != self.tree.root():
                message = (
                    f"The log does not have the root of {label}: at least one of the events "
                    f"{self._signed_size} to {checkpoint.size - 1} is not as it was signed."
                )
                self.faults.setdefault("root", Fault(None, message))
            else:
                self._signed_size = checkpoint.size
