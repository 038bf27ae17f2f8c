"""The server, or the way to it, goes away."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import foureyes_sdk as sdk
from tests.sdk.desk import eventually


def test_nothing_runs_while_the_server_is_unreachable(far_gate, network, desk, rid):
    runs = []
    echo = far_gate.tool(lambda: runs.append(1), name="echo")

    with far_gate.request(rid):
        network.down = True
        with pytest.raises(sdk.Unavailable, match="FOUREYES_URL"):
            echo()
        assert runs == []
        network.down = False
        echo()
    with far_gate.request(rid):
        echo()

    assert (runs, desk.statuses(rid)) == ([1], ["succeeded"])


def test_nothing_runs_with_a_bad_token(server):
    with sdk.Client(server.url, "not-a-token") as gate, pytest.raises(sdk.ApiError) as raised:
        gate.tool(lambda: pytest.fail("ran"), name="echo")()

    assert raised.value.status == 401


@pytest.mark.parametrize(("path", "amount"), [("/actions", 80), ("/claim", 800), ("/result", 80)])
def test_a_lost_answer_still_means_one_run(far_gate, network, desk, rid, path, amount):
    runs = []

    @far_gate.tool
    def refund_order(order_id, amount):
        runs.append(amount)
        return "refunded"

    if path == "/claim":
        with pytest.raises(sdk.Pending) as raised:
            far_gate.request(rid).run(refund_order, rid, amount)
        desk.approve(raised.value.action.id, amount=600)
    network.lose_next_answer_to = path

    results = [far_gate.request(rid).run(refund_order, rid, amount) for _ in range(2)]

    assert (results, len(runs), network.lose_next_answer_to) == (["refunded"] * 2, 1, None)


def test_a_result_is_returned_at_once_and_reported_when_it_can_be(far_gate, network, desk, rid):
    @far_gate.tool
    def slow(order):
        network.down = True
        return "done"

    assert far_gate.request(rid).run(slow, rid) == "done"
    with pytest.raises(sdk.Undelivered, match="results: 1 still unsent"):
        far_gate.flush(timeout=0.05)
    eventually(lambda: desk.statuses(rid) == ["unknown"])
    network.down = False
    far_gate.flush()

    [action] = desk.actions(rid)
    assert (action["status"], action["result"]) == ("succeeded", "done")


def test_a_proxy_that_refuses_a_large_result_still_gets_the_outcome(far_gate, network, desk, rid):
    network.max_body_bytes = 100_000

    far_gate.request(rid).run(far_gate.tool(lambda: "x" * 200_000, name="echo"))

    [action] = desk.actions(rid)
    assert (action["status"], action["result"]["$foureyes"]) == ("succeeded", "truncated")


def test_resuming_without_the_server_says_so(far_gate, network, rid):
    with far_gate.request(rid), pytest.raises(sdk.Pending) as raised:
        far_gate.tool(lambda order: None, name="transfer")(rid)
    network.down = True

    with pytest.raises(sdk.Unavailable):
        raised.value.resume(wait=60)


def test_a_waiting_call_outlasts_a_killed_server(server, gate, desk, rid):
    transfer = gate.tool(lambda order: "done", name="transfer", wait=60)

    with ThreadPoolExecutor() as pool:
        call = pool.submit(gate.request(rid).run, transfer, rid)
        [before] = desk.pending(rid)
        time.sleep(0.1)
        server.kill()
        server.start()
        assert desk.pending(rid) == [before]
        desk.approve(before["id"])

        assert call.result() == "done"
