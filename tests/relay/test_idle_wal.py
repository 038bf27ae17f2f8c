"""Followers that take turns while nothing else is written."""

from datetime import timedelta

from foureyes.service.delivery import following
from ledger import database
from tests.support.site import Site


def test_turns_alone_do_not_grow_sqlites_wal(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "MAX_WAL_BYTES", 0)
    site, wal = Site(tmp_path), tmp_path / "foureyes.db-wal"
    try:
        site.apply()
        site.write(lambda transaction: following.begin(transaction, "idle", 0))
        before = wal.stat().st_size

        for _ in range(200):
            taken = following.take(site.service, site.tenant, "idle", timedelta(seconds=15))
            following.release(site.service, taken)

        assert wal.stat().st_size <= before + (100 << 10)
    finally:
        site.close()
