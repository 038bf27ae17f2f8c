"""Removing payloads, and the copies of them that SQLite keeps."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import bindparam, select, update

from ledger.bulk import among, json_list
from ledger.database import LOCK_WAIT_SECONDS, Database, DatabaseUnavailable
from ledger.log import Log
from ledger.schema import ERASED_BODY, IS_KEPT, payloads

SCRUB_WAIT_SECONDS = 0.05

_NAMED = (payloads.c.tenant == bindparam("of"), among(payloads.c.seq, "seqs"))


def with_payloads(log: Log, seqs: Sequence[int]) -> list[int]:
    """Those of the events whose payload is still there."""
    parameters = {"of": log.tenant, "seqs": json_list(seqs)}
    return sorted(
        log.connection.scalars(select(payloads.c.seq).where(*_NAMED, IS_KEPT), parameters)
    )


def blank_payloads(log: Log, seqs: Sequence[int]) -> None:
    """Erase payloads by emptying their rows.

    Deleting the rows would make SQLite move their neighbours between pages. `secure_delete` misses
    the copies that this leaves, and a later erasure could not reach them.
    """
    blank = update(payloads).values(salt="", body=ERASED_BODY, fingerprint=None)
    parameters = {"of": log.tenant, "seqs": json_list(seqs)}
    log.connection.execute(blank.where(*_NAMED), parameters)


def scrub(database: Database) -> bool:
    """Move SQLite's zeroed pages into its file, and empty its WAL.

    Returns False if a reader still needs the old pages. It waits briefly, since writes wait too.
    """
    if not database.is_sqlite:
        return True
    with suppress(DatabaseUnavailable), database.sqlite_turn(LOCK_WAIT_SECONDS):
        return database.restart_wal(0) or database.restart_wal(SCRUB_WAIT_SECONDS)
    return False
