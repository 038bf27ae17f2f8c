"""Checkpoints, keys, and backup and restore on both databases."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from foureyes.errors import Conflict
from foureyes.service.audit.checkpoints import Acceptance, accept_restore, check_for_restore
from foureyes.service.audit.signing_keys import retire_keys, rotate_key
from foureyes.service.rollout.holds import lift_hold, list_holds
from ledger.checkpoint import Checkpoint
from tests.service.privacy.test_erasure import retained
from tests.support.desk import Desk
from tests.support.pages import shell, snippets
from tests.support.postgres import binaries
from tests.support.site import Site, wait_until
from tests.support.story import Story, parsed, problem


class Backups:
    """Runs the commands of docs/backup.md."""

    def __init__(self, site, folder):
        self._site, self._folder = site, folder
        self._steps = snippets(
            "docs/backup.md", "sh", "PostgreSQL" if site.database_url else "SQLite"
        )

    def take(self):
        self._run(self._steps[0])

    def restore(self):
        self._site.service.database.close()
        self._run(self._steps[1])

    def _run(self, script):
        path = f"{self._site.environment()['PATH']}:{binaries()}"
        shell(self._site, script, folder=self._folder, PATH=path)


@pytest.fixture
def backups(site, tmp_path):
    return Backups(site, tmp_path)


@pytest.fixture
def restored(site, backups):
    """A refund was approved before the backup, and paid after it."""
    story = Story(site).tell()
    story.paid = story.vote(
        "user:sam", story.propose("refund_order", {"order_id": "P", "amount": 5})
    )
    story.before = story.checkpoint()
    backups.take()
    story.report(story.claim(story.paid))
    story.after = story.checkpoint()
    backups.restore()
    return story


def test_a_whole_backup_restored_in_another_time_zone_verifies(site, backups):
    story = Story(site).tell()
    backups.take()
    kept = story.checkpoint()

    backups.restore()
    if site.database_url:
        with psycopg.connect(site.database_url) as connection:
            connection.execute(
                f"ALTER DATABASE {connection.info.dbname} SET timezone = 'Asia/Tokyo'"
            )
    check_for_restore(site.service)

    assert story.ask(list_holds) == [] and story.verify(kept=kept)["ok"]
    assert "Verified 18 events" in site.cli("verify", TZ="Pacific/Auckland").stdout


def test_a_server_stops_a_restored_tenant_before_its_first_request(restored):
    bot = restored.site.client("agent:bot")

    assert bot.claim(restored.paid)["code"] == "held"
    [hold] = restored.ask(list_holds)
    assert (hold["cap"], hold["placed_by"]) == ("stopped", "system:restore")
    assert "may already have run" in hold["reason"]
    ada = restored.site.client("user:ada")
    assert ada.post("/v1/checkpoints")["code"] == "log_diverged"
    assert ada.post("/v1/exports")["code"] == "log_diverged"
    assert ada.post("/v1/checkpoints/accept-restore", reason="Disk")["origin"].endswith("restore.1")
    assert ada.post("/v1/checkpoints").http == 201


def test_nothing_is_lifted_or_erased_until_the_restore_is_accepted(restored):
    site = restored.site
    restored.note("kept", "intent", "Perhaps under a lost legal hold")
    [hold] = restored.ask(list_holds)
    site.clock.skip(days=40)

    def lift():
        site.write(lambda transaction: lift_hold(transaction, hold["id"]))

    for step in (lift, lambda: restored.erase(request_id="kept")):
        with pytest.raises(Conflict, match="--accept-restore"):
            step()
    assert retained(restored, 30) == 0

    accept_restore(site.service, site.operator, Acceptance(reason="Disk"))
    lift()
    assert "Erased 1 payload" in site.cli("erase", "--request-id", "kept", "--reason", "t").stdout
    assert retained(restored, 30)


def test_a_forked_log_is_never_signed_and_is_stopped_once(restored, tmp_path):
    with closing(restored.site.elsewhere(tmp_path / "home")) as unaware:
        for number in range(3):
            Desk(unaware).call("add_tag", {"n": number})

    with ThreadPoolExecutor(4) as servers:
        list(servers.map(check_for_restore, [restored.service] * 4))

    [hold] = restored.ask(list_holds)
    assert "does not hold the" in hold["reason"]
    for sign in (restored.checkpoint, restored.export):
        with pytest.raises(Conflict, match="No checkpoint is signed"):
            sign()
    assert restored.ask(list_holds) == [hold]
    assert "server's home" in problem(restored.verify())[1]


def test_an_accepted_restore_stays_on_the_record_and_reaches_other_homes(restored, tmp_path):
    shutil.copytree(
        restored.site.home, home := tmp_path / "home", ignore=lambda *_: ["foureyes.db"]
    )
    url = restored.site.database_url or f"sqlite:///{restored.site.home / 'foureyes.db'}"
    second = Story(Site(home, url))

    accept_restore(restored.service, restored.operator, Acceptance(reason="The disk failed"))

    assert Checkpoint.parse(second.checkpoint()).restores == 1 and second.verify()["ok"]
    second.site.close()
    bundle = restored.export()
    assert "had been restored" in restored.verify_bundle(bundle, restored.before)["not_proved"][0]
    assert "you kept" in problem(restored.verify_bundle(bundle, restored.after))[1]
    with pytest.raises(Conflict, match="Nothing was lost"):
        accept_restore(restored.service, restored.operator, Acceptance(reason="Again"))


def test_an_empty_database_under_an_old_home_is_stopped(new_site):
    story = Story(new_site("sqlite")).tell()
    story.checkpoint()
    story.site.close()
    (story.site.home / "foureyes.db").unlink()
    fresh = Story(Site(story.site.home))

    check_for_restore(fresh.service)

    assert "has 0 events, and 18 were committed" in fresh.ask(list_holds)[0]["reason"]
    fresh.site.close()


def test_servers_sign_on_a_timer_and_as_they_stop(new_site):
    story = Story(new_site("sqlite")).tell()
    site, anchor = story.site, story.site.home / "checkpoints/default.txt"
    try:
        server = site.serve(FOUREYES_CHECKPOINT_INTERVAL="100ms")
        audrey = site.client("user:audrey")
        wait_until(lambda: 19 in [each["size"] for each in audrey.all("/v1/checkpoints")])

        story.run("add_tag", {})
        server.process.terminate()
        server.process.wait()

        assert Checkpoint.parse(anchor.read_text()).size == 22
    finally:
        site.close()


def test_old_checkpoints_stay_verifiable_through_a_rotation(sqlite_story):
    story = sqlite_story
    old_key, kept = story.key.verifier, story.checkpoint()

    listed = rotate_key(story.service, story.operator)
    cosigned = parsed(story.export())[0]["checkpoint"]
    retire_keys(story.service, story.operator)
    newest = story.checkpoint()

    assert [each["status"] for each in listed] == ["current", "cosigning"]
    assert story.key.verifier != old_key
    assert Checkpoint.open(cosigned, [old_key]) == Checkpoint.open(cosigned, [story.key.verifier])
    assert newest.count("—") == 1
    assert story.verify(kept=kept)["ok"]
    assert story.verify(keys=[story.key.verifier, old_key], kept=kept)["ok"]
    first = story.key.path.with_name(f"checkpoint.{story.site.tenant}.1.key")
    assert first.read_text() == f"{old_key}\n" and story.key.path.stat().st_mode & 0o777 == 0o600
