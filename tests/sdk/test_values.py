"""Awkward arguments and results."""

import enum
import math
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

import foureyes_sdk as sdk
from foureyes_sdk import values, wire


class Payee(BaseModel):
    name: str


@dataclass
class Receipt:
    total: Decimal
    at: datetime


class Colour(enum.Enum):
    RED = "red"


class Unprintable:
    def __repr__(self):
        raise RuntimeError


NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)
LONG = Decimal("1.123456789012345678")
CYCLE = []
CYCLE += [CYCLE, CYCLE]


def pending(tool, *args, **kwargs):
    with pytest.raises(sdk.Pending) as raised:
        tool(*args, **kwargs)
    return raised.value


def test_what_runs_is_the_snapshot_that_was_approved(gate, desk, rid):
    @gate.tool
    def transfer(order, lines, payee, memo="none"):
        return order, lines, payee, memo

    lines, payee = {"items": [1]}, Payee(name="raj")
    waiting = pending(transfer, rid, lines, payee)
    lines["items"].append(1_000_000)
    payee.name = "mallory"
    desk.approve(waiting.action.id)

    assert waiting.action.arguments["memo"] == "none"
    assert waiting.resume() == (rid, {"items": [1]}, Payee(name="raj"), "none")


def test_edited_arguments_arrive_in_their_own_types(gate, desk, rid):
    @gate.tool
    def transfer(order: str, amount: Decimal, payee, due: date | None = None):
        return amount, payee, due

    waiting = pending(transfer, rid, Decimal("10.50"), Payee(name="raj"))
    desk.approve(waiting.action.id, amount=LONG, payee={"name": "ana"}, due="2026-03-01")

    assert waiting.resume() == (LONG, Payee(name="ana"), date(2026, 3, 1))


@pytest.mark.parametrize("edit", [{"amount": "lots"}, {"memo": "not a parameter"}])
def test_an_edit_that_does_not_fit_fails_without_running(gate, desk, rid, edit):
    @gate.tool
    def transfer(order: str, amount: int):
        pytest.fail("ran")

    waiting = pending(transfer, rid, 5)
    desk.approve(waiting.action.id, **edit)

    with pytest.raises(sdk.NoEffect, match="Nothing ran"):
        waiting.resume()
    assert desk.action(waiting.action.id)["status"] == "failed"


def test_every_kind_of_parameter_is_proposed_and_passed(gate, desk, rid):
    class Shop:
        @gate.tool(ignore=["lock"])
        def echo(self, first, /, lock, *rest, colour=Colour.RED, **more):
            return self, first, lock, rest, colour, more

    shop, lock = Shop(), threading.Lock()
    with gate.request(rid):
        assert shop.echo(1, lock, 2, 3, n=b"x") == (shop, 1, lock, (2, 3), Colour.RED, {"n": b"x"})

    assert desk.actions(rid)[0]["arguments"] == {
        "first": 1,
        "rest": [2, 3],
        "colour": "red",
        "n": "eA==",
    }


@pytest.mark.parametrize(
    ("function", "args", "kwargs"),
    [
        (lambda a: a, [1], {"b": 2}),
        (lambda a, **more: a, [1, 2], {}),
        (lambda a, **more: a, [1], {"a": 2}),
        (lambda a, **more: a, [], {"b": 2}),
    ],
)
def test_a_call_that_python_would_refuse_is_not_proposed(gate, desk, rid, function, args, kwargs):
    with gate.request(rid), pytest.raises(TypeError):
        gate.tool(function, name="echo")(*args, **kwargs)

    assert desk.actions(rid) == []


@pytest.mark.parametrize(
    "value",
    [
        math.nan,
        Decimal("Inf"),
        object(),
        iter([1]),
        CYCLE,
        {1: 1, "1": 2},
        SecretStr("a"),
        "x" * 2**21,
    ],
    ids=["nan", "infinity", "object", "iterator", "cycle", "keys", "secret", "2 MiB"],
)
def test_an_argument_that_cannot_be_reviewed_runs_nothing(gate, value):
    with pytest.raises(sdk.InvalidCall):
        gate.tool(lambda value: pytest.fail("ran"), name="echo")(value)


@pytest.mark.parametrize(
    "value",
    ["", None, "a\0b", {"\ud83d": "half \ud83d"}, "退款", 1847203958172634113**2, LONG],
    ids=ascii,
)
def test_json_values_are_recorded_and_replayed_as_they_are(gate, desk, rid, value):
    echo = gate.tool(lambda value: value, name="echo")

    assert [gate.request(rid).run(echo, value) for _ in range(2)] == [value, value]
    [action] = desk.actions(rid)
    assert action["arguments"]["value"] == action["result"] == value


@pytest.mark.parametrize(
    ("value", "record"),
    [
        (math.nan, {"$foureyes": "number", "text": "nan"}),
        (b"\xff", {"$foureyes": "bytes", "base64": "/w=="}),
        (NOON, "2026-01-02T12:00:00Z"),
        (Payee(name="raj"), {"name": "raj"}),
        (CYCLE, [{"$foureyes": "object", "type": "list", "repr": "[[...], [...]]"}] * 2),
        (Unprintable(), {"$foureyes": "object", "type": "Unprintable", "repr": "a Unprintable"}),
    ],
    ids=["nan", "bytes", "datetime", "model", "cycle", "unprintable"],
)
def test_the_caller_gets_the_real_result_and_the_ledger_a_faithful_one(
    gate, desk, rid, value, record
):
    assert gate.request(rid).run(gate.tool(lambda: value, name="echo")) is value
    assert desk.actions(rid)[0]["result"] == record


def test_a_stored_result_comes_back_as_the_return_type(gate, rid):
    @gate.tool
    def echo() -> tuple[Receipt, Payee, bytes]:
        return Receipt(LONG, NOON), Payee(name="raj"), b"\xff"

    assert gate.request(rid).run(echo) == gate.request(rid).run(echo)


def test_a_huge_result_is_marked_and_never_passed_off_as_whole(gate, desk, rid):
    huge = "x" * 50_000_000
    echo = gate.tool(lambda: huge, name="echo")

    assert gate.request(rid).run(echo) is huge
    record = desk.actions(rid)[0]["result"]
    assert (record["$foureyes"], record["bytes"]) == ("truncated", 50_000_002)
    with pytest.raises(sdk.ResultLost):
        gate.request(rid).run(echo)


def test_a_deep_result_is_cut_where_the_server_would_refuse_it(gate, desk, rid):
    deep = []
    for _ in range(200):
        deep = [deep]

    gate.request(rid).run(gate.tool(lambda: deep, name="echo"))

    assert desk.actions(rid)[0]["result"] == values.recorded(deep)


def test_ids_in_any_script_are_traceable(gate, desk, rid):
    with gate.request(f"{rid} #/订单", intent="退款"):
        gate.tool(lambda: None, name="echo")()

    assert desk.statuses(f"{rid} #/订单") == ["succeeded"]


texts = st.text(st.characters(exclude_categories=["Cs"]) | st.just("\ud83d"))
scalars = st.none() | st.booleans() | st.integers() | texts
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.just(LONG)


@given(
    st.recursive(
        scalars | numbers, lambda of: st.lists(of) | st.dictionaries(texts, of), max_leaves=8
    )
)
def test_json_survives_the_wire_with_the_same_digest(value):
    back = wire.decode(wire.encode(values.exact(value, "value")))

    assert (back, wire.digest(back)) == (value, wire.digest(value))
