"""Remembering how far a tenant's log has come, so that a database that went back is noticed."""

import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from foureyes.engine import restores
from foureyes.engine.anchor import Anchor, latest_origin
from foureyes.engine.transaction import Transaction
from ledger.appender import Head
from ledger.checkpoint import Checkpoint
from ledger.log import Log
from ledger.merkle import Frontier, split_hashes
from projections.events import RestoreDetected


class Mark(NamedTuple):
    """A head that is known to have been committed. The greater of two marks is the later."""

    stops: int
    """The number of the last `restore.detected` before it, or 0."""
    size: int
    peaks: str

    def root(self) -> bytes:
        return Frontier(self.size, split_hashes(bytes.fromhex(self.peaks))).root()


class Witness:
    """The heads of one tenant that this process, or another in its home, wrote or saw.

    A writer calls `guard` under the head's lock before it decides anything, and `committed` once
    the database has confirmed the commit. Safe from any thread.
    """

    def __init__(self, home: Path, tenant: str) -> None:
        self._home, self._tenant = home, tenant
        self._lock = threading.Lock()
        self._marks: set[Mark] = set()
        """A mark is dropped only when a later one is known to extend it."""
        self._file: Path | None = None

    @property
    def size(self) -> int:
        """The length of the longest log known. Never decide on a shorter one without `guard`."""
        return max((mark.size for mark in self._recall()), default=0)

    def guard(self, transaction: Transaction) -> None:
        """Stop the tenant if its log lacks something that is known to have been committed."""
        head = transaction.head.head
        if self._file and {mark.peaks for mark in self._recall()} == {head.peaks}:
            return
        if lost := self.look(transaction.connection):
            origin = latest_origin(Anchor(self._home, self._tenant).note(), transaction.log)
            diverged = restores.Diverged(Checkpoint(origin, lost.size, lost.root()), head.size)
            restores.stop_tenant(transaction, diverged, lost.stops)

    def committed(self, base: Head, transaction: Transaction) -> None:
        """Remember the head that `transaction` left, having begun at `base`."""
        head = transaction.head.head
        # After a stop, the next `look` reads the new head together with the stop's number.
        if head != base and RestoreDetected.TYPE not in transaction.event_types:
            self.extended(base, head)

    def extended(self, base: Head, head: Head) -> None:
        """Remember a committed head that is known to extend `base`, with no stop in between."""
        with self._lock:
            stops = max((mark.stops for mark in self._marks), default=0)
            extended = {mark for mark in self._marks if mark.peaks == base.peaks}
        self._remember(Mark(stops, head.size, head.peaks), extended)

    def look(self, connection: Connection) -> Mark | None:
        """Give the latest mark that the log has lost. If there is none, remember its head."""
        log = Log(connection, self._tenant)
        self._file = self._file or self._file_of(log)
        # Recalled before the head is read, so that a commit in between raises no false alarm.
        marks = self._recall()
        head = log.head()
        stops = restores.stops_before(log, head.size)
        # A mark from before the last stop may well be lost: that is what the stop was for.
        for mark in sorted(marks, reverse=True):
            if mark.stops >= stops and not restores.extends(log, head, mark.size, mark.root()):
                return mark
        if any(mark.stops < stops for mark in marks):
            self._file = self._file_of(log)
        self._remember(Mark(stops, head.size, b"".join(head.peaks).hex()), marks)
        return None

    def _recall(self) -> set[Mark]:
        with self._lock:
            return self._marks | set(filter(None, [self._read()]))

    def _remember(self, mark: Mark, superseded: set[Mark]) -> None:
        with self._lock:
            self._marks = self._marks - superseded | {mark}
            if self._file and mark > (self._read() or Mark(0, 0, "")):
                text = "{} {} {}".format(*mark).encode()
                # In place and without fsync: it outlives a killed process and costs a commit
                # little. The commit stands even if this fails, and the signed anchor follows.
                with suppress(OSError), _opened(self._file, os.O_WRONLY | os.O_CREAT) as file:
                    os.write(file, b"%d %s\n" % (zlib.crc32(text), text))

    def _read(self) -> Mark | None:
        """None also if another process is in the middle of writing it."""
        if self._file is None:
            return None
        with suppress(OSError, ValueError), _opened(self._file, os.O_RDONLY) as file:
            checksum, _, text = os.read(file, 8192).partition(b"\n")[0].partition(b" ")
            if int(checksum) == zlib.crc32(text):
                stops, size, peaks = text.split()
                return Mark(int(stops), int(size), peaks.decode())
        return None

    def _file_of(self, log: Log) -> Path | None:
        """Named after the first event, since commands in one home may visit several databases."""
        with suppress(LookupError, ValueError, OSError):
            [first] = log.span_hashes([(0, 1)])
            return Anchor(self._home, self._tenant).path.with_suffix(f".{first.hex()[:16]}.head")
        return None


class Witnesses(dict[str, Witness]):
    """Each tenant's witness, made when it is first asked for."""

    def __init__(self, home: Path) -> None:
        self._home = home

    def __missing__(self, tenant: str) -> Witness:
        return self.setdefault(tenant, Witness(self._home, tenant))


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    """A bare descriptor, which takes half the system calls of a file object."""
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
