"""One id in many spellings, one call in many forms, and one request id for many customers."""

import pytest

from tests.support.desk import codes

POLICY = """
tools:
  look: {risk: read, business_id: args.order}
  tag: {risk: low}
  unlock: {risk: high}
  refund: {risk: medium, business_id: args.order, related_ids: [result.refund]}
  refund_self: {risk: medium}
limits:
  - {name: per-order, tools: [refund], sum: args.amount, per: business_id, max: 100, then: review}
  - {name: per-user, tools: [tag], per: user, max: 30, then: deny}
roles: {caller: {call: ["*"]}, approver: {approve: ["*"]}}
members: {"agent:*": [caller], "user:*": [caller], "user:sam": [approver]}
rollout: {bot: {tier: medium_risk}, other: {tier: medium_risk}}
"""
SPELLINGS = ["w123", "W123 ", "\u3000W123", "Ｗ１２３", "W1\u200b23", "W123\n", "\ufeffW123"]


@pytest.fixture
def desk(desk):
    desk.site.apply(POLICY)
    return desk


def refund(desk, order, amount=60, **fields):
    return desk.call("refund", {"order": order, "amount": amount}, **fields)


def test_an_order_in_another_spelling_is_a_duplicate_and_shares_its_total(desk):
    first = refund(desk, "W123")

    for spelling in SPELLINGS:
        again = refund(desk, spelling, 50)
        desk.cancel(again)

        assert codes(again) == ["pending", "limit", "duplicate"], spelling
        assert again["reasons"][1]["action_id"] == first["id"]


def test_an_id_is_stored_as_sent_and_found_in_any_spelling(desk):
    refund(desk, "W123 ", request_id="Chat-1", on_behalf_of="Raj")

    for filters in ({"business_id": "ｗ123"}, {"request_id": "chat-1 "}, {"on_behalf_of": "raj"}):
        found = desk.events(**filters)

        assert [(each["business_id"], each["request_id"]) for each in found] == [
            ("W123 ", "Chat-1")
        ] * 3


def test_a_rejection_covers_every_spelling(desk):
    desk.vote(refund(desk, "W123", 200), decision="reject")

    assert codes(refund(desk, "w123", 5)) == ["pending", "recently_rejected"]


@pytest.mark.parametrize("second", [["B", "A"], ["C", "b"], "B"])
def test_each_of_several_business_ids_is_guarded(desk, second):
    refund(desk, ["A", "B"], 10)

    assert codes(refund(desk, second, 11)) == ["pending", "duplicate"]


def test_a_call_on_several_orders_counts_toward_the_total_of_each(desk):
    refund(desk, ["A", "B"])

    assert "limit" in codes(refund(desk, "B"))


@pytest.mark.parametrize(
    "near",
    [
        {"ids": ["B", "A"], "amount": 100},
        {"ids": ["A", "B"], "amount": "100"},
        {"ids": ["a ", "b"], "amount": 100},
        {"ids": ["A", "B"], "amount": 100, "note": None},
    ],
)
def test_near_enough_is_a_duplicate_whoever_asks(desk, near):
    desk.call("tag", {"ids": ["A", "B"], "amount": 100}, on_behalf_of="ann")

    again = desk.call("tag", near, by="agent:other", on_behalf_of="bob")

    assert codes(again) == ["pending", "duplicate"]


@pytest.mark.parametrize("users", [(None, None), ("ann", "Ann"), ("ann", None), ("ann", "bob")])
@pytest.mark.parametrize("ids", [("T1", "T2"), ("T1", "t1"), (None, "T1")])
def test_equal_arguments_are_a_duplicate_but_for_another_user_on_another_id(desk, users, ids):
    for user, business_id in zip(users, ids, strict=True):
        last = desk.call("tag", {"credit": 50}, business_id=business_id, on_behalf_of=user)

    are_apart = (users, ids) == (("ann", "bob"), ("T1", "T2"))
    assert codes(last) == (["succeeded"] if are_apart else ["pending", "duplicate"])


@pytest.mark.parametrize("users", [3, 12])
def test_a_duplicate_is_found_among_many_users_of_one_business_id(desk, users):
    def tag(number, user, business_id="T"):
        return codes(desk.call("tag", {"n": number}, business_id=business_id, on_behalf_of=user))

    assert [tag(n, f"u{n}") for n in range(users)] == [["succeeded"]] * users
    assert tag(99, "u0", "elsewhere") == tag(99, "bob") == ["succeeded"]
    assert tag(0, "bob") == tag(users - 1, "bob") == ["pending", "duplicate"]


def test_two_customers_with_equal_arguments_get_two_reviews(desk):
    calls = [desk.propose("unlock", {}, on_behalf_of=user) for user in ("ann", "bob", "ann")]

    assert [action["status"] for action in calls] == ["pending", "pending", "denied"]
    assert calls[2]["reasons"][-1]["action_id"] == calls[0]["id"]


@pytest.mark.parametrize(
    "other",
    [{"business_id": "B"}, {"business_id": None}, {"business_id": "a"}, {"related_ids": ["B"]}],
)
def test_an_approval_for_one_order_is_not_claimed_for_another(desk, other):
    call = {"request_id": "r", "idempotency_key": "k", "business_id": "A", "claim": True}
    desk.vote(desk.propose("unlock", {"amount": 800}, **call))

    refused = desk.propose("unlock", {"amount": 800}, **call | other)

    assert refused["refused"] == "idempotency_key_reused"
    assert desk.propose("unlock", {"amount": 800}, **call)["execute"]


def test_a_repeat_stands_after_the_policy_takes_its_business_id_from_elsewhere(desk):
    call = {"request_id": "r", "idempotency_key": "k"}
    first = refund(desk, "A", **call)
    desk.site.apply(POLICY.replace("business_id: args.order, r", "business_id: args.amount, r"))

    assert refund(desk, "A", **call) == first


def test_every_id_of_a_call_is_kept_or_the_call_is_refused(desk):
    kept = refund(desk, [f"W{n}" for n in range(100)])

    assert {each["action_id"] for each in desk.events(business_id="W99")} == {kept["id"]}
    too_many = {"order": [f"X{n}" for n in range(1001)], "amount": 1}
    assert desk.propose("refund", too_many) == {"refused": "too_many_ids"}


@pytest.mark.parametrize("other", [{"on_behalf_of": "bob"}, {"by": "agent:other"}])
def test_a_shared_request_id_carries_no_guard_to_another_user_or_agent(desk, other):
    ann = {"request_id": "nightly", "on_behalf_of": "ann"}
    for number in range(3):
        desk.call("look", {"order": number}, "failed", **ann)
    desk.vote(desk.propose("unlock", {}, **ann), decision="reject")
    for number in range(20):
        desk.propose("unlock", {"n": number}, **ann)

    assert "breaker" in codes(desk.call("look", {"order": 9}, **ann))
    assert {"rejected_before", "flood"} < set(codes(desk.propose("unlock", {}, **ann)))
    assert codes(desk.call("look", {"order": 9}, **ann | other)) == ["succeeded"]
    assert codes(desk.propose("unlock", {}, **ann | other)) == ["pending", "tier"]


def test_a_limit_on_a_request_is_apart_for_each_of_its_end_users(desk):
    desk.site.apply(POLICY.replace("per: user, max: 30", "per: request, max: 1"))
    users = ["ann", "bob", "Ann"]

    calls = [
        desk.call("tag", {"n": n}, request_id="r", on_behalf_of=u) for n, u in enumerate(users)
    ]

    assert [action["status"] for action in calls] == ["succeeded", "succeeded", "denied"]


def test_a_trace_holds_no_intent_of_another_end_user(desk):
    for user in ("ann", "bob"):
        desk.note("intent", user, request_id="nightly", on_behalf_of=user)
    refund(desk, "A", request_id="nightly", on_behalf_of="ann")
    desk.note("intent", "later", request_id="nightly", on_behalf_of="bob")

    intents = desk.events(business_id="A", type="intent")

    assert [each["payload"]["body"] for each in intents] == ["ann"]


@pytest.mark.parametrize("fewer", [["A"], None])
def test_a_repeat_with_fewer_related_ids_is_another_call(desk, fewer):
    call = {"request_id": "r", "idempotency_key": "k"}
    first = desk.call("tag", {}, related_ids=["A", "B"], **call)

    assert desk.propose("tag", {}, related_ids=fewer, **call).get("differing") == ["related_ids"]
    assert desk.propose("tag", {}, related_ids=["B", "A"], **call)["id"] == first["id"]
