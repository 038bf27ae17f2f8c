"""Messages to reviewers, through Apprise's JSON service to a receiver on loopback."""

import pytest

from approvals import commands
from foureyes.service.actions.lifecycle import Act
from foureyes.service.delivery import followers
from foureyes.service.findings.scan import catch_up
from ledger.envelope import to_micros
from tests.support.site import POLICY, wait_until

SITE = "https://foureyes.example"


def apprise_url(receiver):
    return receiver.url.replace("http://", "json://")


@pytest.fixture
def start(receiver):
    def start(desk, **environment):
        desk.service.settings.public_url = SITE + "/"
        settings = {"NOTIFY_URLS": apprise_url(receiver), "NOTIFY_DIGEST": "5m"} | environment
        desk.start(**{f"FOUREYES_{name}": value for name, value in settings.items()})

    return start


def titles(receiver):
    return [each.json["title"].partition(": ")[2] for each in receiver.accepted]


def after(desk, followers_count=1, **duration):
    """Move the clock, and wait until nothing more is due."""
    desk.caught_up(followers_count)
    desk.clock.skip(**duration)
    now = to_micros(desk.service.clock())
    wait_until(lambda: all((e.next_due or now + 1) > now for e in followers.survey(desk.service)))


def test_a_channel_for_findings_hears_of_them_and_of_no_wait(desk, start, receiver, tmp_path):
    file = tmp_path / "channels.yaml"
    file.write_text(f"channels: [{{url: '{apprise_url(receiver)}', findings: true, language: zh}}]")
    desk.propose()
    for _ in range(5):
        desk.propose("drop_tables")
    catch_up(desk.service, desk.site.tenant)

    start(desk, NOTIFY_URLS="", CHANNELS=str(file))

    assert wait_until(lambda: titles(receiver)) == ["1 条新疑点"]
    assert f"{SITE}/findings?id=finding_" in receiver.accepted[0].json["message"]


def test_a_wait_is_announced_escalated_and_reminded_of_once_each(
    desk, start, receiver, new_receiver
):
    manager = new_receiver()
    start(desk, ESCALATE_URLS=apprise_url(manager))
    action = desk.propose()
    desk.propose("add_tag")

    after(desk, 2, minutes=6)
    assert (titles(receiver), titles(manager)) == (["1 action waiting for approval"], [])
    after(desk, 2, hours=4)
    assert titles(manager) == ["1 action escalated, with no decision yet"]
    desk.stop()
    desk.start()
    after(desk, 2, hours=18)
    assert len(receiver.attempts) == 1
    after(desk, 2, hours=1)
    assert titles(receiver)[1:] == ["1 action about to expire"]
    after(desk, 2, days=2)

    sent = [each.json["message"] for each in receiver.attempts + manager.attempts]
    assert len(sent) == 3
    assert all(each.startswith("unlock_account by bot (high risk)") for each in sent)
    assert all(each.endswith(f"{SITE}/actions/{action['id']}") for each in sent)


def test_a_burst_becomes_one_digest(desk, start, receiver):
    start(desk)
    for _ in range(3):
        actions = [desk.propose() for _ in range(10)]
        after(desk, minutes=1)
    desk.vote(actions[0])

    after(desk, minutes=3)
    after(desk, minutes=30)

    assert titles(receiver) == ["29 actions waiting for approval"]
    assert receiver.accepted[0].json["message"].endswith(f"And 21 more.\n{SITE}/")


def test_nobody_is_told_about_what_is_decided(sqlite_desk, start, receiver):
    desk = sqlite_desk
    start(desk, ESCALATE_URLS=apprise_url(receiver))
    action = desk.propose()
    after(desk, 2, minutes=6)

    desk.vote(action)
    after(desk, 2, hours=23, minutes=30)

    assert titles(receiver) == ["1 action waiting for approval"]


def test_a_short_wait_is_announced_and_reminded_of_before_it_ends(sqlite_desk, start, receiver):
    desk = sqlite_desk
    desk.site.apply(
        POLICY.replace("tools:\n", "tools:\n  hurry: {risk: high, expires_after: 8m}\n")
    )
    start(desk)
    desk.propose("hurry")

    after(desk, minutes=2, seconds=1)
    after(desk, minutes=3)

    assert titles(receiver) == ["1 action waiting for approval", "1 action about to expire"]


def test_a_service_that_was_down_gets_the_message_afterwards(desk, start, receiver):
    receiver.answer = lambda _post: 500
    desk.propose()
    desk.clock.skip(minutes=6)
    start(desk)
    [failing] = wait_until(lambda: [each for each in desk.followers() if each["error"]])
    assert failing["has_failed_deliveries"]

    receiver.answer = lambda _post: 200
    desk.soon(lambda: not desk.followers()[0]["has_failed_deliveries"])

    assert titles(receiver) == ["1 action waiting for approval"]


def test_an_unknown_outcome_is_announced(sqlite_desk, start, receiver):
    desk = sqlite_desk
    start(desk)
    action = desk.propose("add_tag", claim=True)
    desk.run(
        "agent:bot", lambda _: Act(action["id"], commands.Report(action["claim_id"], "unknown"))
    )

    after(desk, minutes=6)

    assert titles(receiver) == ["1 action with an unknown outcome"]


def test_each_tenant_has_its_own_rooms(sqlite_desk, start, new_receiver):
    desk, ours, theirs, everyone = sqlite_desk, new_receiver(), new_receiver(), new_receiver()
    desk.site.for_tenant("acme").apply()
    own, other = desk.propose(), desk.propose(tenant="acme")
    desk.clock.skip(minutes=6)

    urls = f"{apprise_url(ours)} acme={apprise_url(theirs)}\n*={apprise_url(everyone)}"
    start(desk, NOTIFY_URLS=urls)
    wait_until(lambda: ours.accepted and theirs.accepted and len(everyone.accepted) == 2)
    desk.stop()

    assert [each.json["message"][-len(own["id"]) :] for each in ours.accepted] == [own["id"]]
    assert [each.json["message"][-len(own["id"]) :] for each in theirs.accepted] == [other["id"]]
    assert theirs.accepted[0].json["title"].startswith("foureyes (acme)")


def test_the_test_command_says_which_service_failed(sqlite_desk, new_receiver):
    good, bad = new_receiver(), new_receiver()
    bad.answer = lambda _post: 403
    urls = f"{apprise_url(good)} {apprise_url(bad)}/token"

    done = sqlite_desk.site.cli(
        "relay", "test", check=False, FOUREYES_NOTIFY_URLS=urls, FOUREYES_PUBLIC_URL=SITE
    )

    assert [line.split()[-1] for line in done.stdout.splitlines()] == ["sent", "failed"]
    assert (done.returncode, titles(good)) == (1, ["a test"])


def test_a_link_is_routed_and_translated(sqlite_desk, start, receiver, tmp_path):
    desk, file = sqlite_desk, tmp_path / "channels.yaml"
    url = apprise_url(receiver)
    file.write_text(f"channels: [{{url: '{url}', person: 'user:mei', language: zh-Hans}}]")
    start(desk, NOTIFY_URLS="", CHANNELS=str(file))
    desk.propose()
    desk.propose(on_behalf_of="mei")

    after(desk, minutes=6)

    assert titles(receiver) == ["1 个操作等待审批"]
    assert "（高风险）：等待审批。" in receiver.accepted[0].json["message"]
