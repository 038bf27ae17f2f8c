"""Many async calls at once."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import foureyes_sdk as sdk
from tests.sdk.desk import eventually


async def same(value):
    return value


def together(gate, rid, tool, arguments):
    async def run():
        async with gate.request(rid):
            return await asyncio.gather(*map(tool, arguments), return_exceptions=True)

    return asyncio.run(run())


def test_concurrent_calls_share_requests_and_threads(far_gate, network, desk, rid):
    results = together(far_gate, rid, far_gate.tool(same, name="echo"), range(250))

    assert results == list(range(250))
    assert desk.statuses(rid) == ["succeeded"] * 250
    assert len(network.paths) <= 25


def test_plain_calls_from_many_threads_share_requests_too(far_gate, network, rid):
    echo, everyone = far_gate.tool(lambda value: value, name="echo"), threading.Barrier(32)

    def call(number):
        everyone.wait()
        return far_gate.request(rid).run(echo, number)

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(call, range(32))) == list(range(32))
    assert "/v1/batch" in network.paths


def test_running_tools_share_one_thread_and_need_no_task(gate, rid):
    everyone = asyncio.Barrier(50)

    @gate.tool
    async def echo(number):
        await everyone.wait()
        return threading.active_count(), len(asyncio.all_tasks())

    before = threading.active_count()
    threads, tasks = map(max, zip(*together(gate, rid, echo, range(50)), strict=True))

    assert threads <= before + 1
    assert tasks <= 55


@pytest.mark.parametrize("max_body_bytes", [float("inf"), 2000])
def test_a_bad_call_fails_alone(far_gate, network, rid, max_body_bytes):
    network.max_body_bytes = max_body_bytes

    results = together(far_gate, rid, far_gate.tool(same, name="echo"), [1, "x" * 2**21, 2, 3])

    assert isinstance(results.pop(1), sdk.InvalidCall)
    assert results == [1, 2, 3]


def test_a_batch_whose_answer_is_lost_runs_each_call_once(far_gate, network, desk, rid):
    network.lose_next_answer_to = "/batch"

    assert together(far_gate, rid, far_gate.tool(same, name="echo"), range(8)) == list(range(8))
    assert (desk.statuses(rid), network.lose_next_answer_to) == (["succeeded"] * 8, None)


def test_parallel_calls_are_decided_out_of_order(gate, desk, rid):
    @gate.tool(wait=20)
    async def refund_order(order_id, amount):
        return amount

    def review():
        ids = {a["business_id"][-1]: a["id"] for a in desk.pending(rid, 3)}
        desk.approve(ids["c"], amount=300)
        desk.reject(ids["b"])
        desk.approve(ids["a"])

    threading.Thread(target=review).start()
    a, b, c = together(gate, rid, lambda order: refund_order(rid + order, 800), "abc")

    assert (a, type(b), c) == (800, sdk.Rejected, 300)


def test_a_tool_cancelled_midway_is_unknown(gate, desk, rid):
    async def run():
        started = asyncio.Event()

        @gate.tool
        async def echo():
            started.set()
            await asyncio.sleep(60)

        task = asyncio.create_task(echo())
        await started.wait()
        task.cancel()
        await task

    with gate.request(rid), pytest.raises(asyncio.CancelledError):
        asyncio.run(run())

    assert eventually(lambda: desk.statuses(rid) == ["unknown"])


def test_a_claim_won_for_a_cancelled_caller_is_given_back(far_gate, network, desk, rid):
    async def reaches(status):
        await asyncio.to_thread(eventually, lambda: desk.statuses(rid) == [status])

    async def run():
        network.answers_flow.clear()
        task = asyncio.create_task(far_gate.tool(same, name="echo")(1))
        await reaches("running")
        task.cancel()
        network.answers_flow.set()
        await reaches("failed")
        return task

    with far_gate.request(rid):
        assert asyncio.run(run()).cancelled()
