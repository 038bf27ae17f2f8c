"""A database that goes back in time under running processes grants nothing a second time."""

import asyncio
from contextlib import ExitStack, closing

import pytest

from foureyes.service.audit.checkpoints import Acceptance, accept_restore
from ledger.database import DatabaseUnavailable, commit
from tests.support.desk import Desk
from tests.support.postgres import Postgres
from tests.support.site import Site, wait_until
from tests.support.time_travel import Moment


@pytest.fixture
def desk(site):
    site.apply()
    desk = Desk(site)
    for principal in ("agent:bot", "user:sam"):
        desk.caller(principal)
    return desk


@pytest.fixture
def elsewhere(site, desk, tmp_path):
    with closing(site.elsewhere(tmp_path)) as other:
        other_desk = Desk(other)
        other_desk.caller = desk.caller
        yield other_desk


def approved(desk, order="A"):
    return desk.vote(desk.propose("refund_order", {"order_id": order, "amount": 5}))


def stops(desk):
    return [hold for hold in desk.holds() if hold["placed_by"] == "system:restore"]


def accept_and_lift(desk):
    signed = accept_restore(desk.service, desk.site.operator, Acceptance(reason="A failover"))
    [hold] = stops(desk)
    desk.lift(hold)
    return signed["origin"]


def test_a_promoted_standby_that_lacks_a_claim_does_not_grant_it_again(postgres, tmp_path):
    with ExitStack() as stack:
        primary = stack.enter_context(closing(Postgres()))
        site = stack.enter_context(closing(Site(tmp_path, primary.create_database())))
        site.apply()
        bot, sam = site.client("agent:bot"), site.client("user:sam")
        action = sam.vote(bot.propose("refund_order", {"order_id": "A", "amount": 5}))
        standby = stack.enter_context(closing(Postgres(standby_of=primary)))
        standby.stop("fast")

        assert bot.claim(action)["execute"]
        primary.stop("immediate")
        standby.port = primary.port
        standby.start()
        standby.run("pg_ctl", "promote", "-D", "data")

        def answered():
            return (answer := bot.claim(action)).http != 503 and answer

        assert wait_until(answered).get("code") == "held"
        site.servers[0].kill()
        site.servers[0].start()
        assert bot.claim(action)["code"] == "held"
        assert bot.act(action, "cancel")["status"] == "cancelled"
        site.cli("checkpoint", "--accept-restore", "The primary died")
        site.service.database.close()
        [hold] = stops(Desk(site))
        Desk(site).lift(hold)
        assert bot.propose("add_tag", {}, claim=True)["execute"]
        site.cli("verify")


def test_a_server_that_was_killed_remembers_its_last_grant(new_site):
    with closing(new_site("sqlite")) as site:
        site.apply()
        bot = site.client("agent:bot")
        action = bot.propose("add_tag", {})
        before = Moment(site)

        assert bot.claim(action)["execute"]
        site.servers[0].kill()
        before.go_back()
        site.servers[0].start()

        assert bot.claim(action).get("code") == "held"


@pytest.mark.parametrize("proposed_before", [True, False])
def test_the_repeat_of_a_key_is_not_granted_again(desk, proposed_before):
    ids = {"request_id": "r", "idempotency_key": "k"}
    if proposed_before:
        desk.propose("add_tag", {}, **ids)
    before = Moment(desk.site)
    assert desk.propose("add_tag", {}, claim=True, claim_id="c" * 32, **ids)["execute"]

    before.go_back()

    assert not desk.propose("add_tag", {}, claim=True, claim_id="c" * 32, **ids)["execute"]
    assert len(stops(desk)) == 1


def test_the_stop_comes_before_any_command(desk):
    before = Moment(desk.site)
    desk.call("add_tag", {})

    before.go_back()

    [hold] = desk.site.write(lambda transaction: transaction.in_force.holds)
    assert (hold.cap, hold.placed_by) == ("stopped", "system:restore")


def test_a_fork_that_another_server_grew_past_the_claim_is_noticed(desk, elsewhere):
    action = approved(desk)
    before = Moment(desk.site)
    assert desk.claim(action)["execute"]

    before.go_back()
    for number in range(5):
        assert elsewhere.call("add_tag", {"n": number})["status"] == "succeeded"

    assert desk.claim(action).get("refused") == "held"


def test_a_claim_that_was_only_seen_in_the_poll_is_not_granted_again(desk, elsewhere):
    service, bot = desk.service, desk.caller("agent:bot")
    ids = {"request_id": "r", "idempotency_key": "k", "claim": True}

    async def serve():
        polling = asyncio.create_task(service.feed.run())
        for number in range(5):
            await service.submit(bot, desk.proposal("add_tag", {"n": number}))
        before, size = Moment(desk.site), service.tenants()["default"]
        assert elsewhere.propose("add_tag", {}, **ids)["execute"]
        await service.feed.grown("default", size, 20)
        # To the very head that this process wrote last, and so believes that it may build on.
        before.go_back()
        again, _ = await service.submit(bot, desk.proposal("add_tag", {}, **ids))
        polling.cancel()
        return again

    assert not asyncio.run(serve())["execute"]


@pytest.mark.parametrize("to_the_same_backup", [True, False])
def test_each_restore_stops_once_and_every_server_carries_on(desk, elsewhere, to_the_same_backup):
    action = approved(desk)
    backup = Moment(desk.site)

    for number in (1, 2):
        assert desk.claim(action)["execute"]
        elsewhere.call("add_tag", {"n": number})
        backup.go_back()

        assert desk.claim(action).get("refused") == "held"
        assert accept_and_lift(desk).endswith(f"/restore.{number}")
        assert elsewhere.call("add_tag", {"after": number})["status"] == "succeeded"
        backup = backup if to_the_same_backup else Moment(desk.site)


def test_a_second_restore_stops_although_the_first_was_never_accepted(desk):
    action = approved(desk)

    for number in (1, 2):
        backup = Moment(desk.site)
        desk.cancel(action)
        backup.go_back()

        assert desk.claim(action).get("refused") == "held"
        assert len(stops(desk)) == number


@pytest.mark.parametrize("committed", [True, False])
def test_a_commit_whose_answer_was_lost_raises_no_alarm(desk, monkeypatch, committed):
    def cut_off(connection):
        if committed:
            commit(connection)
        raise DatabaseUnavailable("the connection broke")

    with monkeypatch.context() as patch:
        patch.setattr("foureyes.engine.committer.commit", cut_off)
        assert desk.propose("add_tag", {"n": 1})["refused"] == "database_unavailable"

    assert desk.call("add_tag", {"n": 2})["status"] == "succeeded" and not stops(desk)


def test_commands_in_one_home_may_visit_two_databases(desk, tmp_path):
    with closing(Site(desk.site.home, f"sqlite:///{tmp_path / 'staging.db'}")) as staging:
        for number in range(3):
            Desk(staging).hold("supervised", ahead=True)
            assert desk.call("add_tag", {"n": number})["status"] == "succeeded"

        assert not stops(Desk(staging))
