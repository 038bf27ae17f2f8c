from datetime import UTC, datetime
from decimal import Decimal

import pytest

from authz.expressions import Unevaluable, Variables, expression
from authz.ids import folded
from authz.values import same


def variables(**arguments):
    now = datetime(2030, 1, 1, 12, tzinfo=UTC)
    return Variables(args=arguments, facts={}, user="raj", agent="bot", now=now)


@pytest.mark.parametrize(
    ("source", "value", "expected"),
    [
        ("args.x > 100", Decimal("100.01"), True),
        ("args.x > 100", Decimal("100.00"), False),
        ("args.x == 50", Decimal("50.0"), True),
        ("args.x / 100 > 0.5", 80, True),
        ("args.x * 1.1 == 55", 50, True),
        ("args.x + 0.5 > 50", 50, True),
        ("args.x == null", 5, False),
        ("args.x != user", "raj", False),
        ("args.x in ['a', 'b']", "c", False),
        ("args.x.exists(item, item.price > 1)", [{"price": Decimal("1.5")}], True),
        ("has(args.y) && args.y > 1", 0, False),
        ("now.getHours('Asia/Shanghai') == 20", None, True),
        ("args.x == '_==_'", "_==_", True),
        ("args.x.lowerAscii() == 'vip'", "VIP", True),
    ],
)
def test_a_condition_is_judged_by_value(source, value, expected):
    assert expression(source).is_true(variables(x=value, elsewhere="\x00")) is expected


@pytest.mark.parametrize("source", ["args.x > 100", "args.x == 600", "args.x in [600]", "args.x"])
@pytest.mark.parametrize(
    "value",
    [None, "600", [], {}, 2**64, Decimal("100.000000000000000001"), Decimal("1e-999999999")],
)
def test_a_wrong_type_or_a_number_that_would_round_cannot_be_evaluated(source, value):
    with pytest.raises(Unevaluable):
        expression(source).is_true(variables(x=value))


@pytest.mark.parametrize("arguments", [{}, {"x": "raj\x00 and more"}, {"x": "\ud83d"}, {"x": True}])
def test_text_that_is_missing_or_would_be_cut_cannot_be_evaluated(arguments):
    with pytest.raises(Unevaluable):
        expression("args.x != user").is_true(variables(**arguments))


@pytest.mark.parametrize(
    ("value", "ids"),
    [
        (1847203958172634113000, ["1847203958172634113000"]),
        (Decimal("7.0"), ["7"]),
        (["#W 1/订单", 2], ["#W 1/订单", "2"]),
        (True, []),
        ("W1\n", ["W1"]),
        ("x" * 257, [folded("x" * 257)]),
    ],
)
def test_ids_are_text(value, ids):
    assert expression("args.x").ids(variables(x=value)) == ids


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ({"a": 1, "b": 50}, {"b": Decimal("50.0"), "a": 1}, True),
        (500, Decimal("5e2"), True),
        (0, Decimal("-0.0"), True),
        (10**40, 10**40 + 1, False),
        (5, 50, False),
        (True, 1, False),
        ("50", 50, False),
        (["a", "b"], ['a1"b'], False),
        ({}, {"all": None}, False),
    ],
)
def test_sameness(left, right, expected):
    assert same(left, right) is expected


@pytest.mark.parametrize("text", ["NaN", " -nan ", "nan(1)"])
def test_text_that_would_become_nan_cannot_be_evaluated(text):
    over = expression("double(args.x.amount) > 100")

    assert over.is_true(variables(x={"amount": "500.5", "name": "Nancy"}))
    with pytest.raises(Unevaluable):
        over.is_true(variables(x={"amount": text}))
