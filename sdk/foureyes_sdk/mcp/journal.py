"""The calls whose answers the model has yet to collect, kept across restarts.

MCP calls have no stable id, so a repeat is known by its digest. The journal holds digests and
random keys, never arguments. If it is lost, the server's duplicate guard still stands.
"""

import os
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

from foureyes_sdk.errors import UsageError

KEEP_SECONDS = 30 * 24 * 3600

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS calls (
    digest TEXT PRIMARY KEY, key TEXT NOT NULL, request_id TEXT NOT NULL, keep_until REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS calls_by_age ON calls (keep_until);
CREATE TABLE IF NOT EXISTS writes (
    action_id TEXT PRIMARY KEY, caller TEXT NOT NULL,
    asked_at REAL NOT NULL, sent_at REAL NOT NULL, answered INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS writes_by_age ON writes (asked_at);
"""


class Entry(NamedTuple):
    """The key and request of an open call, and when the host asked for it this time."""

    digest: str
    key: str
    request_id: str
    asked_at: float


class Journal:
    """Several gateways on one machine may share a journal."""

    def __init__(self, path: Path) -> None:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            self._db = sqlite3.connect(path, timeout=10)
            self._db.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"Cannot use {path} ({error}). Name another with --state.") from None

    def open(self, digest: str, request_id: str) -> Entry:
        """The entry of the same call if it is still open, or else a new one."""
        now = time.time()
        with self._db:
            self._db.execute("DELETE FROM calls WHERE keep_until <= ?", (now,))
            self._db.execute(
                "INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?)",
                (digest, f"mcp-{os.urandom(16).hex()}", request_id, now + KEEP_SECONDS),
            )
            query = "SELECT digest, key, request_id FROM calls WHERE digest = ?"
            return Entry._make((*self._db.execute(query, (digest,)).fetchone(), now))

    def close(self, entry: Entry, after_seconds: float = 0, action_id: str | None = None) -> None:
        """The model has its answer. After this long, the same call is a new action."""
        with self._db:
            self._db.execute(
                "UPDATE calls SET keep_until = min(keep_until, ?) WHERE digest = ? AND key = ?",
                (time.time() + after_seconds, entry.digest, entry.key),
            )
            self._db.execute("UPDATE writes SET answered = 1 WHERE action_id = ?", (action_id,))

    def note_write(self, entry: Entry, action_id: str, caller: str) -> None:
        """Record that a write is about to go upstream."""
        now = time.time()
        with self._db:
            self._db.execute("DELETE FROM writes WHERE asked_at < ?", (now - KEEP_SECONDS,))
            self._db.execute(
                "INSERT OR REPLACE INTO writes VALUES (?, ?, ?, ?, 0)",
                (action_id, caller, entry.asked_at, now),
            )

    def was_answered(self, action_id: str) -> bool | None:
        """Whether the host has this write's answer. None if it did not go through here."""
        query = "SELECT answered FROM writes WHERE action_id = ?"
        row = self._db.execute(query, (action_id,)).fetchone()
        return None if row is None else bool(row[0])

    def is_outdated(self, entry: Entry, action_id: str, caller: str) -> bool:
        """Whether a write that may have undone this action came between it and the entry's call.

        While the model lacks the action's answer, its repeat is most likely a retry, and only its
        own later writes count.
        """
        query = "SELECT sent_at, answered FROM writes WHERE action_id = ?"
        sent_at, answered = self._db.execute(query, (action_id,)).fetchone() or (0, True)
        later = self._db.execute(
            "SELECT 1 FROM writes WHERE asked_at > ? AND sent_at < ? AND (? OR caller = ?) LIMIT 1",
            (sent_at, entry.asked_at, answered, caller),
        )
        return later.fetchone() is not None
