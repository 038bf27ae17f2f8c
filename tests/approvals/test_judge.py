"""Guards and limits. tests/service/actions checks the stored history that they are judged on."""

from decimal import Decimal

import pytest

from tests.support.given import approve, cancel, codes, reject
from tests.support.site import POLICY

REFUND = {"order_id": "A1", "amount": 80}


def limited(then="deny", most=1000, tool="add_tag"):
    fields = f"name: cap, sum: args.amount, per: tenant, window: 24h, max: {most}, then: {then}"
    return f"{POLICY}\nlimits: [{{tools: [{tool}], {fields}}}]"


@pytest.mark.parametrize(
    ("tool", "outcome", "hours", "expected"),
    [
        ("add_tag", "succeeded", 23, ["pending", "duplicate"]),
        ("add_tag", "succeeded", 24, ["approved"]),
        ("add_tag", "unknown", 1000, ["pending", "duplicate"]),
        ("add_tag", "failed", 0, ["approved"]),
        ("get_order", "succeeded", 0, ["approved"]),
    ],
)
def test_a_write_that_may_have_had_effect_makes_a_duplicate(given, tool, outcome, hours, expected):
    given.ran(tool, {"count": 1}, outcome)
    given.skip(hours=hours)

    assert codes(given.proposed(tool, {"count": "1"})) == expected


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("business_id", ["pending", "pending"]),
        ("arguments", ["succeeded", "pending"]),
        ("none", ["succeeded", "succeeded"]),
    ],
)
def test_the_same_business_id_is_a_duplicate_unless_loosened(given, setting, expected):
    given.apply(POLICY.replace("risk: medium", f"risk: medium\n    duplicates: {setting}"))
    given.ran("refund_order", REFUND, by="agent:other")

    later = [given.ran("refund_order", REFUND | {"amount": n}, by="agent:other") for n in (9, 80)]

    assert [action.status for action in later] == expected


@pytest.mark.parametrize("votes", [[], [approve()]], ids=["pending", "approved"])
def test_a_copy_of_what_waits_is_denied(given, votes):
    first = given.when(given.proposed("unlock_account", {}), *votes)

    copy = given.proposed("unlock_account", {})

    assert codes(copy) == ["denied", "tier", "pending_copy"]
    assert copy.decision.reasons[-1].action_id == first.id


def test_a_rejected_call_is_denied_for_the_rest_of_its_request(given):
    given.when(given.proposed("refund_order", REFUND, request_id="r"), reject())

    same, other = (given.proposed("refund_order", REFUND, request_id=each) for each in "rs")

    assert codes(same) == ["denied", "tier", "rejected_before"]
    assert codes(other) == ["pending", "tier", "recently_rejected"]


def test_after_a_rejection_the_tool_needs_review_on_that_order_for_a_day(given):
    given.when(given.proposed("refund_order", REFUND), reject())

    smaller = given.ran("refund_order", REFUND | {"amount": 5}, by="agent:other")
    elsewhere = given.ran("refund_order", REFUND | {"order_id": "B2"}, by="agent:other")
    given.when(smaller, cancel("agent:other"))
    given.skip(hours=24)

    assert (codes(smaller), elsewhere.status) == (["pending", "recently_rejected"], "succeeded")
    assert given.ran("refund_order", REFUND, by="agent:other").status == "succeeded"


@pytest.mark.parametrize(("tool", "tripped"), [("add_tag", "pending"), ("get_order", "denied")])
def test_the_breaker_trips_after_three_failures_in_a_row(given, tool, tripped):
    outcomes = ["failed", "failed", "succeeded", "failed", "failed", "failed"]
    seen = [given.ran(tool, {"n": n}, each, request_id="r") for n, each in enumerate(outcomes)]

    assert [action.status for action in seen] == outcomes
    assert codes(given.proposed(tool, {}, request_id="r")) == [tripped, "breaker"]


def test_a_flood_denies_what_would_wait_and_lets_reads_run(given):
    actions = [given.proposed("unlock_account", {"n": n}, request_id="r") for n in range(21)]

    assert [codes(each)[-1] for each in actions] == ["tier"] * 20 + ["flood"]
    assert given.ran("get_order", {}, request_id="r").status == "succeeded"


def test_a_guard_that_a_person_overruled_does_not_stop_the_claim(given):
    given.ran("add_tag", {})
    again = given.proposed("add_tag", {})

    assert codes(given.when(again, approve(), given.claim(again))) == ["running", "duplicate"]


@pytest.mark.parametrize(("then", "over"), [("deny", "denied"), ("review", "pending")])
def test_a_limit_may_be_reached_and_not_passed(given, then, over):
    given.apply(limited(then))

    actions = [given.proposed("add_tag", {"amount": amount}) for amount in (400, 600, 1)]

    assert list(map(codes, actions)) == [["approved"], ["approved"], [over, "limit"]]


def test_those_under_the_limit_can_be_claimed_although_later_ones_wait(given):
    given.apply(limited("review"))
    under, over = (given.proposed("add_tag", {"amount": amount}) for amount in (900, 800))

    assert given.when(under, given.claim(under)).status == "running"
    assert given.refusal(over, given.claim(over)) == "not_approved"


@pytest.mark.parametrize(
    "amount", [None, "5", [], True, -1, Decimal("1e999999"), Decimal("1e-999")]
)
def test_a_term_that_cannot_be_summed_counts_as_over(given, amount):
    given.apply(limited("review"))

    assert codes(given.proposed("add_tag", {"amount": amount})) == ["pending", "limit"]


def test_a_lowered_limit_stops_an_approved_action(given):
    given.apply(limited())
    small, large = (given.proposed("add_tag", {"amount": amount}) for amount in (400, 600))

    given.apply(limited(most=400))

    assert given.when(small, given.claim(small)).status == "running"
    assert given.refusal(large, given.claim(large)) == "not_approved"
    assert codes(given.current(large)) == ["denied", "limit"]


def test_an_edit_counts_in_place_of_the_original(given):
    given.apply(limited(most=100, tool="refund_order"))
    action = given.proposed("refund_order", REFUND)

    assert given.refusal(action, approve(arguments=REFUND | {"amount": 101})) == "edit_denied"
    assert given.when(action, approve(arguments=REFUND | {"amount": 100})).status == "approved"
