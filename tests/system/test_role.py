"""The restricted PostgreSQL role."""

import uuid

import psycopg
import pytest

from foureyes.errors import Invalid
from foureyes.service.installation.roles import grant_server_role


@pytest.fixture
def role(postgresql_site):
    name = f"server_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(postgresql_site.database_url) as owner:
        owner.execute(f"CREATE ROLE {name} LOGIN")
    return name


def test_the_role_does_all_the_work_and_cannot_change_events(postgresql_site, role):
    site, url = postgresql_site, postgresql_site.database_url.replace("foureyes@", f"{role}@")
    as_role = {"FOUREYES_DATABASE_URL": url}
    assert "migrate --grant" in site.cli("verify", check=False, **as_role).stderr
    site.cli("migrate", "--grant", role)
    site.apply()
    server = site.serve(**as_role)
    bot, sam = site.client("agent:bot"), site.client("user:sam")

    action = bot.propose("refund_order", {"order_id": "A1", "amount": 80})
    sam.vote(action)
    assert bot.report(bot.claim(action))["status"] == "succeeded"
    site.cli("erase", "--business-id", "A1", "--reason", "Asked to.", **as_role)
    assert bot.read(action)["erased"]
    for command in ("checkpoint", "rebuild", "verify"):
        site.cli(command, **as_role)
    assert "permission denied" not in server.log.read_text()

    with psycopg.connect(url, autocommit=True) as connection:
        for statement in (
            "UPDATE events SET actor = 'user:nobody'",
            "DELETE FROM events",
            "TRUNCATE events",
            "DROP TABLE events",
            "ALTER TABLE events DISABLE TRIGGER events_no_change",
            "DROP FUNCTION events_refuse_change CASCADE",
            "SET session_replication_role = replica",
            "DELETE FROM key_fingerprints",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)


def test_a_role_that_grants_cannot_restrict_is_refused(postgresql_site, role):
    database = postgresql_site.service.database
    with psycopg.connect(postgresql_site.database_url) as owner:
        owner.execute(f"ALTER DATABASE {database.url.database} OWNER TO {role}")

    for name, cause in [(role, "could still"), ("foureyes", "could still"), ('a"%s', "no role")]:
        with pytest.raises(Invalid, match=cause):
            grant_server_role(database, name)
