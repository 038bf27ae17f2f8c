"""Erasure, legal holds and retention."""

import asyncio
import json
import random
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from foureyes.errors import Conflict, Invalid, NotFound
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.audit.checkpoints import check_for_restore
from foureyes.service.inputs import Note
from foureyes.service.installation.rebuild import rebuild
from foureyes.service.privacy.dry_run import Target, dry_run
from foureyes.service.privacy.legal_holds import LegalHoldInput, lift_legal_hold, place_legal_hold
from foureyes.service.privacy.retention import retain
from tests.support.site import wait_until
from tests.support.story import Story, problem

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def alone(new_site):
    """A SQLite installation of the test's own, whose files it can search."""
    site = new_site("sqlite")
    yield Story(site)
    site.close()


def hold(story, held_id, reason="Case 4"):
    story.site.write(lambda t: place_legal_hold(t, LegalHoldInput(id=held_id, reason=reason)))


def retained(story, days):
    return asyncio.run(retain(story.service, story.site.tenant, timedelta(days=days)))


@pytest.mark.parametrize(
    "target", [{"business_id": "A1"}, {"request_id": "r1"}, {"user": "Ann"}], ids=str
)
def test_an_erasure_removes_its_payloads_and_breaks_no_proof(story, target):
    story.run("get_order", {"order_id": "A1"}, "r1", result="ann@example.com", on_behalf_of="Ann")
    kept, before = story.checkpoint(), story.events()
    planned = story.ask(dry_run, Target(**target))
    assert story.events() == before

    done = story.erase(**target)

    assert done == planned | {"id": f"erasure_{len(before)}"}
    assert sum(event["erased"] for event in story.events()) == done["payloads"] > 0
    assert story.now(story.other)["result"] == "bob@example.com"
    assert story.verify(kept=kept)["ok"]
    for bundle in (story.export(), story.export(business_id="A1")):
        assert b"ann@example.com" not in bundle and story.verify_bundle(bundle, kept)["ok"]
    rebuild(story.service, story.site.tenant)
    assert story.verify()["ok"]


def test_it_covers_the_look_ups_of_a_request_and_not_its_other_business(story):
    look_up = story.run("get_order", {"email": "ann@example.com"}, "r1")
    other = story.run("get_order", {"order_id": "C3"}, "r1")

    done = story.erase(business_id="A1")

    assert (story.now(look_up)["erased"], story.now(other)["erased"]) == (True, False)
    assert (done["actions"], done["notes"], done["other_actions"]) == (3, 1, 1)


@pytest.mark.parametrize("is_their_account", [True, False])
def test_a_user_is_a_business_id_only_if_their_own_calls_say_so(story, is_their_account):
    story.run("get_order", {"order_id": "7" if is_their_account else "8"}, "r7", on_behalf_of="7")
    by_another = story.run("get_order", {"order_id": "7"}, "r8")
    assert story.ask(dry_run, Target(business_id="7"))["also_a_user"]

    story.erase(user="7")

    assert story.now(by_another)["erased"] == is_their_account


def test_a_trace_shows_who_erased_and_why(story):
    erasure_id = story.erase("Asked by ann@example.com, ticket 12", business_id="A1")["id"]
    story.note("r1", "message", "more")
    story.erase(request_id="r1")

    for trace in (story.events(business_id="A1"), story.events(request_id="r1")):
        event = next(each for each in trace if each["type"] == "payload.erased")
        assert (trace[0]["erased"], event["actor"]) == (True, story.operator.principal)
        assert event["payload"] == {"reason": "Asked by [address], ticket 12"}
    said = story.events(action_id=story.refund["id"])[0]["erasure"]
    assert (said["by"], said["reason"]) == (event["actor"], event["payload"]["reason"])

    story.erase("The reason named her", business_id=erasure_id)
    assert b"Asked by" not in story.export()
    assert story.verify_bundle(story.export(action_id=story.refund["id"]))["ok"]


def test_unclaimed_actions_are_cancelled_and_no_repeat_runs(story):
    calls = [
        {"tool": "add_tag", "arguments": {"n": n}, "idempotency_key": f"k{n}", "business_id": "T"}
        for n in range(2)
    ]
    story.run(**calls[0])
    story.propose(**calls[1])
    pending = story.propose("unlock_account", {}, business_id="T")

    assert story.erase(business_id="T")["to_cancel"] == 2

    repeats = [story.propose(**call, claim=True) for call in calls]
    assert [(each["status"], each["execute"], each["arguments"]) for each in repeats] == [
        ("succeeded", False, None),
        ("cancelled", False, None),
    ]
    assert story.now(pending)["status"] == "cancelled"


@pytest.mark.parametrize(("minutes", "status"), [(0, "running"), (10, "unknown")])
def test_it_is_refused_while_an_action_is_running_or_unknown(story, minutes, status):
    running = story.propose("add_tag", {}, business_id="A1", claim=True)
    story.site.clock.skip(minutes=minutes)
    before = story.events()

    with pytest.raises(Conflict, match=f"{running['id']} is {status}"):
        story.erase(business_id="A1")

    assert story.events() == before


def test_a_late_report_of_an_erased_action_keeps_its_outcome_and_not_its_result(story):
    lost = story.propose("get_order", {"order_id": "L"}, claim=True)
    story.site.clock.skip(minutes=10)
    story.erase(business_id="L")

    late = story.report(lost, result="lee@example.com")

    assert (late["status"], late["result"]) == ("succeeded", None)
    assert b"lee@example.com" not in story.export() and story.verify()["ok"]


def test_an_id_that_matches_nothing_is_refused(story):
    with pytest.raises(NotFound):
        story.erase(user="ann@example.com")


def test_a_payload_put_back_after_its_erasure_fails(story):
    copies = "SELECT '-' || tenant, seq, salt, body, NULL FROM payloads WHERE MINE"
    story.sql(f"INSERT INTO payloads {copies}")
    story.erase(business_id="A1")

    copy = f"UPDATE payloads SET tenant = substr(tenant, 2) WHERE tenant = '-{story.site.tenant}'"
    story.sql("DELETE FROM payloads WHERE MINE AND seq = 6", f"{copy} AND seq = 6")

    assert problem(story.verify()) == (6, "Its payload is there, though event 18 erased it.")


@pytest.mark.parametrize("held_id", ["A1", "R9", "r1", "ann"])
def test_a_legal_hold_blocks_erasure_and_retention_until_it_is_lifted(story, held_id):
    story.note("r1", "message", "hello", on_behalf_of="Ann")
    hold(story, "unrelated")
    hold(story, held_id)
    story.site.clock.skip(days=40)

    with pytest.raises(Conflict, match=f"erased. {held_id} is under a legal hold"):
        story.erase(request_id="r1")
    retained(story, 30)
    bundle = story.export()
    assert b"ann@example.com" in bundle and b"bob@example.com" not in bundle

    story.site.write(lambda transaction: lift_legal_hold(transaction, held_id))
    assert story.erase(request_id="r1")["payloads"] and story.verify()["ok"]


def test_retention_erases_what_is_old_and_closed(story):
    story.site.clock.skip(days=20)
    recent = story.run("add_tag", {"n": 1})
    story.site.clock.skip(days=20)

    assert (retained(story, 30), retained(story, 30)) == (8, 0)

    erased = [story.now(each)["erased"] for each in (story.refund, story.waiting, recent)]
    assert erased == [True, False, False]
    assert story.verify()["ok"] and story.verify_bundle(story.export(business_id="A1"))["ok"]


@pytest.mark.parametrize("age", ["23h", "30"])
def test_a_bad_retention_keeps_a_server_from_starting(sqlite_story, monkeypatch, age):
    monkeypatch.setenv("FOUREYES_RETENTION", age)

    with pytest.raises(Invalid, match="FOUREYES_RETENTION"):
        check_for_restore(sqlite_story.service)


def test_a_server_applies_retention_and_clears_the_file(alone):
    alone.site.clock.skip(days=-40)
    alone.tell()
    assert alone.files_with("ann@example.com")

    alone.site.serve(FOUREYES_RETENTION="30d")

    wait_until(lambda: not alone.files_with("ann@example.com"))
    assert alone.events(type="payload.erased")[0]["actor"] == "system:retention"


def test_no_copy_stays_in_a_page_after_many_erasures(alone):
    """At this size, deleting the rows leaves a few, in spite of `secure_delete`."""
    chance, notes = random.Random(1), []
    for number in range(12_000):
        who, size = chance.randrange(300), chance.choice([10, 50, 200, 600, 1500, 6000])
        body = f"<{who}>" + "y" * size
        notes.append(Note(id=str(number), type="step", request_id=f"r{who}", body=body))
    alone.site.write(RecordNotes("agent:bot", notes))

    for who in range(220):
        alone.erase(request_id=f"r{who}")

    alone.service.close()
    stored = b"".join(path.read_bytes() for path in alone.site.home.glob("foureyes.db*"))
    assert {int(who) for who in re.findall(rb"<(\d+)>yyy", stored)} <= set(range(220, 300))
    assert b"<299>" in stored


def test_a_retail_customers_email_is_in_no_file_and_no_export(alone, shared, tmp_path):
    lines = (shared / "recordings/retail.jsonl").read_text().splitlines()
    customers = [re.search(r'user_id\\+": ?\\+"(\w+)', line) for line in lines]
    asked = next(n for n, line in enumerate(lines) if "find_user_id_by_email" in line)
    user = customers[asked][1]
    email = re.search(r"[\w.]+@example\.com", lines[asked])[0]
    recording = tmp_path / "some.jsonl"
    chosen = (line for n, line in enumerate(lines) if n < 4 or email in line)
    recording.write_text("\n".join(chosen))
    site = alone.site
    site.apply((EXAMPLES / "retail-policy.yaml").read_text())
    command = [sys.executable, EXAMPLES / "replay.py", recording, "--url", site.serve().url]
    command += ["--agent", site.token("agent:support-bot")]
    command += ["--reviewer", site.token("user:mei"), "--reviewer", site.token("user:omar")]
    subprocess.run(command, check=True, capture_output=True)
    assert alone.files_with(email)

    done = json.loads(site.cli("erase", "--user", user, "--reason", email, "--json").stdout)

    assert done["payloads"] and alone.files_with(email) == []
    assert alone.files_with("@example.com")
    assert email.encode() not in alone.export() + alone.export(format="csv")
    assert alone.verify()["ok"]
    rebuild(alone.service, site.tenant)
    assert alone.verify()["ok"]


def test_postgresql_samples_no_payload_into_its_statistics(story):
    if story.service.database.is_sqlite:
        pytest.skip("SQLite keeps no statistics")
    with story.service.database.connect() as connection:
        connection.exec_driver_sql("ANALYZE payloads")
        sampled = "SELECT attname FROM pg_stats WHERE tablename = 'payloads'"

        assert set(connection.exec_driver_sql(sampled).scalars()) == {"tenant", "seq"}
