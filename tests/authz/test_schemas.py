from decimal import Decimal

import pytest

from authz.schemas import Schema


def errors(schema, value):
    return Schema({"properties": {"x": schema}}).errors({"x": value})


@pytest.mark.parametrize(
    ("items", "unique"),
    [
        ([{"a": 1, "b": 2}, {"b": 2, "a": Decimal("1.0")}], False),
        ([1, True, "1"], True),
        ([Decimal("1.00000000000000000001"), Decimal("1.00000000000000000002")], True),
        (list(range(10**20, 10**20 + 20_000)), True),
    ],
)
def test_items_are_unique_by_value(items, unique):
    assert errors({"uniqueItems": True}, items) == ([] if unique else ["x: an item is there twice"])
    assert errors({"uniqueItems": False}, items) == []


def test_a_very_long_list_is_judged_but_its_faults_are_not_listed():
    optional_texts = {"anyOf": [{"items": {"type": "string"}}, {"type": "null"}]}

    assert errors(optional_texts, ["a"] * 100_000) == []
    assert errors(optional_texts, [1])[0].startswith("x: [1] is not valid")
    assert "too many to say which" in errors(optional_texts, [1] * 100_000)[0]
