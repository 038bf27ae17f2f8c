"""Batches that are decided without the lock, while one process writes alone on PostgreSQL."""

import asyncio
from contextlib import closing

import psycopg
import pytest

from foureyes.service import committer
from foureyes.service.verification import verify_database
from tests.support.desk import Desk
from tests.support.site import POLICY, Site

LIMIT = "limits: [{name: cap, tools: [add_tag], per: tenant, max: 100, then: deny}]"


@pytest.fixture
def desk(new_site):
    with closing(new_site("postgresql")) as site:
        site.apply(POLICY + LIMIT)
        yield Desk(site)
        assert verify_database(site.service, site.operator)["ok"]


@pytest.fixture
def locked_batches(monkeypatch):
    taken, lock_head = [], committer.lock_head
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
        with psycopg.connect(desk.site.database_url) as holder:
            holder.execute("SELECT FROM heads FOR UPDATE")
            answers = asyncio.gather(*(propose("add_tag", {"n": n}) for n in range(120)))
            done, _ = await asyncio.wait([answers], timeout=0.3)
            assert not done
        return await answers

    assert run(desk, scenario) == ["running"] * 100 + ["denied"] * 20


def test_a_batch_is_not_run_again_because_announcing_it_failed(desk):
    desk.service.observers.append(lambda _committed: 1 / 0)

    desk.hold("stopped")

    assert len(desk.holds()) == 1
