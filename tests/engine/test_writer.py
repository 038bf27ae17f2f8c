"""The write path: batches, the lock, the cache, and a second process on the same tenant."""

import asyncio
import gc
import weakref
from contextlib import closing

import pytest
from sqlalchemy import func, select

from approvals import commands
from foureyes.engine import batch, committer
from foureyes.service import inputs
from foureyes.service.actions.lifecycle import Act
from foureyes.service.actions.long_poll import claim_when_decided
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.audit.verification import verify_database
from foureyes.service.oversight.changes import Decide
from ledger import bulk, log
from ledger.appender import lock_head
from projections import workspace
from projections.schema import actions
from tests.service.actions import test_history
from tests.support.desk import Desk, codes
from tests.support.site import POLICY, Site

LIMIT = "limits: [{name: cap, tools: [add_tag], per: tenant, max: 100, then: deny}]"


@pytest.fixture
def desk(site):
    site.apply(POLICY + LIMIT)
    yield Desk(site)
    assert verify_database(site.service, site.operator)["ok"]


@pytest.fixture
def other(desk):
    """As a second server would be: the same database, and a cache of its own."""
    with closing(Site(desk.site.home, desk.site.database_url)) as site:
        site.clock.offset = desk.clock.offset
        yield Desk(site)


def run(desk, scenario):
    """The scenario gets a function that proposes from the event loop."""
    bot = desk.caller("agent:bot")

    async def propose(tool, arguments):
        command = desk.proposal(tool, arguments, claim=True)
        return (await desk.service.submit(bot, command, 1000))[0]["status"]

    return asyncio.run(scenario(propose))


def cache_of(desk):
    return desk.site.write(lambda transaction: transaction.cache)


def test_batches_keep_their_order_and_count_against_each_other(desk):
    async def scenario(propose):
        return await asyncio.gather(*(propose("add_tag", {"n": n}) for n in range(600)))

    assert run(desk, scenario) == ["running"] * 100 + ["denied"] * 500


def test_batches_that_meet_a_lock_wait_and_keep_their_order(desk, other, monkeypatch):
    monkeypatch.setattr(committer, "LOCK_TURN_SECONDS", 0.01)

    async def scenario(propose):
        with other.service.database.transaction() as holder:
            lock_head(holder, other.site.tenant)
            answers = asyncio.gather(*(propose("add_tag", {"n": n}) for n in range(120)))
            done, _ = await asyncio.wait([answers], timeout=0.3)
            assert not done
        return await answers

    assert run(desk, scenario) == ["running"] * 100 + ["denied"] * 20


def test_a_server_that_is_behind_keeps_its_cache_and_catches_up_from_the_log(desk, other):
    other.caller("agent:bot"), other.caller("user:sam")
    waiting, first = desk.propose("unlock_account", {}), desk.call("add_tag", {"n": 0})
    cache = cache_of(desk)

    other.vote(waiting)
    undo = other.propose("get_order", {}, compensates=first["id"])
    for number in range(1, 100):
        other.call("add_tag", {"n": number})

    assert desk.claim(waiting)["execute"]
    assert codes(desk.call("add_tag", {"n": 99})) == ["denied", "limit", "duplicate"]
    assert desk.site.write(lambda t: t.workspace.action(first["id"])).compensated_by == (
        undo["id"],
    )
    assert cache_of(desk) is cache


def test_a_history_follows_what_another_server_records(desk, other):
    desk.site.apply(test_history.POLICY)
    here, there = (test_history.Chat(each) for each in (desk, other))
    here.says("no")
    assert codes(here.asks("refund", id="A")) == ["denied", "fact"]
    there.reads("A")
    there.says("yes")

    assert codes(here.asks("refund", id="A")) == codes(here.asks("confirm")) == ["approved"]


def test_a_hold_that_another_server_placed_binds_the_next_write(desk, other):
    desk.call("add_tag", {})

    other.hold("stopped")

    assert codes(desk.call("add_tag", {"n": 1})) == ["denied", "hold"]


def test_nothing_is_fetched_or_stored_while_everyday_commands_are_decided(desk, other, monkeypatch):
    desk.site.apply(POLICY + LIMIT.replace("max: 100", "max: 2, window: 1h"))
    for number in range(2):
        desk.call("add_tag", {"old": number})
        desk.clock.skip(minutes=40)
    other.clock.offset = desk.clock.offset
    desk.note("intent", "first", request_id="r", on_behalf_of="ann")
    raj = {"request_id": "r", "on_behalf_of": "raj"}
    desk.vote(desk.propose("unlock_account", {"n": 0}, **raj), decision="reject")
    pending, approved = (desk.propose("unlock_account", {"n": n}, **raj) for n in (1, 2))
    desk.vote(approved)
    running = desk.propose("get_order", {}, claim=True, idempotency_key="k", **raj)
    bot, sam = other.caller("agent:bot"), other.caller("user:sam")
    note = inputs.Note(id="n", type="step", **raj)
    jobs = [
        batch.Job(bot, other.proposal("unlock_account", {"n": 0}, **raj)),
        batch.Job(bot, other.proposal("add_tag", {"old": 1})),
        batch.Job(bot, other.proposal("get_order", {}, idempotency_key="k", **raj)),
        batch.Job(sam, Decide(pending["id"], commands.Vote(sam, "approve", 1))),
        batch.Job(bot, Act(approved["id"], commands.Claim({"n": 2}, "c"))),
        batch.Job(bot, Act(running["id"], commands.Report(running["claim_id"], "failed"))),
        batch.Job(bot, RecordNotes("agent:bot", [note])),
    ]
    decide = batch._decide

    def with_no_database(transaction, job):
        with monkeypatch.context() as away:
            for module, name in ((workspace, "fetch"), (log, "fetch"), (bulk, "write")):
                away.delattr(module, name)
            return decide(transaction, job)

    monkeypatch.setattr(batch, "_decide", with_no_database)
    cold = other.service._writer(other.site.tenant).committer
    cold._kept = None
    (again, _), (copy, _), _, voted, claimed, reported, noted = cold.commit(jobs)
    monkeypatch.undo()

    assert "rejected_before" in codes(again)
    assert codes(copy) == ["pending", "duplicate"]
    assert [each["status"] for each in (voted, claimed, reported)] == [
        "approved",
        "running",
        "failed",
    ]
    assert noted["recorded"] == 1


def test_a_vote_and_the_claim_that_waits_for_it_share_a_commit(desk):
    action, commits = desk.propose("unlock_account", {}), []
    bot, sam, service = desk.caller("agent:bot"), desk.caller("user:sam"), desk.service
    service.observers.append(lambda done: commits.append(done.transaction.event_types))

    async def scenario():
        claim = commands.Claim({}, "c")
        waiting = claim_when_decided(service, bot, action["id"], claim, 60, 100, lambda: False)
        claimed = asyncio.ensure_future(waiting)
        while not commits:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        service.feed.wake_claims(sam.tenant, action["id"])
        await service.submit(sam, Decide(action["id"], commands.Vote(sam, "approve", 1)))
        return await claimed

    assert asyncio.run(scenario())["execute"]
    assert commits[-1] == ["action.voted", "action.approved", "action.claimed"]


def test_a_full_cache_is_freed_without_the_collector(desk, monkeypatch, request):
    cached = desk.site.write(lambda transaction: weakref.ref(transaction.workspace))
    assert cached() is not None
    monkeypatch.setattr(committer, "MAX_CACHED_ROWS", 0)
    gc.disable()
    request.addfinalizer(gc.enable)

    desk.propose("add_tag", {})

    assert cached() is None


def test_a_batch_is_not_run_again_because_announcing_it_failed(desk):
    desk.service.observers.append(lambda _committed: 1 / 0)

    desk.hold("stopped")

    assert len(desk.holds()) == 1


def test_a_command_that_fails_after_rows_were_sent_ahead_fails_alone(desk):
    def query_then_clash(transaction):
        count = select(func.count()).select_from(actions)
        assert transaction.connection.scalar(count) >= 20
        transaction.workspace.put_action(transaction.workspace.action(first["id"]), new=True)

    first = desk.propose("get_order", {})
    calls = [desk.proposal("add_tag", {"n": n}, claim=True) for n in range(40)]

    outcomes = desk.in_one_batch(*calls[:20], query_then_clash, *calls[20:])

    assert "unique" in str(outcomes.pop(20)).lower()
    assert [codes(action) for action, _ in outcomes] == [["running"]] * 40


def test_commands_behind_many_large_payloads_wait_for_the_next_batch(desk, monkeypatch):
    monkeypatch.setattr(batch, "MAX_BATCH_PAYLOAD_BYTES", 100_000)
    sizes = []
    desk.caller("agent:bot")
    desk.service.observers.append(lambda done: sizes.append(done.commands))

    async def scenario(propose):
        return await asyncio.gather(*(propose("add_tag", {"n": str(n) * 60_000}) for n in range(6)))

    assert (run(desk, scenario), sizes) == (["running"] * 6, [2, 2, 2])
