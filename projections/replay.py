"""Deriving the tables afresh from the ledger."""

from collections.abc import Callable, Sequence

from sqlalchemy import Connection, delete

from ledger import bulk
from ledger.envelope import Envelope
from ledger.log import DamagedLog, Log
from projections import projector
from projections.schema import metadata
from projections.workspace import Workspace

MAX_CACHED = 10_000

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""


def quietly(_done: int, _total: int) -> None:
    """The `Progress` of a job that nobody watches."""


class Replay:
    """Replaces a tenant's derived rows in `target` with those of the events that it is given."""

    def __init__(self, log: Log, target: Connection) -> None:
        for table in metadata.sorted_tables:
            target.execute(delete(table).where(table.c.tenant == log.tenant))
        self.size = 0
        self._target = target
        self._workspace = Workspace(target, log)

    def add(self, envelopes: Sequence[Envelope]) -> None:
        workspace = self._workspace
        for envelope in {each.action_id or each.request_id: each for each in envelopes}.values():
            projector.want(workspace, envelope)
        workspace.load()
        for envelope in envelopes:
            if envelope.seq != self.size:
                raise DamagedLog(f"event {self.size} is missing")
            projector.project(workspace, envelope, projector.event_of(envelope))
            self.size += 1
        bulk.write(self._target, workspace.drain(forget_the_rest=workspace.cached > MAX_CACHED))
