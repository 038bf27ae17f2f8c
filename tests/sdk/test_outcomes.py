"""`failed` and `succeeded` need proof, and a stored result is whole or is not given."""

import asyncio
import functools
import multiprocessing
import sqlite3
import subprocess
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import foureyes_sdk as sdk
from tests.sdk.desk import eventually


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize("in_a_thread", [False, True])
@pytest.mark.parametrize("error", [sdk.NoEffect, KeyError])
def test_an_inner_calls_harmless_error_says_nothing_of_the_outer(
    gate, desk, rid, error, in_a_thread
):
    @gate.tool(name="echo", no_effect=KeyError)
    def notify(text):
        raise error

    @gate.tool(name="echo", no_effect=KeyError)
    def refund():
        with ThreadPoolExecutor() as pool:
            pool.submit(request.run, notify, "paid").result() if in_a_thread else notify("paid")

    with gate.request(rid) as request, pytest.raises(error):
        refund()

    assert desk.statuses(rid) == ["unknown", "failed"]


@pytest.mark.parametrize(("inner", "status"), [("echo", "unknown"), ("get_order", "failed")])
def test_a_tool_whose_inner_write_succeeded_did_have_an_effect(gate, desk, rid, inner, status):
    @gate.tool(name="echo")
    def refund():
        gate.tool(lambda amount: None, name=inner)(80)
        raise sdk.NoEffect

    with gate.request(rid), pytest.raises(sdk.NoEffect):
        refund()

    assert desk.statuses(rid) == [status, "succeeded"]


@pytest.mark.parametrize("handed", ["by the tool", "beforehand", "in a function", "to a sibling"])
def test_a_write_in_a_thread_counts_for_the_tool_that_may_have_started_it(gate, desk, rid, handed):
    pay, started = gate.tool(lambda amount: None, name="echo"), threading.Event()

    @gate.tool(name="echo")
    def refund():
        started.set()
        if handed == "to a sibling":
            eventually(lambda: "succeeded" in desk.statuses(rid))
        else:
            late = {"beforehand": run, "in a function": lambda *call: request.run(*call)}
            pool.submit(late.get(handed) or request.run, pay, 80).result()
        raise sdk.NoEffect

    with gate.request(rid) as request, ThreadPoolExecutor() as pool, pytest.raises(sdk.NoEffect):
        run = request.run
        if handed == "to a sibling":
            refunding = pool.submit(request.run, refund)
            started.wait(20)
            pool.submit(request.run, pay, 80)
            refunding.result()
        refund()

    assert desk.statuses(rid) == ["failed" if handed == "to a sibling" else "unknown", "succeeded"]


def generator():
    yield pytest.fail("ran")


async def async_generator():
    yield pytest.fail("ran")


async def coroutine():
    pytest.fail("ran")


@pytest.mark.parametrize("function", [generator, async_generator, coroutine])
@pytest.mark.parametrize(
    ("hide", "status"),
    [
        (decorated, "failed"),
        (lambda f: lambda: f(), "unknown"),
        (lambda f: lambda: [f()], "unknown"),
    ],
    ids=["decorated", "called by the tool", "inside the result"],
)
def test_work_that_has_not_begun_is_refused(gate, desk, rid, function, hide, status):
    with gate.request(rid), pytest.raises(sdk.UsageError, match="Return a list"):
        gate.tool(hide(function), name="echo")()

    assert desk.statuses(rid) == [status]


def test_an_async_tool_that_forgets_to_await_is_refused(gate, desk, rid):
    @gate.tool
    async def echo():
        return coroutine()

    with gate.request(rid), pytest.raises(sdk.UsageError):
        asyncio.run(echo())

    assert desk.statuses(rid) == ["unknown"]


def done():
    future = Future()
    future.set_result(1)
    return future


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (Future, "unknown"),
        (multiprocessing.Process, "unknown"),
        (lambda: map(print, "ab"), "unknown"),
        (contextmanager(generator), "unknown"),
        (done, "succeeded"),
        (lambda: iter([1]), "succeeded"),
        (lambda: sqlite3.connect(":memory:").execute("CREATE TABLE t (a)"), "succeeded"),
    ],
)
def test_a_lazy_result_reaches_the_caller_but_is_no_success(gate, desk, rid, make, status):
    value = make()

    assert gate.request(rid).run(gate.tool(lambda: value, name="echo")) is value
    assert desk.statuses(rid) == [status]


def test_a_process_is_a_success_only_once_it_has_ended_well(gate, desk, rid):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process, gate.request(rid):
        start = gate.tool(lambda number: process, name="echo")
        start(1)
        process.communicate()
        start(2)

    assert sorted(desk.statuses(rid)) == ["succeeded", "unknown"]


def test_a_decorator_may_finish_a_generators_work(gate, rid):
    def numbers():
        yield 1

    listed = functools.wraps(numbers)(lambda: list(numbers()))

    assert gate.request(rid).run(gate.tool(listed, name="echo")) == [1]


@pytest.mark.parametrize("value", [{"id": 1, "lines": [object()]}, {object(): 1}])
def test_a_result_with_one_value_missing_is_lost(gate, rid, value):
    echo = gate.tool(lambda: value, name="echo")

    assert gate.request(rid).run(echo) is value
    with pytest.raises(sdk.ResultLost):
        gate.request(rid).run(echo)


def test_an_error_is_not_the_result_of_a_call_that_a_person_settled(gate, desk, rid):
    echo = gate.tool(lambda: 1 / 0, name="echo")
    with pytest.raises(ZeroDivisionError):
        gate.request(rid).run(echo)
    [action] = desk.actions(rid)
    settled = {"outcome": "succeeded", "comment": "Paid"}
    desk.send("POST", f"/actions/{action['id']}/resolve", settled)

    with pytest.raises(sdk.ResultLost, match="a person found"):
        gate.request(rid).run(echo)
