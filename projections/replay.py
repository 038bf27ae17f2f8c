"""Deriving the tables afresh from the ledger."""

from collections.abc import Callable

from sqlalchemy import Connection, delete

from ledger.envelope import decode_envelope
from ledger.log import Log
from projections import projector
from projections.schema import metadata
from projections.workspace import Workspace

MAX_CACHED = 10_000

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""


def replay(log: Log, size: int, target: Connection, progress: Progress) -> None:
    """Replace the tenant's rows in `target` with what the first `size` events of `log` give."""
    for table in metadata.sorted_tables:
        target.execute(delete(table).where(table.c.tenant == log.tenant))
    workspace, expected = Workspace(target, log), 0
    for rows in log.pages(0, size):
        if workspace.cached > MAX_CACHED:
            workspace = Workspace(target, log)
        envelopes = [decode_envelope(row.envelope) for row in rows]
        for envelope in envelopes:
            projector.want(workspace, envelope)
        for envelope in envelopes:
            if envelope.seq != expected:
                break
            projector.project(workspace, envelope, projector.event_of(envelope))
            expected += 1
        workspace.flush()
        progress(expected, size)
    if expected != size:
        raise projector.DamagedLog(f"event {expected} is missing")
