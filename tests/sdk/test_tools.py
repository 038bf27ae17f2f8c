"""A wrapped function, from proposal to report."""

import asyncio
import functools
import inspect
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import foureyes_sdk as sdk
from tests.sdk.desk import eventually


@pytest.fixture(params=["sync", "async"])
def govern(request, gate):
    """Wrap a function as a plain or an async tool, and call either in the plain way."""

    def govern(function, **options):
        if request.param == "sync":
            return gate.tool(function, **options)

        @functools.wraps(function)
        async def as_async(*args, **kwargs):
            return function(*args, **kwargs)

        tool = gate.tool(as_async, **options)
        return lambda *args, **kwargs: asyncio.run(tool(*args, **kwargs))

    return govern


def resumed(pending, **options):
    result = pending.resume(**options)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund_order(paid):
    def refund_order(order_id: str, amount: float, currency: str = "EUR") -> dict:
        paid.append(amount)
        return {"refund_id": sdk.current_action().id}

    return refund_order


def test_an_allowed_call_runs_and_is_recorded_after_its_intent(
    gate, desk, rid, govern, refund_order
):
    with gate.request(rid, intent="Refund my order", on_behalf_of="raj"):
        result = govern(refund_order)(rid, 80)

    [action] = desk.actions(rid)
    assert result == action["result"] == {"refund_id": action["id"]}
    assert (action["status"], action["on_behalf_of"]) == ("succeeded", "raj")
    assert action["arguments"] == {"order_id": rid, "amount": 80, "currency": "EUR"}
    assert desk.trace(rid)[0] == desk.notes(rid, "intent")[0]


def test_a_waiting_call_runs_what_the_reviewer_edited(gate, desk, rid, govern, refund_order, paid):
    with gate.request(rid) as request, ThreadPoolExecutor() as pool:
        call = pool.submit(request.run, govern(refund_order, wait=20), rid, 800)
        desk.approve(desk.pending(rid)[0]["id"], amount=300)
        call.result()

    assert paid == [300]


def test_a_wait_that_runs_out_leaves_a_handle(gate, desk, rid, govern, refund_order, paid):
    with gate.request(rid), pytest.raises(sdk.Pending) as raised:
        govern(refund_order, wait=0.1)(rid, 800)
    pending = raised.value
    assert paid == []

    desk.approve(pending.action.id)

    assert resumed(pending) == resumed(pending) == {"refund_id": pending.action.id}
    assert paid == [800]
    assert pickle.loads(pickle.dumps(pending)).action == pending.action


def test_calling_again_while_pending_joins_the_action(gate, desk, rid, govern, refund_order, paid):
    refund = govern(refund_order)
    with gate.request(rid):
        for _ in range(3):
            with pytest.raises(sdk.Pending) as raised:
                refund(rid, 800)
        desk.approve(raised.value.action.id)
        refund(rid, 800)

    assert (desk.statuses(rid), paid) == (["succeeded"], [800])


def test_a_rejected_call_stays_out_of_the_queue(gate, desk, rid, govern, refund_order, paid):
    refund = govern(refund_order)
    with gate.request(rid):
        with pytest.raises(sdk.Pending) as raised:
            refund(rid, 800)
        desk.reject(raised.value.action.id)
        with pytest.raises(sdk.Rejected):
            refund(rid, 800)
        for _ in range(20):
            with pytest.raises(sdk.Denied):
                refund(rid, 800)

    assert (desk.statuses(rid), paid) == (["rejected"] + ["denied"] * 20, [])


def test_a_denial_tells_the_model_what_to_correct(gate, rid, govern, refund_order, paid):
    with gate.request(rid), pytest.raises(sdk.Denied, match="amount") as raised:
        govern(refund_order)(rid, -1)

    assert (raised.value.message, paid) == (raised.value.action.message, [])


def test_an_agent_that_may_only_suggest_runs_nothing(shop, server, rid, refund_order, paid):
    trainee = sdk.Client(server.url, shop.token("agent:trainee"))

    with trainee, trainee.request(rid), pytest.raises(sdk.Suggested):
        trainee.tool(refund_order)(rid, 80)

    assert paid == []


def test_a_call_that_nobody_reviews_expires(gate, rid):
    with gate.request(rid), pytest.raises(sdk.Expired):
        gate.tool(lambda order: pytest.fail("ran"), name="hurried", wait=20)(rid)


def test_a_cancelled_call_never_runs(gate, rid, refund_order, paid):
    with gate.request(rid), pytest.raises(sdk.Pending) as raised:
        gate.tool(refund_order)(rid, 800)

    assert gate.cancel(raised.value.action.id, "The customer left.").status == "cancelled"
    with pytest.raises(sdk.Cancelled):
        raised.value.resume()
    assert paid == []


def test_a_hold_delays_an_approved_call_without_losing_it(gate, desk, rid, govern):
    with gate.request(rid), pytest.raises(sdk.Pending) as raised:
        govern(lambda order: "done", name="held")(rid)
    desk.approve(raised.value.action.id)
    hold = desk.send("POST", "/holds", {"cap": "stopped", "reason": "drill", "tool": "held"})

    with pytest.raises(sdk.Held):
        resumed(raised.value, wait=0.1)
    desk.send("DELETE", f"/holds/{hold['id']}")

    assert resumed(raised.value) == "done"


def test_facts_reach_the_rules(gate, rid, govern):
    owners = {f"{rid}-1": "raj", f"{rid}-2": "ana"}
    cancel = govern(
        lambda order_id, why: "cancelled",
        name="cancel_order",
        facts=lambda order_id: {"owner": owners[order_id]},
    )

    with gate.request(rid, on_behalf_of="raj"):
        assert cancel(f"{rid}-1", "late") == "cancelled"
        with pytest.raises(sdk.Denied, match="Not this customer's order"):
            cancel(f"{rid}-2", "late")


def test_ids_and_reasons_come_from_the_arguments(gate, desk, rid):
    with gate.request(rid, related_ids=["customer/7"]):
        first = gate.tool(lambda: sdk.current_action().id, name="echo")()
        gate.tool(
            lambda order, why: None,
            name="echo",
            business_id=lambda order: order,
            related_ids=lambda order: [order + 1],
            reason=lambda why: why,
            compensates=lambda: first,
        )(41, "A mistake")

    action = desk.actions(rid)[1]
    assert (action["business_id"], action["reason"]) == ("41", "A mistake")
    assert set(action["related_ids"]) >= {"customer/7", "42"}
    assert action["compensates"] == first


@pytest.mark.parametrize(
    ("name", "error", "status", "on_rerun"),
    [
        ("echo", TimeoutError("slow bank"), "unknown", sdk.Unknown),
        ("echo", KeyError("declared harmless"), "failed", sdk.Failed),
        ("echo", sdk.NoEffect("out of stock"), "failed", sdk.Failed),
        ("get_order", TimeoutError("slow database"), "failed", TimeoutError),
    ],
)
def test_an_exception_reaches_the_caller_and_the_ledger(
    gate, desk, rid, govern, name, error, status, on_rerun
):
    def broken():
        raise error

    tool = govern(broken, name=name, no_effect=LookupError)
    with gate.request(rid), pytest.raises(type(error)) as raised:
        tool()

    [action] = desk.actions(rid)
    assert raised.value is error
    assert (action["status"], action["result"]["error"]) == (status, type(error).__name__)
    with gate.request(rid), pytest.raises(on_rerun):
        tool()


@pytest.mark.parametrize("error", [StopIteration, KeyboardInterrupt])
def test_exceptions_that_python_treats_specially_pass_too(gate, desk, rid, error):
    def broken():
        raise error

    with gate.request(rid), pytest.raises(error):
        gate.tool(broken, name="echo")()

    assert eventually(lambda: desk.statuses(rid) == ["unknown"])


def test_heartbeats_keep_a_slow_tool_running_even_if_it_blocks_its_loop(gate, desk, rid):
    @gate.tool
    async def slow(order):
        time.sleep(1.6)
        return desk.action(sdk.current_action().id)["status"]

    with gate.request(rid):
        assert asyncio.run(slow(rid)) == "running"


def test_a_thread_that_lost_its_request_runs_nothing(gate, rid, refund_order, paid):
    with gate.request(rid, on_behalf_of="raj"), ThreadPoolExecutor() as pool:
        call = pool.submit(gate.tool(refund_order), rid, 80)
        with pytest.raises(sdk.UsageError, match=r"request\.run"):
            call.result()

    assert paid == []


def test_a_lone_call_is_a_request_of_its_own(gate):
    request_id = gate.tool(lambda: sdk.current_action().request_id, name="echo")

    assert request_id() != request_id()


def test_the_allowed_tools_leave_out_the_denied(gate):
    names = {tool["name"] for tool in gate.allowed_tools("raj")}

    assert "refund_order" in names
    assert "close_account" not in names


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda gate: sdk.Client("http://127.0.0.1", " "), "FOUREYES_TOKEN"),
        (lambda gate: sdk.Client("localhost:8000", "token"), "FOUREYES_URL"),
        (lambda gate: gate.request(""), "1 to 256"),
        (lambda gate: gate.tool("refund"), "name="),
        (lambda gate: gate.tool(lambda: (yield)), "Return a list"),
        (lambda gate: gate.tool(lambda a: a, fact=dict), "Unknown options"),
        (lambda gate: gate.tool(lambda a: a, facts=lambda b: {}), "after the tool's"),
        (lambda gate: gate.tool(lambda a: a, wait=float("nan")), "seconds"),
        (lambda gate: gate.tool(lambda a: a, no_effect="KeyError"), "exception type"),
        (lambda gate: gate.note("step"), "gate.request"),
        (lambda gate: sdk.current_action(), "inside a governed tool"),
    ],
)
def test_a_mistake_in_setting_up_names_its_remedy(gate, mistake, remedy):
    with pytest.raises(sdk.UsageError, match=remedy):
        mistake(gate)
