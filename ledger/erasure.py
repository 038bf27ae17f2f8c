"""Removing payloads, and the copies of them that SQLite keeps."""

from collections.abc import Sequence

from sqlalchemy import bindparam, delete, select

from ledger.bulk import among, json_list
from ledger.database import LOCK_WAIT_SECONDS, Database
from ledger.log import Log
from ledger.schema import payloads

SCRUB_WAIT_MS = 50

_NAMED = (payloads.c.tenant == bindparam("tenant"), among(payloads.c.seq, "seqs"))


def with_payloads(log: Log, seqs: Sequence[int]) -> list[int]:
    """Those of the events whose payload is still there."""
    parameters = {"tenant": log.tenant, "seqs": json_list(seqs)}
    return sorted(log.connection.scalars(select(payloads.c.seq).where(*_NAMED), parameters))


def delete_payloads(log: Log, seqs: Sequence[int]) -> None:
    parameters = {"tenant": log.tenant, "seqs": json_list(seqs)}
    log.connection.execute(delete(payloads).where(*_NAMED), parameters)


def scrub(database: Database) -> bool:
    """Move SQLite's zeroed pages into its file, and empty its WAL.

    Returns False if a reader still needs the old pages. It waits briefly, since writes wait too.
    """
    if not database.is_sqlite:
        return True
    with database.connect() as connection:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {SCRUB_WAIT_MS}")
        try:
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")
