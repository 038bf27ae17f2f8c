"""What a server remembers of a tenant's log outside the database, where a restore cannot reach."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import select

from foureyes.errors import Invalid, Unavailable
from foureyes.verifier.kept import kept_checkpoint
from ledger.checkpoint import Checkpoint
from ledger.log import Log
from ledger.schema import checkpoints
from ledger.signed_note import BadNote, VerifierKey

LOCK_WAIT_SECONDS = 5


class Anchor:
    """The files in a home that hold one tenant's last signed checkpoint, and the stored sizes."""

    def __init__(self, home: Path, tenant: str) -> None:
        self.path = home / "checkpoints" / f"{tenant}.txt"
        self.path.parent.mkdir(mode=0o700, exist_ok=True)

    @staticmethod
    def tenants(home: Path) -> set[str]:
        return {path.stem for path in (home / "checkpoints").glob("*.txt")}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take this before reading the log, so that the log read is no older than the note."""
        try:
            with FileLock(self.path.with_suffix(".lock"), LOCK_WAIT_SECONDS):
                yield
        except Timeout as timeout:
            raise Unavailable(
                "signer_busy", f"Another process holds {timeout.lock_file}. Try again, or end it."
            ) from None

    def note(self) -> str | None:
        """The last checkpoint that was signed in this home."""
        if not self.path.exists():
            return None
        try:
            # After a restore, a person may have put it there.
            return kept_checkpoint(self.path.read_text("utf-8-sig", "replace"), str(self.path))
        except Invalid:
            raise Invalid(
                "bad_anchor",
                f"{self.path} is no checkpoint. Put the newest one that you kept there, as UTF-8.",
            ) from None

    def keep(self, note: str) -> None:
        draft = self.path.with_suffix(".draft")
        with draft.open("wb") as file:
            file.write(note.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def note_stored(self, checkpoint: Checkpoint) -> None:
        """Remember that the database holds this checkpoint, so that its removal shows."""
        with self._journal(checkpoint.restores).open("a") as file:
            file.write(f"{checkpoint.size}\n")

    def stored_sizes(self, restores: int) -> list[int]:
        path = self._journal(restores)
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [int(line) for line in lines if line.isdigit()]

    def forget_stored_above(self, size: int, restores: int) -> None:
        """A restored backup may have every event and still lack the last stored checkpoints."""
        sizes = self.stored_sizes(restores)
        if max(sizes, default=0) > size:
            self._journal(restores).write_text("".join(f"{n}\n" for n in sizes if n <= size))

    def _journal(self, restores: int) -> Path:
        return self.path.with_suffix(f".{restores}.stored")


def binding_checkpoints(
    anchored: str | None, log: Log, keys: Sequence[VerifierKey]
) -> list[Checkpoint]:
    """What the log must extend: the anchored checkpoint and the newest stored one.

    One from before an accepted restore is dropped. That is how other homes learn of it.
    """
    found = [Checkpoint.parse(anchored)] if anchored else []
    if stored := _newest_stored(log):
        with suppress(BadNote):
            found.append(Checkpoint.open(stored, keys))
    restores = max((each.restores for each in found), default=0)
    return [each for each in found if each.restores == restores]


def latest_origin(anchored: str | None, log: Log) -> str:
    """The name under which the log was last signed, or the tenant's if it never was."""
    found = [Checkpoint(log.tenant, 0, b"", restores=0)]
    for note in filter(None, (_newest_stored(log), anchored)):
        with suppress(BadNote):
            found.insert(0, Checkpoint.parse(note))
    return max(found, key=lambda each: each.restores).origin


def _newest_stored(log: Log) -> str | None:
    notes = select(checkpoints.c.note).where(checkpoints.c.tenant == log.tenant)
    note: str | None = log.connection.scalar(notes.order_by(checkpoints.c.size.desc()).limit(1))
    return note
