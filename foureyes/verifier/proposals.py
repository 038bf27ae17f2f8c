"""Finding an action that was proposed twice, with the ids on disk so that memory stays flat."""

import sqlite3

from foureyes.verifier.report import Fault

IDS_AT_ONCE = 5000

_FIRST_REPEAT = """
    SELECT seq, id FROM proposals
    WHERE id IN (SELECT id FROM proposals GROUP BY id HAVING count(*) > 1)
    AND seq NOT IN (SELECT min(seq) FROM proposals GROUP BY id HAVING count(*) > 1)
    ORDER BY seq LIMIT 1
"""


class Proposals:
    def __init__(self) -> None:
        # With no name, this is a temporary file that goes when it is closed.
        self._scratch = sqlite3.connect("")
        self._scratch.execute("CREATE TABLE proposals (seq INTEGER PRIMARY KEY, id TEXT)")
        self._waiting: list[tuple[int, str | None]] = []

    def add(self, seq: int, action_id: str | None) -> None:
        self._waiting.append((seq, action_id))
        if len(self._waiting) == IDS_AT_ONCE:
            self._store()

    def finish(self) -> Fault | None:
        self._store()
        repeat = self._scratch.execute(_FIRST_REPEAT).fetchone()
        self._scratch.close()
        return Fault(repeat[0], f"Action {repeat[1]} was proposed twice.") if repeat else None

    def _store(self) -> None:
        self._scratch.executemany("INSERT INTO proposals VALUES (?, ?)", self._waiting)
        self._waiting.clear()
