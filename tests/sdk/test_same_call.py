"""An action answers for one call alone, and that call always finds it again."""

import asyncio
import functools
import itertools

import pytest

import foureyes_sdk as sdk
from tests.sdk.desk import eventually


@pytest.fixture
def paid():
    return []


@pytest.fixture
def order(gate, rid, paid):
    """Makes orders whose id is not among the arguments of their tool."""

    def order(id, name="transfer", field="business_id"):
        class Order:
            @gate.tool(name=name, **{field: lambda self: rid + id})
            def refund(self, amount, note=rid):
                paid.append(id)
                return id

        return Order()

    return order


def pending(tool, *args):
    with pytest.raises(sdk.Pending) as raised:
        tool(*args)
    return raised.value


@pytest.mark.parametrize("field", ["business_id", "related_ids"])
def test_one_orders_approval_does_not_pay_another(gate, desk, rid, order, paid, field):
    a, b = (order(id, field=field) for id in "AB")
    with gate.request(rid):
        for_a = pending(a.refund, 800).action
        desk.approve(for_a.id)
        for_b = pending(b.refund, 800).action
        assert (a.refund(800), paid) == ("A", ["A"])

    assert for_a.id != for_b.id
    assert gate.request(rid).run(pending, b.refund, 800).action.id == for_b.id


def test_a_rerun_in_any_order_gets_each_orders_own_result(gate, rid, order, paid):
    for ids in ["ABBC", *itertools.permutations("ABC"), "BB"]:
        with gate.request(rid):
            assert [order(id, "echo").refund(800) for id in ids] == list(ids)

    assert paid == list("ABBC")


def test_a_request_id_that_users_share_keeps_their_calls_and_intents_apart(gate, desk, rid):
    runs = itertools.count()
    echo = gate.tool(lambda: next(runs), name="echo")

    for users in (["raj", "ana", None], [None, "ana", "raj"]):
        results = {u: gate.request(rid, intent="Hi", on_behalf_of=u).run(echo) for u in users}
        assert results == {"raj": 0, "ana": 1, None: 2}
    gate.flush()

    notes = desk.send("GET", "/events", request_id=rid, limit=1000)["items"]
    assert sum(note["type"].endswith("intent") for note in notes) == 3


def test_calls_inside_two_orders_tools_are_two_calls(gate, rid):
    runs = itertools.count()
    pay = gate.tool(lambda amount: next(runs), name="echo")

    def refund(id):
        return gate.tool(lambda: pay(800), name="echo", business_id=lambda: rid + id)()

    assert gate.request(rid).run(refund, "A") == 0
    with gate.request(rid):
        assert [refund("B"), refund("A")] == [1, 0]


def test_a_call_keeps_the_key_that_0_1_0_gave_it(gate, desk, token, rid):
    key = gate.key(rid, None, "echo", {"value": 1}) + "-0"
    proposal = {"tool": "echo", "arguments": {"value": 1}, "request_id": rid, "claim": True}
    ids = {"idempotency_key": key, "on_behalf_of": "raj", "business_id": rid}
    agent = {"authorization": f"Bearer {token}"}
    action = desk.http.post("/actions", json=proposal | ids, headers=agent).json()
    report = {"claim_id": action["claim_id"], "outcome": "succeeded", "result": "stored"}
    desk.http.post(f"/actions/{action['id']}/result", json=report, headers=agent)

    echo = gate.tool(lambda value: "ran", name="echo", business_id=lambda: rid)

    assert gate.request(rid, on_behalf_of="raj").run(echo, 1) == "stored"


@pytest.mark.parametrize("approved_first", [False, True])
def test_a_repeat_in_the_users_next_request_joins_the_waiting_call(
    gate, desk, rid, order, paid, approved_first
):
    refund = order("A").refund
    first = gate.request(rid, on_behalf_of="raj").run(pending, refund, 800)
    second = gate.request(rid + "-2", on_behalf_of="raj")
    if not approved_first:
        assert second.run(pending, refund, 800).action.id == first.action.id
    desk.approve(first.action.id)

    assert gate.request(second.id, on_behalf_of="raj").run(refund, 800) == first.resume() == "A"
    assert paid == ["A"]


@pytest.mark.parametrize("next_request", [None, "", "-2"], ids=["same run", "rerun", "next"])
@pytest.mark.parametrize("hidden_in", ["self", "a bound method", "ignore", "a closure"])
def test_an_approval_is_not_used_on_something_that_foureyes_cannot_see(
    gate, desk, rid, paid, hidden_in, next_request
):
    class Order:
        def __init__(self, id):
            self.id = id

        def refund(self, note):
            paid.append(self.id)

    transfer = functools.partial(gate.tool, name="transfer")
    refund = {
        "self": lambda id: transfer(Order.refund)(Order(id), rid),
        "a bound method": lambda id: transfer(Order(id).refund)(rid),
        "ignore": lambda id: transfer(lambda id, note: paid.append(id), ignore=["id"])(id, rid),
        "a closure": lambda id: transfer(lambda note: paid.append(id))(rid),
    }[hidden_in]
    first = gate.request(rid, on_behalf_of="raj")
    second = first if next_request is None else gate.request(rid + next_request, on_behalf_of="raj")
    desk.approve(first.run(pending, refund, "A").action.id)

    with pytest.raises(sdk.Denied, match="give the tool a `business_id`"):
        second.run(refund, "B")
    first.run(refund, "A")

    assert paid == ["A"]


def test_only_a_named_user_joins_a_call_of_another_request(gate, desk, rid):
    transfer = gate.tool(lambda note: "paid", name="transfer")
    for user in (None, "raj"):
        desk.approve(gate.request(rid, on_behalf_of=user).run(pending, transfer, rid).action.id)

    with pytest.raises(sdk.Denied, match="on_behalf_of"):
        gate.request(rid + "-2").run(transfer, rid)
    assert gate.request(rid + "-2", on_behalf_of="raj").run(transfer, rid) == "paid"


def test_a_twin_in_the_same_run_is_not_passed_off_as_paid(gate, desk, rid):
    @gate.tool(wait=20)
    async def transfer(order):
        return "paid"

    async def twice():
        first = asyncio.create_task(transfer(rid))
        [waiting] = await asyncio.to_thread(desk.pending, rid)
        with pytest.raises(sdk.Denied):
            await transfer(rid)
        desk.approve(waiting["id"])
        return await first

    with gate.request(rid):
        assert asyncio.run(twice()) == "paid"


@pytest.mark.parametrize("how", ["resume", "rerun", "rerun after an edit", "next request"])
@pytest.mark.parametrize(("fact", "error"), [("frozen", sdk.Denied), ("odd", sdk.Pending)])
def test_an_approved_call_is_claimed_on_todays_facts(gate, desk, rid, paid, how, fact, error):
    facts = {"frozen": False, "odd": False}
    withdraw = gate.tool(
        lambda who, amount: paid.append(amount),
        name="withdraw",
        facts=lambda: facts,
        business_id=lambda who: who,
    )
    waiting = gate.request(rid, on_behalf_of="raj").run(pending, withdraw, rid, 800)
    desk.approve(waiting.action.id, **({"amount": 700} if "edit" in how else {}))
    facts[fact] = True

    with (
        gate.request(rid + "-2" * (how == "next request"), on_behalf_of="raj"),
        pytest.raises(error),
    ):
        waiting.resume() if how == "resume" else withdraw(rid, 800)

    assert paid == []
    if error is sdk.Pending:
        desk.approve(waiting.action.id)
        waiting.resume()
        assert len(paid) == 1


@pytest.fixture
def stalled(network, token):
    """A client whose requests reach the server, but whose answers come too late."""
    network.answers_flow.clear()
    with sdk.Client(network.url, token, wait=0, timeout=0.2, retry_for=0) as gate:
        yield gate
        network.answers_flow.set()


@pytest.mark.parametrize("request_id", ["named", None])
def test_calling_again_after_a_stall_carries_on(stalled, network, desk, rid, paid, request_id):
    @stalled.tool(business_id=lambda order: order)
    def transfer_small(order):
        paid.append(order)

    def call():
        return stalled.request(rid).run(transfer_small, rid) if request_id else transfer_small(rid)

    def statuses():
        return [a["status"] for a in desk.send("GET", "/actions", business_id=rid)["items"]]

    with pytest.raises(sdk.Unavailable):
        call()
    eventually(lambda: statuses() == ["running"])
    network.answers_flow.set()
    eventually(lambda: _gets_through(call))

    assert paid == [rid]
    assert eventually(lambda: statuses() == ["succeeded"])


def test_a_stall_that_outlasts_the_lease_is_settled_as_failed(stalled, network, desk, rid):
    slow = stalled.tool(lambda order: pytest.fail("ran"), name="slow")

    with stalled.request(rid):
        with pytest.raises(sdk.Unavailable):
            slow(rid)
        eventually(lambda: desk.statuses(rid) == ["unknown"])
        network.answers_flow.set()
        with pytest.raises(sdk.Failed):
            eventually(lambda: _gets_through(lambda: slow(rid)))


def _gets_through(call):
    try:
        call()
    except sdk.Unavailable:  # A busy machine can stall it too.
        return False
    return True
