"""Stopping a tenant whose database has lost events, as after a restore or a failover."""

import logging
from base64 import b64decode, b64encode
from collections.abc import Sequence

from sqlalchemy import bindparam, select

from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict
from ledger import merkle
from ledger.checkpoint import Checkpoint
from ledger.envelope import Envelope, decode_envelope
from ledger.log import Log
from ledger.schema import events
from projections.control import hold_id
from projections.events import HoldPlaced, RestoreAccepted, RestoreDetected

ACTOR = "system:restore"

logger = logging.getLogger("foureyes")


_RESTORE_EVENTS = select(events.c.envelope).where(
    events.c.tenant == bindparam("tenant"),
    events.c.type.in_([RestoreDetected.TYPE, RestoreAccepted.TYPE]),
)


class Diverged(Conflict):
    def __init__(self, signed: Checkpoint, size: int) -> None:
        state = (
            f"has {size:,} events, and {signed.size:,} were committed"
            if size < signed.size
            else f"does not hold the {signed.size:,} events that were committed"
        )
        super().__init__(
            "log_diverged",
            f"The database {state}: it was restored from a backup, replaced by a standby, or "
            "changed. An action that it shows as approved or pending may already have run. Check "
            "those against your other systems, and cancel any that ran. Then run `foureyes "
            "checkpoint --accept-restore REASON`, and lift the hold. No checkpoint is signed "
            "until then.",
        )
        self.signed = signed

    def fields(self) -> tuple[str, int, str]:
        return self.signed.origin, self.signed.size, b64encode(self.signed.root).decode()


def extends(log: Log, head: merkle.Frontier, size: int, root: bytes) -> bool:
    """Whether the log up to `head` begins with the `size` events that have this root."""
    if size == 0 or size > head.size:
        return size == 0
    try:
        proof = log.span_hashes(merkle.consistency_spans(size, head.size))
        merkle.check_consistency(size, head.size, proof, root, head.root())
    except (merkle.BadProof, LookupError, ValueError):
        return False
    return True


def require_nothing_lost(log: Log, signed: Sequence[Checkpoint]) -> None:
    """Raises `Diverged` if the log lacks signed events, or has a stop that nobody accepted."""
    head = log.head()
    for checkpoint in signed:
        if not extends(log, head, checkpoint.size, checkpoint.root):
            raise Diverged(checkpoint, head.size)
    for last in _restore_events(log)[-1:]:
        if last.type == RestoreDetected.TYPE:
            lost = Checkpoint(last.data["origin"], last.data["size"], b64decode(last.data["root"]))
            raise Diverged(lost, last.seq)


def require_accepted(log: Log) -> None:
    """Until an admin accepts a restore, lost claims and legal holds may still be missing."""
    if any(last.type == RestoreDetected.TYPE for last in _restore_events(log)[-1:]):
        raise Conflict(
            "restore_not_accepted",
            "The database has lost events, and nobody has accepted that yet. Cancel the actions "
            "that already ran, and place the lost legal holds again. Then have an admin run "
            "`foureyes checkpoint --accept-restore REASON`.",
        )


def stops_before(log: Log, size: int) -> int:
    """The number of the last stop among the first `size` events, or 0."""
    stops = (each for each in _restore_events(log) if each.type == RestoreDetected.TYPE)
    return max((each.data.get("number", 1) for each in stops if each.seq < size), default=0)


def stop_tenant(transaction: Transaction, diverged: Diverged, lost_stops: int = 0) -> None:
    """Record the loss, and place a hold. `lost_stops` is `stops_before` of the log as it was."""
    number = max(lost_stops, stops_before(transaction.log, transaction.head.tree.size)) + 1
    transaction.record(RestoreDetected(*diverged.fields(), number), actor=ACTOR)
    hold = HoldPlaced(hold_id(transaction.head.tree.size), "stopped")
    transaction.record(hold, {"reason": diverged.detail}, actor=ACTOR)
    details = {"tenant": transaction.tenant, "cause": diverged.detail}
    logger.error("a tenant is stopped", extra=details)


def stop_tenant_once(transaction: Transaction, diverged: Diverged) -> None:
    """Once for each origin, however many signers notice it."""
    origins = {each.data["origin"] for each in _restore_events(transaction.log)}
    if diverged.signed.origin not in origins:
        stop_tenant(transaction, diverged)


def _restore_events(log: Log) -> list[Envelope]:
    found = log.connection.scalars(_RESTORE_EVENTS, {"tenant": log.tenant})
    return sorted(map(decode_envelope, found), key=lambda envelope: envelope.seq)
