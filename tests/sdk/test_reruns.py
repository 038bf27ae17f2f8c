"""Running a request again repeats no write."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import foureyes_sdk as sdk
from tests.sdk.desk import eventually


@pytest.fixture
def counting(gate):
    """Tools that answer with the number of runs so far."""
    runs = itertools.count(1)
    return lambda name, **options: gate.tool(lambda value: next(runs), name=name, **options)


def test_identical_calls_are_two_actions_and_a_rerun_gets_each_result(gate, desk, rid, counting):
    write = counting("echo")

    with gate.request(rid, intent="Twice, please"):
        assert [write("a"), write("a"), write("b")] == [1, 2, 3]
    with gate.request(rid, intent="Twice, please"):
        assert [write("b"), write("a"), write("a"), write("a")] == [3, 1, 2, 4]

    assert len(desk.notes(rid, "intent")) == 1


def test_key_order_and_number_form_make_no_new_call(gate, rid, counting):
    write = counting("echo")

    with gate.request(rid):
        assert write({"a": 50, "b": 1}) == 1
    with gate.request(rid):
        assert [write({"b": True, "a": 50}), write({"b": 1, "a": 50.0})] == [2, 1]


def test_reads_always_run_afresh(gate, rid, counting):
    read = counting("get_order")

    assert [gate.request(rid).run(read, "a") for _ in range(3)] == [1, 2, 3]


def test_a_reviewed_read_is_reviewed_for_each_run(gate, desk, rid, counting):
    read = counting("get_secret")

    for run in (1, 2, 3):
        with pytest.raises(sdk.Pending) as raised:
            gate.request(rid).run(read, rid)
        desk.approve(raised.value.action.id)
        assert gate.request(rid).run(read, rid) == run


def test_calls_inside_a_replayed_tool_do_not_shift_later_ones(gate, rid, counting):
    inner = counting("echo")
    outer = gate.tool(lambda: inner("a"), name="echo")

    for _ in range(2):
        with gate.request(rid):
            assert [outer(), inner("a")] == [1, 2]


def test_a_key_of_your_own_joins_and_refuses_like_the_api(gate, rid, counting):
    write = counting("echo", idempotency_key=lambda: rid)

    with gate.request(rid):
        assert [write("a"), write("a")] == [1, 1]
        with pytest.raises(sdk.ApiError) as raised:
            write("b")

    assert raised.value.code == "idempotency_key_reused"


def test_keys_follow_from_a_secret_that_all_of_an_agents_tokens_share(sqlite_tenant):
    tokens = [*map(sqlite_tenant.token, ["agent:bot", "agent:bot", "agent:other"]), "no-secret"]

    first, second, other, guess = (
        sdk.Client("http://127.0.0.1", token).key("req-1", {"phone": "555"}) for token in tokens
    )

    assert first == second and len({first, other, guess}) == 3


def test_twenty_workers_on_one_request_share_one_run(gate, rid, counting):
    write = counting("echo", wait=20)

    with ThreadPoolExecutor(20) as pool:
        results = list(pool.map(lambda _: gate.request(rid).run(write, "a"), range(20)))

    assert results == [1] * 20


def test_an_erased_write_is_not_repeated(shop, gate, rid, counting):
    write = counting("echo")
    assert gate.request(rid).run(write, "a") == 1
    shop.cli("erase", "--request-id", rid, "--reason", "Asked to be forgotten")

    with pytest.raises(sdk.ResultLost, match="erased"):
        gate.request(rid).run(write, "a")


DIES_AFTER_PAYING = """
import os, sys
from foureyes_sdk import Client

gate = Client()

@gate.tool
def slow(tags):
    print("paid", flush=True)
    os.kill(os.getpid(), 9)

with gate.request(sys.argv[1]):
    slow({sys.argv[1], "b", "c", "d"})
"""


def test_a_process_that_dies_after_paying_leaves_a_question_for_a_person(
    gate, desk, rid, agent_env
):
    command = [sys.executable, "-c", DIES_AFTER_PAYING, rid]
    assert subprocess.run(command, env=agent_env, capture_output=True).stdout == b"paid\n"
    again = gate.tool(lambda tags: pytest.fail("paid twice"), name="slow")

    with gate.request(rid), pytest.raises(sdk.Unknown):
        again({rid, "b", "c", "d"})
    eventually(lambda: desk.statuses(rid) == ["unknown"])
    [action] = desk.actions(rid)
    desk.send(
        "POST", f"/actions/{action['id']}/resolve", {"outcome": "succeeded", "comment": "Paid"}
    )

    with gate.request(rid), pytest.raises(sdk.ResultLost):
        again({rid, "b", "c", "d"})
