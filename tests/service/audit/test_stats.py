"""Stats, from the rollups."""

import random
from datetime import timedelta

import pytest
from sqlalchemy import event

from approvals import commands
from authz.tokens import Caller
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.audit.stats import StatsFilter, stats
from foureyes.service.inputs import Note, Usage
from foureyes.service.installation.rebuild import rebuild
from tests.support.site import POLICY


def read(shop, **wanted):
    return shop.read(stats, StatsFilter(**wanted))


def test_rates_and_timings_by_agent_and_tool(any_shop):
    shop = any_shop
    for number, (outcome, took) in enumerate([("succeeded", 100)] * 3 + [("failed", 2000)]):
        shop.run(shop.propose("add_tag", {"n": number}, request_id=f"r{number}"), outcome, took)
    refund = shop.propose("refund_order", {"order_id": "A", "amount": 1}, request_id="r0")
    shop.clock.skip(minutes=10)
    shop.vote(refund, "reject")
    shop.propose("invented", {}, "other", request_id="r1")

    found = read(shop)

    total = found["total"]
    assert [total[name] for name in ("proposed", "automatic", "reviewed", "denied")] == [6, 4, 1, 1]
    assert (total["success_rate"], total["error_rate"], total["rejected"]) == (0.75, 0.25, 1)
    assert (total["requests"], total["person_rate"]) == (4, 0.25)
    assert total["latency"]["p50_ms"] == pytest.approx(100, rel=0.05)
    assert total["latency"]["p99_ms"] == pytest.approx(2000, rel=0.05)
    assert total["time_to_decision"]["p50_ms"] == pytest.approx(600_000, rel=0.1)
    assert [(each["agent"], each["requests"]) for each in found["agents"]] == [
        ("bot", 4),
        ("other", 1),
    ]
    assert [(each["tool"], each["person_rate"]) for each in found["tools"]] == [
        ("add_tag", 0),
        ("refund_order", 1),
        ("(not in the policy)", 0),
    ]
    assert read(shop, agent="other")["total"]["requests"] == 1
    assert read(shop, tool="refund_order")["total"]["proposed"] == 1
    rebuild(shop.site.service, shop.site.tenant)
    assert read(shop)["tools"] == found["tools"]


def test_any_window_counts_exactly_its_own_hours(any_shop):
    shop, times = any_shop, []
    for number in range(12):
        times.append(shop.propose("add_tag", {"n": number})["created_at"])
        shop.clock.skip(hours=7)

    for first, last in ((0, 11), (1, 9), (3, 4), (5, 5)):
        for period in ("day", "hour"):
            until = times[last] + timedelta(microseconds=1)
            found = read(shop, since=times[first], until=until, period=period)

            assert found["total"]["proposed"] == last - first + 1
            starts = {each.date() if period == "day" else each for each in times[first : last + 1]}
            assert len(found["periods"]) == len(starts)


def test_an_outcome_that_is_settled_later_counts_once(shop):
    action = shop.propose("add_tag", {})
    shop.act(action, commands.Claim({}, "claim"))
    for command, by in (
        (commands.Lapse(), None),
        (commands.Report("claim", "unknown"), None),
        (commands.Resolve(Caller("", "user:mei"), "succeeded", "It is there."), "user:mei"),
    ):
        shop.clock.skip(hours=2)
        assert shop.act(action, command, by)

    found = read(shop, period="hour")

    assert (found["total"]["succeeded"], found["total"]["success_rate"]) == (1, 1)
    assert {each["unknown"] for each in found["periods"]} == {0}


def test_token_use_by_model_prompt_version_and_user(shop):
    calls = [("big", "v1", "raj", 100), ("big", "v2", "lena", 300), ("small", "v2", "raj", 10)]
    notes = [
        Note(
            id=f"n{sent}",
            type="model_call",
            request_id=user,
            on_behalf_of=user,
            model=model,
            prompt_version=prompt,
            usage=Usage(prompt_tokens=sent, completion_tokens=1),
        )
        for model, prompt, user, sent in calls
    ]
    shop.write(RecordNotes("agent:bot", notes))

    tokens = read(shop, users=1)["tokens"]

    def used(name):
        return [(each["name"], each["total_tokens"]) for each in tokens[name]]

    assert used("by_model") == [("big", 402), ("small", 11)]
    assert used("by_prompt_version") == [("v2", 312), ("v1", 101)]
    assert used("by_user") == [("lena", 301)]
    assert read(shop)["tokens"]["total"] == tokens["total"]
    assert read(shop, agent="other")["tokens"]["total"]["calls"] == 0


def test_stats_read_only_rollups(shop):
    shop.propose("add_tag", {})
    statements = []

    def watched(reader):
        event.listen(reader.connection, "before_cursor_execute", lambda *a: statements.append(a[2]))
        return stats(reader, StatsFilter())

    assert shop.read(watched)["total"]["proposed"] == 1
    assert statements and all("FROM summaries" in each for each in statements)


def test_an_agent_may_be_named_as_a_principal(sqlite_tenant):
    sqlite_tenant.client("agent:bot").propose("add_tag", {})

    found = sqlite_tenant.client("user:audrey").get("/v1/stats", agent="agent:bot")

    assert found["total"]["proposed"] == 1


def test_the_longest_names_are_counted_and_a_user_in_any_spelling_is_one(desk):
    chance = random.Random(1)
    agent, model, prompt, user, request, tool, order = (
        "".join(chr(chance.randint(0x20000, 0x2A000)) for _ in range(250)) for _ in range(7)
    )
    desk.site.apply(POLICY.replace("tools:", f"tools:\n  {tool}: {{risk: high}}"))
    for name in (user, "Raj", "raj"):
        ids = {"request_id": request, "on_behalf_of": name, "business_id": order}
        note = Note(id=name, type="model_call", model=model, prompt_version=prompt, **ids)
        desk.do(f"agent:{agent}", RecordNotes(f"agent:{agent}", [note]))
        assert "id" in desk.propose(tool, {}, by=f"agent:{agent}", **ids)

    by_user = desk.ask(stats, StatsFilter(users=9))["tokens"]["by_user"]

    assert [(each["name"][:9], each["calls"]) for each in by_user] == [("raj", 2), (user[:9], 1)]
