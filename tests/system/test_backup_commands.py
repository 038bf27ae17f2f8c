"""The SQLite commands of docs/backup.md, when they are run by mistake."""

import sqlite3
import stat
from contextlib import closing

import pytest

from tests.support.pages import shell, snippets

BACK_UP, RESTORE = snippets("docs/backup.md", "sh", "SQLite")


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def test_a_wrong_home_gives_no_empty_backup(sqlite_tenant, home):
    with pytest.raises(AssertionError, match="unable to open"):
        shell(sqlite_tenant, BACK_UP, folder=home, FOUREYES_HOME=str(home))

    assert list(home.iterdir()) == []


def test_only_its_owner_can_read_a_backup(sqlite_tenant, tmp_path):
    shell(sqlite_tenant, "umask 022\n", BACK_UP, folder=tmp_path)

    assert stat.S_IMODE((tmp_path / "backup.db").stat().st_mode) == 0o600
    with closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
        assert backup.execute("SELECT count(*) FROM events").fetchone()[0] > 0


def test_a_missing_backup_costs_no_commits(sqlite_tenant, home):
    (home / "foureyes.db-wal").write_text("commits")

    with pytest.raises(AssertionError, match=r"backup\.db"):
        shell(sqlite_tenant, "set +e\n", RESTORE, folder=home, FOUREYES_HOME=str(home))

    assert (home / "foureyes.db-wal").exists()
