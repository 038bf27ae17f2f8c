"""Simulation: the real decisions, under another policy, with nothing written."""

import random
from collections import Counter

import pytest

from approvals import commands
from authz.assess import Call
from authz.tokens import Caller
from foureyes.cli.policy_reports import simulation_lines
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.audit.stats import StatsFilter, stats
from foureyes.service.inputs import HoldInput, Note
from foureyes.service.policy import reenactment, sandbox, simulation
from foureyes.service.policy.simulation_report import RULINGS
from foureyes.service.privacy.erasure import ErasureInput, erase_now
from foureyes.service.rollout import holds
from tests.support.site import POLICY

AUTOMATIC = POLICY.replace("bot: {tier: low_risk}", "bot: {tier: medium_risk}")
LIMIT = """
limits:
  - {name: daily, tools: [refund_order], sum: args.amount, per: user, window: 24h, max: 1000,
     then: review}
"""
EVERYTHING = (
    POLICY.replace(
        "  bot: {tier: low_risk}\n  other: {tier: medium_risk}",
        "  bot: {tier: low_risk, tools: {refund_order: {tier: medium_risk, percent: 50}}}\n"
        "  other: {tier: medium_risk, demote: {failure_rate: 0.3, last: 4}}",
    ).replace(
        "    rules:\n", "    rules:\n      - {name: own, when: facts.owner != user, then: deny}\n"
    )
    + LIMIT
    + "  - {name: tags, tools: [add_tag], per: agent, window: 6h, max: 4, then: deny}\n"
)


def refund(order="A1", amount=80):
    return {"order_id": order, "amount": amount}


def changes(found):
    return {(c["tool"], c["before"], c["after"]): c["calls"] for c in found["changes"]}


def note_calls(shop, *calls):
    notes = [
        Note(
            **{"id": f"n{n}", "type": "tool_call", "request_id": f"r{n}", "name": "refund_order"}
            | call
        )
        for n, call in enumerate(calls)
    ]
    shop.write(RecordNotes("agent:bot", notes))


def live_at_random(shop, dice, steps):
    """Gives the rulings that the proposals really got, and the codes of their reasons."""
    rulings, codes, actions = Counter(), set(), []
    for step in range(steps):
        roll = dice.random()
        if roll < 0.45 or not actions:
            tool = dice.choice(["refund_order"] * 5 + ["add_tag", "add_tag", "get_order", "nope"])
            user = dice.choice(["raj", "lena"])
            action = shop.propose(
                tool,
                refund(f"A{dice.randrange(12)}", dice.choice([80, 80, 300, 600, "x"])),
                dice.choice(["bot", "other"]),
                request_id=f"r{step // 40}",
                on_behalf_of=user,
                facts=dice.choice([{"owner": user}] * 8 + [{"owner": "eve"}, None]),
            )
            rulings[RULINGS[action["status"]]] += 1
            codes |= {reason["code"] for reason in action["reasons"]}
            actions += [action] * (action["status"] in ("pending", "approved"))
        elif roll < 0.9:
            action = actions.pop(dice.randrange(len(actions)))
            if after := carry_on(shop, dice, action):
                actions += [after] * (after["status"] in ("pending", "approved", "unknown"))
        elif roll < 0.95:
            shop.clock.skip(hours=dice.choice([1, 5, 13]))
        elif on := shop.read(holds.list_holds):
            shop.write(lambda t, on=on: holds.lift_hold(t, on[0]["id"]))
        else:
            cap = dice.choice(["stopped", "read_only", "supervised"])
            hold = HoldInput(cap=cap, reason="test", agent="bot")
            shop.write(lambda t, hold=hold: holds.place_hold(t, hold))
    return rulings, codes


def carry_on(shop, dice, action):
    roll, voter = dice.random(), dice.choice(["user:mei", "user:omar"])
    if roll < 0.05:
        return shop.act(action, commands.Cancel(Caller("", action["proposed_by"])))
    if action["status"] == "unknown":
        return shop.act(action, commands.Resolve(Caller("", voter), "failed", "checked"), voter)
    if action["status"] == "approved":
        return shop.run(action, dice.choice(["succeeded", "succeeded", "failed", "unknown"]))
    edit = action["arguments"] | {"amount": dice.choice([80, 450])} if roll > 0.7 else None
    return shop.vote(action, "reject" if roll < 0.3 else "approve", voter, edit)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_policy_in_force_reproduces_every_recorded_decision(any_shop, seed, monkeypatch):
    any_shop.apply(EVERYTHING)
    rulings, codes = live_at_random(any_shop, random.Random(seed), 350)
    assert codes >= {"duplicate", "hold", "limit", "recently_rejected", "rule", "schema", "tier"}
    if seed == 2:
        # As in a long history, where the sandbox must read back what it has forgotten.
        monkeypatch.setattr(sandbox, "MAX_CACHED", 0)
        monkeypatch.setattr(simulation, "MAX_PAGE_BYTES", 0)
        monkeypatch.setattr(simulation, "PAYLOADS_AT_ONCE", 7)
    compared, consider = [], reenactment._consider

    def compare(ledger, call, recorded):
        proposed, missing = consider(ledger, call, recorded)
        compared.append(
            [
                ([reason.code for reason in each.reasons], each.requirements, each.totals)
                for each in (recorded, proposed.decision)
            ]
        )
        return proposed, missing

    monkeypatch.setattr(reenactment, "_consider", compare)

    found = any_shop.simulate(EVERYTHING)

    assert found["changes"] == []
    assert {ruling: found["total"][ruling] for ruling in rulings} == rulings
    assert [pair for pair in compared if pair[0] != pair[1]] == []
    recorded = any_shop.read(stats, StatsFilter(since="2020-01-01"))["total"]
    assert found["person_rate"] == recorded["person_rate"]


def test_another_policy_reports_what_changes_and_writes_nothing(any_shop):
    shop = any_shop
    shop.run(shop.vote(shop.propose("refund_order", refund("A1"))))
    rejected = shop.vote(shop.propose("refund_order", refund("A2")), "reject")
    shop.vote(shop.propose("refund_order", refund("A3")), arguments=refund("A3", 8))
    shop.propose("add_tag", {"tag": "vip"})
    shop.propose("close_account", {})
    before = shop.site.service.tenants()
    candidate = AUTOMATIC.replace("  add_tag: {risk: low}\n", "").replace("high, quorum: 2", "high")

    found = shop.simulate(candidate, examples=2)

    assert changes(found) == {
        ("refund_order", "review", "run"): 3,
        ("add_tag", "run", "deny"): 1,
        ("close_account", "review", "review"): 1,
    }
    assert (found["changed"], found["would_run_though_refused"]) == (5, 2)
    assert (found["requests"], found["person_rate"]) == (5, 0.2)
    assert [each["business_id"] for each in found["changes"][0]["examples"]] == ["A1", "A2"]
    assert found["changes"][0]["examples"][1]["action_id"] == rejected["id"]
    assert (found["changes"][2]["votes_before"], found["changes"][2]["votes_after"]) == ("2", "1")
    assert shop.site.service.tenants() == before


def test_a_candidate_is_compared_with_the_policy_in_force(shop):
    shop.apply(AUTOMATIC)
    for order in ("A1", "A2", "A3"):
        shop.propose("refund_order", refund(order))
    shop.apply(POLICY)
    shop.propose("refund_order", refund("A4"))

    commented, rolled_back = shop.simulate(POLICY + "# A remark.\n"), shop.simulate(AUTOMATIC)

    assert (commented["changed"], shop.simulate()["changed"]) == (0, 0)
    assert (rolled_back["changed"], changes(rolled_back)) == (
        4,
        {("refund_order", "review", "run"): 4},
    )


def test_denials_by_a_rule_that_cannot_be_evaluated_are_counted_apart(shop):
    for arguments in ({"level": 9}, {"level": "top"}, {}, {"level": 1}):
        shop.propose("add_tag", arguments)
    ruled = "{risk: low, rules: [{name: top, when: args.level > 5, then: deny}]}"

    found = shop.simulate(POLICY.replace("{risk: low}", ruled))

    assert [found["total"][key] for key in ("calls", "deny", "unevaluable")] == [4, 3, 2]
    for rows in (found["reasons"], found["changes"]):
        assert [(each["unevaluable"], each["calls"]) for each in rows] == [(True, 2), (False, 1)]
    assert "could not be evaluated: 2." in "\n".join(simulation_lines(found))


def test_suggestions_count_toward_a_limit_once_they_would_run(shop):
    shop.apply(POLICY.replace("bot: {tier: low_risk}", "bot: {tier: read_only}"))
    for order in range(12):
        shop.propose("refund_order", refund(f"A{order}", 100), on_behalf_of="raj")
    shop.clock.skip(hours=25)
    shop.propose("refund_order", refund("B", 100), on_behalf_of="raj")

    assert changes(shop.simulate(AUTOMATIC + LIMIT)) == {
        ("refund_order", "suggest", "run"): 11,
        ("refund_order", "suggest", "review"): 2,
    }


def test_a_candidate_demotes_by_its_own_rule(shop):
    for number in range(4):
        shop.run(shop.propose("add_tag", {"tag": number}), "failed")
    demoting = "bot: {tier: low_risk, demote: {failure_rate: 0.5, last: 2}}"

    found = shop.simulate(POLICY.replace("bot: {tier: low_risk}", demoting))

    assert (found["demotions"], changes(found)) == (1, {("add_tag", "run", "review"): 2})


def test_calls_that_lack_facts_or_were_erased_are_counted_apart(shop):
    shop.run(shop.vote(shop.propose("refund_order", refund("A0"))))
    shop.propose("refund_order", refund("A1"))
    shop.propose("refund_order", refund("A2"), facts={"owner": "eve"})
    note_calls(
        shop,
        {"body": {"arguments": refund("B1"), "facts": {"owner": "raj"}}, "on_behalf_of": "raj"},
        {"body": {"arguments": refund("B2"), "facts": {"owner": "raj"}}},
        {"body": {"arguments": "{broken"}},
    )
    erase_now(
        shop.site.service, shop.site.operator, ErasureInput(business_id="A0", reason="Asked.")
    )
    rule = "    rules:\n      - {name: own, when: facts.owner != user, then: deny}\n"

    found = shop.simulate(POLICY.replace("    rules:\n", rule))

    counted = {name: count for name, count in found["total"].items() if count}
    assert counted == {
        "calls": 6,
        "review": 1,
        "deny": 1,
        "lack_facts": 2,
        "erased": 1,
        "unreadable": 1,
    }
    assert found["missing_facts"] == ["facts.owner", "user"]


def test_imported_calls_are_tried_in_order_of_time_beside_the_policy_in_force(shop):
    days = ["2026-03-09", "2026-03-01", "2026-03-05", "2026-03-05T01:00"]
    note_calls(shop, *({"occurred_at": day, "body": {"arguments": refund()}} for day in days))
    live = shop.propose("refund_order", refund(), "other")

    found = shop.simulate(AUTOMATIC)

    assert live["status"] == "approved"
    assert changes(found) == {("refund_order", "review", "run"): 3}
    assert {
        "code": "duplicate",
        "name": "arguments",
        "effect": "review",
        "unevaluable": False,
        "calls": 1,
    } in found["reasons"]
    assert shop.simulate(agent="stranger")["agents_without_role"] == ["stranger"]


def test_a_call_repeated_many_times_stays_a_duplicate(shop):
    note_calls(shop, *[{"name": "add_tag", "body": {"arguments": {"tag": "vip"}}}] * 30)

    assert (shop.simulate()["total"]["run"], shop.simulate()["total"]["review"]) == (1, 29)


def test_a_sandbox_stores_no_arguments_and_has_no_file():
    call = Call("agent:bot", "add_tag", {"card": "4111-secret"}, "r")
    with sandbox.sandbox(POLICY) as ledger:
        ledger.begin("a", call, ledger.consider(call))
        ledger.settle()
        database = ledger.transaction.connection.connection.dbapi_connection
        dump = "".join(database.iterdump())

        assert "add_tag" in dump and "4111" not in dump
        assert database.execute("PRAGMA database_list").fetchone()[2] == ""
