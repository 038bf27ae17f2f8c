"""A server that cannot do its job refuses to start, and says why."""

import shutil
import socket
from contextlib import closing

import pytest
from sqlalchemy import text

from foureyes.errors import Invalid
from foureyes.service.audit.signing_keys import rotate_key
from foureyes.service.installation.key_check import check_keys
from foureyes.service.service import Service
from foureyes.settings import Settings
from tests.support.postgres import Postgres, free_port
from tests.support.site import Site


def refusal(site, *arguments, port=None, **environment):
    done = site.cli("serve", "--port", port or free_port(), *arguments, check=False, **environment)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def token_secret_in(home, site):
    service = Service(Settings(home=home, database_url=site.database_url))
    service.close()
    return service.token_secret


def test_a_server_with_no_keys_makes_none_of_its_own(postgresql_site, tmp_path):
    message = refusal(postgresql_site, "--workers", "2", FOUREYES_HOME=str(tmp_path))

    assert "token.secret is missing" in message and "Copy the keys folder" in message
    assert list(tmp_path.iterdir()) == []


def test_a_server_with_the_keys_of_another_installation(postgresql_site, sqlite_site):
    message = refusal(postgresql_site, FOUREYES_HOME=str(sqlite_site.home))

    assert "token.secret is not the key that this database was set up with" in message


def test_a_server_that_missed_a_rotation_of_the_checkpoint_key(postgresql_site, tmp_path):
    site = postgresql_site
    site.apply()
    shutil.copytree(site.home / "keys", tmp_path / "keys")
    rotate_key(site.service, site.operator)

    assert "was rotated" in refusal(site, FOUREYES_HOME=str(tmp_path))
    check_keys(site.service)


def test_a_copy_of_the_keys_is_right_whatever_its_line_ends(postgresql_site, tmp_path):
    secret = postgresql_site.service.token_secret
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys" / "token.secret").write_bytes(secret + b"\r\n")

    assert token_secret_in(tmp_path, postgresql_site) == secret


def test_lost_keys_can_be_replaced_on_purpose(postgresql_site, tmp_path):
    postgresql_site.cli("migrate", "--accept-keys", FOUREYES_HOME=str(tmp_path))

    assert token_secret_in(tmp_path, postgresql_site) != postgresql_site.service.token_secret
    with pytest.raises(Invalid, match="is not the key"):
        token_secret_in(postgresql_site.home, postgresql_site)


def test_a_server_older_than_its_database(site):
    with site.service.database.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    assert "has schema 9999" in refusal(site)


def test_a_port_in_use(sqlite_site):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        message = refusal(sqlite_site, port=port)

    assert f"127.0.0.1:{port}: Address already in use" in message and "--port" in message


def test_a_database_that_is_away_and_its_password(sqlite_site):
    url = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/ledger?password=hunter2"

    message = refusal(sqlite_site, FOUREYES_DATABASE_URL=url)

    assert "cannot be opened" in message and "hunter2" not in message


def test_a_wrong_setting(sqlite_site):
    assert "FOUREYES_RATE_LIMIT" in refusal(sqlite_site, FOUREYES_RATE_LIMIT="many")


@pytest.mark.usefixtures("postgres")
def test_a_database_that_does_not_sync_is_pointed_out(tmp_path):
    with (
        closing(Postgres("fsync=off")) as careless,
        closing(Site(tmp_path, careless.create_database())) as site,
    ):
        assert "fsync off" in site.serve().log.read_text()
