"""One decision takes a bounded number of steps. Past that, a person decides."""

import pytest

from authz.cel_runtime import Program
from tests.support.site import POLICY

LONG = list(range(2000))


def policy_with(*rules, more="", limits=""):
    listed = "".join(f"      - {{name: r{n}, {rule}}}\n" for n, rule in enumerate(rules))
    tool = f"add_tag:\n    risk: low\n    {more}\n    rules:\n{listed}"
    return POLICY.replace("add_tag: {risk: low}\n", tool) + limits


def codes(action):
    return [reason["code"] for reason in action["reasons"]]


def test_a_thousand_rules_over_a_long_list_go_to_a_person(sqlite_tenant):
    rules = (f'when: "args.items.exists(i, i == -{n + 1})", then: deny' for n in range(1000))
    sqlite_tenant.apply(policy_with(*rules))
    bot, sam = map(sqlite_tenant.client, ("agent:bot", "user:sam"))

    short, long = (bot.propose("add_tag", {"items": items}) for items in ([1, 2, 3], LONG[:1000]))

    assert (short["status"], long["status"], codes(long)) == ("approved", "pending", ["budget"])
    assert "Not checked: r" in long["message"]
    assert bot.claim(sam.vote(long))["status"] == "running"


@pytest.mark.parametrize(
    ("when", "arguments"),
    [
        ("args.x.exists(i, !(i in args.y))", {"x": LONG, "y": LONG}),
        ("args.x.exists(i, args.x.exists(j, i + j < 0))", {"x": LONG}),
        ("args.x.exists(i, args.y.contains(string(i)))", {"x": LONG, "y": "a" * 500_000}),
        ("args.y.split('').exists(i, i.matches('b+'))", {"y": "a" * 9000}),
        ("size(args.x.map(i, i)) < 0", {"x": LONG * 4}),
    ],
)
def test_slow_work_is_not_started(shop, monkeypatch, when, arguments):
    shop.apply(policy_with(f'when: "{when}", then: deny'))
    monkeypatch.setattr(Program, "run", lambda *_: pytest.fail("the rule was evaluated"))

    assert codes(shop.propose("add_tag", arguments)) == ["budget"]


def test_one_rule_over_a_long_list_is_checked(shop):
    shop.apply(policy_with('when: "args.x.exists(i, i.price > 998)", then: deny'))

    action = shop.propose("add_tag", {"x": [{"sku": "A", "price": n} for n in LONG]})

    assert codes(action) == ["rule"]


def test_padding_escapes_neither_a_simple_rule_nor_the_votes_of_a_skipped_one(shop):
    slow = 'when: "args.x.exists(i, !(i in args.x))", then: review, approvers: finance, quorum: 2'
    shop.apply(policy_with(slow, "when: args.amount > 5, then: deny"))

    denied, skipped = (shop.propose("add_tag", {"x": LONG, "amount": n}) for n in (6, 5))

    assert denied["status"] == "denied"
    assert shop.vote(shop.vote(skipped, by="user:sam"))["status"] == "pending"
    assert shop.vote(skipped, by="user:omar")["status"] == "approved"


@pytest.mark.parametrize(
    "policy",
    [
        policy_with(more="related_ids: ['args.x.filter(i, -i in args.x)']"),
        policy_with(more="schema: {properties: {x: {items: {anyOf: [%s]}}}}" % ("true," * 2000)),
        policy_with(
            limits="limits: [{name: l, tools: [add_tag], per: user, max: 9, then: deny,"
            " sum: 'size(args.x.filter(i, -i in args.x))'}]"
        ),
    ],
    ids=["ids", "schema", "limit"],
)
def test_every_part_of_a_tool_is_within_the_budget(shop, policy):
    shop.apply(policy)

    short, long = (shop.propose("add_tag", {"x": items}) for items in ([1], LONG))

    assert (codes(short), codes(long)[:1]) == ([], ["budget"])


@pytest.mark.parametrize(("then", "status"), [("deny", "denied"), ("review", "pending")])
def test_a_limit_whose_sum_is_skipped_counts_as_passed(shop, then, status):
    limit = f"name: l, tools: [add_tag], per: user, max: 9, then: {then}"
    shop.apply(policy_with(limits=f"limits: [{{{limit}, sum: 'size(args.x.filter(i, i > 0))'}}]"))

    action = shop.propose("add_tag", {"x": LONG * 4})

    assert (action["status"], codes(action)) == (status, ["budget", "limit"])
