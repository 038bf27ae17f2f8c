"""Batches that are decided without the lock, while one process writes alone."""

import asyncio
import gc
import weakref
from contextlib import closing

import pytest

from foureyes.service import committer
from foureyes.service.batch import Job
from foureyes.service.verification import verify_database
from ledger.appender import lock_head
from tests.support.desk import Desk
from tests.support.site import POLICY, Site

LIMIT = "limits: [{name: cap, tools: [add_tag], per: tenant, max: 100, then: deny}]"


@pytest.fixture
def desk(site, caplog):
    site.apply(POLICY + LIMIT)
    yield Desk(site)
    assert verify_database(site.service, site.operator)["ok"]
    assert not [each for each in caplog.get_records("call") if "drafted" in each.message]


@pytest.fixture
def locked_batches(monkeypatch):
    taken = []
    monkeypatch.setattr(committer, "lock_head", lambda *given: taken.append(1) or lock_head(*given))
    return taken


def run(desk, scenario):
    """The scenario gets a function that proposes, once the writer has begun to draft."""
    bot = desk.caller("agent:bot")

    async def propose(tool, arguments):
        command = desk.proposal(tool, arguments, claim=True)
        return (await desk.service.submit(bot, command, 1000))[0]["status"]

    async def main():
        try:
            for _ in range(committer.CALM_BATCHES + 1):
                await propose("get_order", {})
            return await scenario(propose)
        finally:
            await desk.service.finish()

    return asyncio.run(main())


def test_overlapping_batches_keep_their_order_and_count_against_each_other(desk, locked_batches):
    async def scenario(propose):
        locked_batches.clear()
        return await asyncio.gather(*(propose("add_tag", {"n": n}) for n in range(600)))

    assert run(desk, scenario) == ["running"] * 100 + ["denied"] * 500
    assert locked_batches == []


def test_a_draft_is_thrown_away_if_another_process_has_written(desk):
    async def scenario(propose):
        with closing(Site(desk.site.home, desk.site.database_url)) as other:
            Desk(other).hold("stopped")
        return await asyncio.gather(*(propose("add_tag", {"n": n}) for n in range(60)))

    assert run(desk, scenario) == ["denied"] * 60


def test_a_duplicate_sends_its_batch_to_the_lock_and_is_caught(desk):
    async def scenario(propose):
        return await asyncio.gather(*(propose("add_tag", {"n": n % 39}) for n in range(40)))

    assert run(desk, scenario) == ["running"] * 39 + ["pending"]


def test_batches_that_meet_a_lock_wait_and_keep_their_order(desk, monkeypatch):
    monkeypatch.setattr(committer, "TURN_SECONDS", 0.01)

    async def scenario(propose):
        with (
            closing(Site(desk.site.home, desk.site.database_url)) as other,
            other.service.database.transaction() as holder,
        ):
            lock_head(holder, other.tenant)
            answers = asyncio.gather(*(propose("add_tag", {"n": n}) for n in range(120)))
            done, _ = await asyncio.wait([answers], timeout=0.7)
            assert not done
        return await answers

    assert run(desk, scenario) == ["running"] * 100 + ["denied"] * 20


def test_a_draft_behind_one_that_the_database_refuses_is_not_stored_first(desk, monkeypatch):
    store, calls = desk.service._drafts.store, []

    def spoil_the_first(head, writes):
        calls.append(head)
        return store(head, writes + writes[:1] * (len(calls) == 1))

    async def scenario(propose):
        monkeypatch.setattr(desk.service._drafts, "store", spoil_the_first)
        return await asyncio.gather(*(propose("add_tag", {"n": n}) for n in range(120)))

    assert run(desk, scenario) == ["running"] * 100 + ["denied"] * 20
    assert len(calls) == 2


def test_a_draft_is_not_sent_ahead_of_a_batch_that_it_does_not_follow(desk):
    """Blocking writes came between the two, so the first is refused and may go back in line."""
    stages, bot = desk.service._committer(desk.site.tenant), desk.caller("agent:bot")

    async def scenario(_propose):
        jobs = [Job(bot, desk.proposal("add_tag", {"n": n}, claim=True)) for n in range(2)]
        first = await stages.prepare(jobs[:1], 0)
        for _ in range(committer.CALM_BATCHES + 1):
            desk.propose("get_order", {})
        committing = asyncio.ensure_future(first())
        await asyncio.sleep(0)
        second = await stages.prepare(jobs[1:], 0)
        [(one, _)], [(two, _)] = await committing, await second()
        return one, two

    one, two = run(desk, scenario)

    with desk.service.read(desk.site.operator) as reader:
        assert reader.workspace.action(one["id"]).seq < reader.workspace.action(two["id"]).seq


def test_a_draft_reads_what_has_aged_out_of_a_limit(desk, locked_batches):
    desk.site.apply(POLICY + LIMIT.replace("max: 100", "max: 2, window: 1h"))
    for number in range(2):
        desk.report(desk.propose("add_tag", {"old": number}, claim=True))
        desk.site.clock.skip(minutes=40)

    async def scenario(propose):
        locked_batches.clear()
        return [await propose("add_tag", {"n": n}) for n in range(2)]

    assert (run(desk, scenario), locked_batches) == (["running", "denied"], [])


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
