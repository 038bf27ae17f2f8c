"""Deriving again, after an upgrade, all that the log determines."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, Table, bindparam, update

from ledger.envelope import Envelope, decode_envelope
from ledger.log import PAGE_EVENTS, DamagedLog, Log, sizes
from ledger.schema import events, payloads
from ledger.stream import entries
from projections.event_keys import search_keys, stored_fingerprint
from projections.replay import Progress, Replay

_KEYS = ("on_behalf_of", "request_id", "request_as_sent")


def derive_all(connection: Connection, progress: Progress) -> None:
    """Within the upgrade's transaction, so that an interruption leaves the old database whole."""
    tenants = sizes(connection)
    done, total = 0, sum(tenants.values())
    with _changes_to_events_allowed(connection):
        for tenant, size in tenants.items():
            replay = Replay(log := Log(connection, tenant), connection)
            for first in range(0, size, PAGE_EVENTS):
                replay.add(_correct_keys(log, range(first, min(first + PAGE_EVENTS, size))))
                progress(done + replay.size, total)
            if replay.size != size:
                raise DamagedLog(f"event {replay.size} is missing")
            done += size


def _correct_keys(log: Log, seqs: range) -> list[Envelope]:
    """Set the search keys and fingerprints of these events. No envelope or payload changes."""
    envelopes, keys, fingerprints = [], [], []
    for row in entries(log, seqs, whole_rows=True):
        seq, _, payload, *columns, old_fingerprint = row
        stored = dict(zip(events.c.keys(), columns, strict=True))
        envelopes.append(envelope := decode_envelope(stored["envelope"]))
        right = dict(zip(_KEYS, search_keys(envelope), strict=True))
        if any(stored[name] != value for name, value in right.items()):
            keys.append({"at": seq, **right})
        if old_fingerprint and payload:
            # A payload that is no call is damage, which `verify` will name.
            with suppress(ValueError):
                fingerprint = stored_fingerprint(envelope, payload)
                fingerprints.append({"at": seq, "fingerprint": fingerprint})
    _update(log, events, keys)
    _update(log, payloads, fingerprints)
    return envelopes


def _update(log: Log, table: Table, rows: list[dict[str, object]]) -> None:
    if rows:
        named = (table.c.tenant == log.tenant, table.c.seq == bindparam("at"))
        log.connection.execute(update(table).where(*named), rows)


@contextmanager
def _changes_to_events_allowed(connection: Connection) -> Iterator[None]:
    run = connection.exec_driver_sql
    if connection.dialect.name == "sqlite":
        trigger = run("SELECT sql FROM sqlite_master WHERE name = 'events_no_update'").scalar()
        run("DROP TRIGGER IF EXISTS events_no_update")
        yield
        run(trigger or "SELECT 1")
    else:
        run("ALTER TABLE events DISABLE TRIGGER USER")
        yield
        run("ALTER TABLE events ENABLE TRIGGER USER")
