"""The policy's keys for history, its named expressions, and what `policy check` says of them."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from approvals.history.grounding import Places
from approvals.history.past import Content, Past, TooLong
from authz.assess import Call, assess
from authz.policy_reader import policy_warnings, read_policy
from authz.yaml_document import BadDocument
from ledger import codec


def policy(keys="", top=""):
    return f"""
tools:
  get: {{risk: read}}
  pay:
    risk: low
    business_id: args.id
    schema:
      properties:
        id: {{type: string}}
        fast: {{type: boolean}}
        items: {{type: array, items: {{properties: {{sku: {{type: string}}}}}}}}
        x: {{}}
    {keys}
roles: {{r: {{call: ["*"]}}}}
members: {{"agent:bot": [r]}}
rollout: {{bot: {{tier: low_risk}}}}
{top}
"""


def rule(when):
    return f"rules: [{{name: r, then: deny, when: {codec.dumps(when).decode()}}}]"


def fact(keys, when="true"):
    return f"facts: {{order: {{{keys}}}}}\n    {rule(when)}"


@pytest.mark.parametrize(
    ("keys", "top", "line", "words"),
    [
        (fact("from: [gte]"), "", 13, "no tool matches 'gte'. Did you mean 'get'?"),
        (fact("from: pay"), "", 13, "no first call can run"),
        (fact("from: get, where: args.id == 'A'"), "", 13, "chooses no call"),
        (fact("from: get, where: result.id == args.idd"), "", 13, "has no args.idd"),
        (fact("from: get, where: result == facts.order"), "", 13, "not found yet"),
        (fact("from: get", "facts.ordr.frozen"), "", 14, "Did you mean 'order'?"),
        (fact("from: get, all: true", "facts.order.frozen"), "", 14, "so it is a list"),
        ("grounded: [items.skus]", "", 13, "nothing is grounded. Did you mean 'sku'?"),
        ("grounded: [fast]", "", 13, "true or false"),
        ("grounded: [{path: id, from: [users]}]", "", 13, "Did you mean 'user'?"),
        ("grounded: [{path: id, approvers: r}]", "", 13, "nobody votes"),
        (rule("result.x"), "", 13, "undeclared reference to 'result"),
        (rule("args.x > limt"), "constants: {limit: 5}", 13, "Did you mean 'limit'?"),
        (rule("args.x.all(n, n > 1)"), "constants: {n: 5}", 13, "another name"),
        (rule("big"), "expressions: {big: args.id > 5}", 13, "can never be evaluated"),
        (rule("now > timestamp('2024-05-15T15:00:00')"), "", 13, "state a `timezone`"),
        (rule("now > timestamp('May 15')"), "timezone: UTC", 13, "is no time"),
        ("", "expressions: {a: b, b: a + 1}", 17, "a circle: b -> a -> b"),
        ("", "constants: {args: 1}", 17, "already means something"),
        ("", "timezone: Asia/Beijing", 17, "is no time zone"),
    ],
)
def test_a_mistake_is_refused_with_its_line(keys, top, line, words):
    with pytest.raises(BadDocument) as refused:
        read_policy(policy(keys, top))

    assert [each.line for each in refused.value.findings if words in each.message] == [line]


def test_what_may_be_meant_is_warned_of():
    keys = fact("from: get, optional: true, where: result.id == args.id", "facts.order.frozen")
    warned = str(policy_warnings(read_policy(policy(keys))))

    assert "no later write outdates" in warned
    assert "Guard it with has(facts.order)" in warned


def test_names_that_multiply_are_refused_before_they_are_written_out():
    doubling = ", ".join(f"e{n + 1}: e{n} + e{n} + e{n} + e{n}" for n in range(15))
    with pytest.raises(BadDocument, match="too long"):
        read_policy(policy(top=f"expressions: {{e0: args.x, {doubling}}}"))


NAMES = """
timezone: Asia/Shanghai
constants: {limit: 0.3, vip: [张三, "a'b"], bags: {gold: 2}}
expressions:
  over: sum(args.x) > limit  // The limit.
  noon: timestamp("2024-05-15T12:00:00")
"""


@pytest.mark.parametrize(
    ("when", "x", "matches"),
    [
        ("over", [Decimal("0.1"), Decimal("0.2")], False),
        ("!over", [1], False),
        ("args.x in vip && bags.gold == 2", "张三", True),
        (
            "args.x.limit == 'limit' && args.x['vip'] == \"noon\"",
            {"limit": "limit", "vip": "noon"},
            True,
        ),
        ("timestamp(args.x) > noon", "2024-05-15T04:00:01Z", True),
        ("timestamp(args.x) > noon", "2024-05-15 11:59:59", False),
        ("noon - timestamp(args.x) > duration('11h')", "2024-05-15", True),
        ("timestamp(args.x) > noon", "soon", None),
        ("over", ["1"], None),
    ],
)
def test_constants_named_expressions_and_the_time_zone(when, x, matches):
    call = Call("agent:bot", "pay", {"x": x}, "r")
    found = assess(read_policy(policy(rule(when), NAMES)), call, (), datetime.now(UTC))

    assert [each.unevaluable for each in found.reasons] == {True: [False], False: [], None: [True]}[
        matches
    ]


def is_found(value, text):
    class Records:
        def content(self, seq):
            return Content(text, len(codec.dumps(text)), codec.dumps)

    return Places(Past([], [1], Records()), [1]).origin(value) is not None


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *(("W123", text) for text in ("w123.", "(#W123)", "**W123**", "W122,W123", "id:\nW123")),
        *(("W123", text) for text in ("订单W123退款", "Ｗ１２３。", "\u200eW123", "W123입니다")),
        *((1200, text) for text in ("$1,200.00", "1200元", "共１２００，谢谢", {"a": [1200]})),
        (200, "100，200"),
        *((500, text) for text in ("退五百元", "伍佰圆整", "5百", "五百，谢谢")),
        *((15000, text) for text in ("一万五", "1.5万", "1万5千", "壹萬伍仟", "一点五万", "1万5")),
        *(
            (250, "两百五"),
            (205, "两百零五"),
            (12, "十二"),
            (2, "两件"),
            (10, "十元"),
            (5, "5千克"),
        ),
        *((120_003_040, "一亿二千万三千零四十"), (12_000_000, "1,200万"), (100_000, "十万")),
        *((Decimal("12.5"), "十二点五"), (Decimal("0.5"), "零点五"), (-30, "负三十"), (-3, "负3")),
        ("1200", {"id": 1200}),
        ("card_7", {"methods": {"card_7": {}}}),
        (Decimal("12.5"), "pay 12.50."),
        (Decimal("-0.5"), "by -0.50"),
        ("张三", "请转给张三吧"),
        ("12 Main St", "at 12  main\nst, please"),
        ('say "hi"', 'Say "Hi"'),
        ("O'Brien", "for Mr O\u2019Brien"),
        ("2024-05-17", "2024-05-17T10:00:00"),
    ],
)
def test_a_value_is_found_whole(value, text):
    assert is_found(value, text)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *(("W123", text) for text in ("W1234", "AW123", "W123-4", "W123_b", "订单W1234退款")),
        *(("bob@a.com", text) for text in ("jim.bob@a.com", "bob@a.com.evil.org")),
        *((200, text) for text in ("1,200", "200.5", "1200", "0.200", "W200", "-200", "0200")),
        *(("200", text) for text in ("1,200", "200,000", "2024-200")),
        *((5, text) for text in ("5万", "1万5", "五百", "五块五", "王五", "负5")),
        *((500, text) for text in ("五百万", "一千五百", "五百二", "四五百", "负五百")),
        *((1, text) for text in ("等一下", "万一", "1.5万", "1,200万")),
        *((10, "十分感谢"), (10_000_000, "千万别"), (10_001, "万一"), (5000, "5千克")),
        ("a b", ["a", "b"]),
        (1, True),
    ],
)
def test_a_part_of_a_word_or_number_is_not(value, text):
    assert not is_found(value, text)


def test_a_search_that_would_take_long_is_given_up():
    with pytest.raises(TooLong):
        is_found("aa", "a" * 1_000_000)
