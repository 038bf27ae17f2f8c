"""Deriving the tables afresh from the ledger."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection, delete

from ledger import bulk
from ledger.envelope import Envelope
from ledger.log import Log
from ledger.write_behind import WriteBehind, write_behind
from projections import projector
from projections.schema import metadata
from projections.workspace import Workspace

MAX_CACHED = 10_000

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""


def quietly(_done: int, _total: int) -> None:
    """The `Progress` of a job that nobody watches."""


class Replay:
    """One page's rows are stored while the next page is projected."""

    def __init__(self, log: Log, target: WriteBehind) -> None:
        self.size = 0
        self._target = target
        self._workspace = Workspace(target.as_connection(), log)
        self._unstored: list[bulk.Write] = []

    def add(self, envelopes: Sequence[Envelope]) -> None:
        workspace = self._workspace
        for envelope in {each.action_id or each.request_id: each for each in envelopes}.values():
            projector.want(workspace, envelope)
        workspace.load()
        self._target.start(self._unstored)
        self._unstored = []
        for envelope in envelopes:
            if envelope.seq != self.size:
                raise projector.DamagedLog(f"event {self.size} is missing")
            projector.project(workspace, envelope, projector.event_of(envelope))
            self.size += 1
        self._unstored = workspace.drain(forget_the_rest=workspace.cached > MAX_CACHED)

    def finish(self) -> None:
        """Blocks until all that was added is in the target."""
        self._target.start(self._unstored)
        self._target.wait()


@contextmanager
def replaying(log: Log, target: Connection) -> Iterator[Replay]:
    """Replaces the tenant's rows in `target`. `log` must have a connection of its own."""
    for table in metadata.sorted_tables:
        target.execute(delete(table).where(table.c.tenant == log.tenant))
    with write_behind(target) as behind:
        yield Replay(log, behind)
