"""Deadlines hold with no sweeper at all."""

import asyncio

from foureyes.service.actions.sweeper import sweep
from tests.support.desk import derived_tables


def test_a_vote_after_the_deadline_finds_it_expired(desk):
    action = desk.propose("unlock_account", {})
    desk.clock.skip(hours=24)

    assert desk.read(action)["status"] == "expired"
    answer = desk.vote(action)
    assert (answer["refused"], answer["action"]["status"]) == ("not_pending", "expired")


def test_a_heartbeat_renews_the_lease(desk):
    action = desk.propose("add_tag", {}, claim=True)
    for _ in range(3):
        desk.clock.skip(minutes=4)
        assert desk.heartbeat(action)["status"] == "running"

    desk.clock.skip(minutes=5)

    assert desk.heartbeat(action)["action"]["status"] == "unknown"
    assert desk.report(action)["status"] == "succeeded"


def test_time_in_the_ledger_never_goes_back(desk):
    first = desk.propose("get_order", {})
    desk.clock.skip(hours=-1)

    assert desk.propose("get_order", {})["created_at"] == first["created_at"]


def test_the_sweeper_records_what_has_lapsed(desk):
    desk.propose("unlock_account", {}), desk.propose("add_tag", {}, claim=True)
    desk.clock.skip(days=2)

    asyncio.run(sweep(desk.service, desk.site.tenant))

    assert {row[7] for row in derived_tables(desk.site)["actions"]} == {"expired", "unknown"}
