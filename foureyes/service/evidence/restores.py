"""Noticing that the database is behind or apart from what was signed, and stopping the tenant."""

import logging
from base64 import b64encode
from collections.abc import Sequence

from sqlalchemy import select

from approvals.events import Event
from authz.errors import Conflict
from foureyes.service.holds import record_hold
from foureyes.service.inputs import HoldInput
from foureyes.service.session import Transaction
from ledger import merkle
from ledger.checkpoint import Checkpoint
from ledger.envelope import decode_envelope
from ledger.log import Log
from ledger.schema import events

logger = logging.getLogger("foureyes")


class RestoreDetected(Event, frozen=True):
    """The fields are those of the checkpoint that the log does not extend."""

    TYPE = "restore.detected"
    origin: str
    size: int
    root: str


class RestoreAccepted(RestoreDetected, frozen=True):
    TYPE = "restore.accepted"


class Diverged(Conflict):
    def __init__(self, signed: Checkpoint, size: int) -> None:
        state = (
            f"has {size:,} events, and {signed.size:,} were signed"
            if size < signed.size
            else f"does not hold the {signed.size:,} events that were signed"
        )
        super().__init__(
            "log_diverged",
            f"The database {state}: it was restored from a backup, or changed. An action that it "
            "shows as approved or pending may already have run. Check those against your other "
            "systems, and cancel any that ran. Then run `foureyes checkpoint --accept-restore "
            "REASON`, and lift the hold. No checkpoint is signed until then.",
        )
        self.signed = signed

    def fields(self) -> tuple[str, int, str]:
        return self.signed.origin, self.signed.size, b64encode(self.signed.root).decode()


def require_extension(log: Log, head: merkle.Frontier, signed: Sequence[Checkpoint]) -> None:
    for checkpoint in signed:
        if checkpoint.size > head.size:
            raise Diverged(checkpoint, head.size)
        try:
            proof = log.span_hashes(merkle.consistency_spans(checkpoint.size, head.size))
            merkle.check_consistency(
                checkpoint.size, head.size, proof, checkpoint.root, head.root()
            )
        except (merkle.BadProof, LookupError, ValueError):
            raise Diverged(checkpoint, head.size) from None


def stop_tenant(transaction: Transaction, diverged: Diverged) -> None:
    """Once for each restore, however many servers notice it, so that a person can lift the hold."""
    transaction.workspace.flush()
    query = select(events.c.envelope).where(
        events.c.tenant == transaction.tenant, events.c.type == RestoreDetected.TYPE
    )
    known = map(decode_envelope, transaction.connection.scalars(query).all())
    if all(each.data["origin"] != diverged.signed.origin for each in known):
        transaction.record(RestoreDetected(*diverged.fields()))
        hold = HoldInput(cap="stopped", reason=diverged.detail)
        record_hold(transaction, hold, transaction.caller.principal)
        details = {"tenant": transaction.tenant, "cause": diverged.detail}
        logger.error("a tenant is stopped", extra=details)
