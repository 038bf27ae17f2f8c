import pytest

from foureyes.errors import Invalid
from tests.support.desk import codes
from tests.support.site import POLICY


@pytest.mark.parametrize(
    ("cap", "read", "write"),
    [
        ("stopped", "denied", "denied"),
        ("read_only", "succeeded", "suggested"),
        ("supervised", "succeeded", "pending"),
        ("medium_risk", "succeeded", "succeeded"),
    ],
)
def test_a_hold_caps_the_tier_and_outlives_the_policy(desk, cap, read, write):
    desk.hold(cap)
    desk.site.apply(POLICY + "\n")

    assert [desk.call(tool, {})["status"] for tool in ("get_order", "add_tag")] == [read, write]
    assert desk.call("refund_order", {"order_id": "A", "amount": 1})["status"] != "succeeded"


def test_a_hold_binds_only_its_agent_and_tool(desk):
    desk.hold(agent="bot", tool="add_tag")

    assert codes(desk.call("add_tag", {})) == ["denied", "hold"]
    assert desk.call("get_order", {})["status"] == "succeeded"
    assert desk.call("add_tag", {}, by="agent:other")["status"] == "succeeded"


@pytest.mark.parametrize("cap", ["stopped", "read_only", "supervised"])
def test_a_held_claim_loses_nothing(desk, cap):
    action, running = desk.propose("add_tag", {"n": 1}), desk.propose("add_tag", {}, claim=True)
    hold = desk.hold(cap)

    assert desk.claim(action)["refused"] == "held"
    assert desk.report(running)["status"] == "succeeded"
    desk.lift(hold)
    assert desk.claim(action)["execute"]


def test_what_a_person_approved_runs_under_a_supervised_hold(desk):
    desk.hold("supervised")

    assert desk.claim(desk.vote(desk.propose("add_tag", {})))["execute"]


def test_failures_demote_an_agent_until_a_person_lifts_the_hold(desk):
    rule = "bot: {tier: low_risk, demote: {failure_rate: 0.2, last: 10}}"
    desk.site.apply(POLICY.replace("bot: {tier: low_risk}", rule))
    outcomes = ["failed", "failed", *["succeeded"] * 9, "failed", "unknown"]
    for number, outcome in enumerate(outcomes):
        desk.call("add_tag", {"n": number}, outcome)
        desk.call("get_order", {}, "failed")
    assert desk.holds() == []

    desk.call("add_tag", {"n": "last"}, "failed")

    [hold] = desk.holds()
    assert (hold["cap"], hold["agent"]) == ("supervised", "bot")
    assert hold["reason"].startswith("3 of the last 10")
    assert codes(desk.call("add_tag", {"n": "held"})) == ["pending", "hold"]
    desk.lift(hold)
    assert desk.call("add_tag", {"n": "afresh"}, "failed")["status"] == "failed"
    assert desk.holds() == []


def test_the_model_is_told_of_a_hold_on_its_approved_call(desk):
    call = {"request_id": "r", "idempotency_key": "k"}
    action = desk.propose("add_tag", {}, **call)
    desk.hold()

    for held in (desk.claim(action)["action"], desk.propose("add_tag", {}, claim=True, **call)):
        assert (held["status"], held["execute"]) == ("approved", False)
        assert "on hold" in held["message"]


def test_a_hold_blocks_a_resent_claim_of_a_tool_that_has_left_the_policy(desk):
    call = {"request_id": "r", "idempotency_key": "k", "claim": True, "claim_id": "attempt"}
    assert desk.propose("add_tag", {}, **call)["execute"]

    desk.hold()
    desk.site.apply(POLICY.replace("add_tag", "add_label"))

    assert not desk.propose("add_tag", {}, **call)["execute"]


@pytest.mark.parametrize("names", [{"agent": "*"}, {"tool": "refund_*"}, {"agent": "bot "}])
def test_a_hold_that_could_never_bind_is_refused(desk, names):
    with pytest.raises(Invalid, match="one exact name"):
        desk.hold(**names)


@pytest.mark.parametrize("noticed", [False, True])
def test_an_approval_that_a_hold_outlasts_returns_to_the_queue(desk, noticed):
    action = desk.vote(desk.propose("unlock_account", {}))
    hold = desk.hold()
    desk.clock.skip(days=2)
    if noticed:
        assert desk.claim(action)["refused"] == "held"
    during = desk.read(action)

    desk.lift(hold)

    back = desk.read(action)
    assert (during["status"], during["held"]) == ("approved", True)
    assert (codes(back), back["votes"]) == (["pending", "tier", "outlasted_by_hold"], [])
    assert desk.claim(action)["refused"] == "not_approved"
    assert desk.claim(desk.vote(back))["execute"]


def test_it_stays_held_until_the_last_hold_is_lifted(desk):
    action = desk.vote(desk.propose("unlock_account", {}))
    first, second = desk.hold(), desk.hold(agent="bot")
    desk.clock.skip(days=2)

    desk.lift(first)
    between = desk.read(action)
    desk.lift(second)

    assert (between["held"], desk.read(action)["status"]) == (True, "pending")


def test_a_hold_revives_nothing_that_had_expired_or_that_it_does_not_block(desk):
    earlier = desk.vote(desk.propose("unlock_account", {}))
    desk.clock.skip(days=2)
    other = desk.vote(desk.propose("unlock_account", {"n": 2}, by="agent:other"))
    hold = desk.hold(agent="bot")
    desk.clock.skip(days=2)

    desk.lift(hold)

    assert [desk.read(each)["status"] for each in (earlier, other)] == ["expired"] * 2
