"""The traps that are OpenAI Agents' own."""

import asyncio
import dataclasses

import pytest
from agents import (
    Agent,
    ModelBehaviorError,
    Runner,
    RunState,
    SQLiteSession,
    WebSearchTool,
    function_tool,
    tool_namespace,
)
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

import foureyes_sdk as sdk
from foureyes_sdk.openai_agents import FourEyes
from tests.sdk.runtimes import bank
from tests.sdk.runtimes.with_openai_agents import refund_order, scripted, told


@pytest.fixture
def guard(gate):
    return FourEyes(gate)


def agent_for(guard, arguments, tool=refund_order):
    model = scripted([[("call-1", arguments)]])
    return Agent(name="support", model=model, tools=guard.tools([tool]))


def run(agent, start="Refund my order"):
    return asyncio.run(Runner.run(agent, start))


def test_approving_in_the_framework_is_no_approval(gate, guard, desk, rid):
    agent = agent_for(guard, {"order_id": rid, "amount": 800})
    with gate.request(rid):
        state = run(agent).to_state()
        state.approve(state.get_interruptions()[0])
        result = run(agent, state)

    assert told(result) == [desk.pending(rid)[0]["message"]]
    assert bank.payments() == []


def test_a_streamed_run_resumes_once_it_is_settled(gate, guard, desk, rid):
    agent = agent_for(guard, {"order_id": rid, "amount": 800})

    async def stream(start):
        result = Runner.run_streamed(agent, start, hooks=guard)
        async for _ in result.stream_events():
            pass
        return result

    with gate.request(rid):
        state = asyncio.run(stream("Refund my order")).to_state()
        [waiting] = asyncio.run(guard.settle(state))
        desk.approve(waiting.id)
        assert asyncio.run(guard.settle(state)) == []
        asyncio.run(stream(state))

    assert bank.payments() == [(rid, 800)]


@pytest.mark.parametrize("kept_by", ["the caller", "a session"])
def test_a_provider_that_numbers_calls_anew_each_turn(gate, guard, desk, rid, kept_by):
    session, history = SQLiteSession(rid) if kept_by == "a session" else None, []

    async def turn(order):
        call = function_call("refund_order", {"order_id": order, "amount": 800}, call_id="call_0")
        model = ScriptedModel([[call], [assistant_message("Done.")]])
        agent = Agent(name="support", model=model, tools=guard.tools([refund_order]))
        with gate.request(rid):
            prompt = order if session else [*history, {"role": "user", "content": order}]
            saved = (await Runner.run(agent, prompt, session=session)).to_state().to_string()
        desk.approve(desk.pending(rid)[0]["id"])
        with gate.request(rid):
            state = await RunState.from_string(agent, saved)
            assert await guard.settle(state) == []
            history[:] = (await Runner.run(agent, state, session=session)).to_input_list()

    for order in "ababa":
        asyncio.run(turn(rid + order))

    assert (desk.statuses(rid), len(bank.payments())) == (["succeeded"] * 5, 5)


def test_a_tools_own_need_for_approval_stands(gate, guard, rid):
    careful = dataclasses.replace(refund_order, needs_approval=True)
    with gate.request(rid):
        agent = agent_for(guard, {"order_id": rid, "amount": 80}, careful)
        state = run(agent).to_state()
        assert asyncio.run(guard.settle(state)) == []
        assert len(run(agent, state).interruptions) == 1

    assert bank.payments() == []


def test_settling_tells_the_model_about_broken_json(gate, guard, rid):
    agent = agent_for(guard, '{"order_id": ')
    with gate.request(rid):
        state = run(agent).to_state()
        asyncio.run(guard.settle(state))

        assert "not a JSON object" in told(run(agent, state))[0]


def test_a_run_without_a_request_is_refused(guard, rid):
    with pytest.raises(Exception, match=r"gate\.request"):
        run(agent_for(guard, {"order_id": rid, "amount": 80}))

    assert bank.payments() == []


def test_a_tool_that_cannot_be_governed_is_refused(guard):
    with pytest.raises(sdk.UsageError, match="WebSearchTool"):
        guard.tools([WebSearchTool()])


def test_tools_of_one_name_in_two_namespaces_are_two_tools(gate, guard, desk, rid):
    other = tool_namespace(name="payroll", description="Wages.", tools=[refund_order])
    arguments = {"order_id": rid, "amount": 80}
    call = function_call("refund_order", arguments, call_id="call-1", namespace="payroll")
    model = ScriptedModel([[call], [assistant_message("Done.")]])

    with gate.request(rid):
        run(Agent(name="support", model=model, tools=guard.tools([refund_order, *other])))

    [action] = desk.actions(rid)
    assert (action["tool"], action["status"]) == ("payroll.refund_order", "denied")
    assert bank.payments() == []


class Receipt(BaseModel):
    refund_id: str
    paid: float


def test_a_tool_with_an_output_type_can_be_denied_and_edited(gate, guard, desk, rid):
    @function_tool(name_override="refund_order", output_type=Receipt)
    def typed(order_id: str, amount: float):
        return bank.pay(order_id, amount)

    def agent(order_id, amount):
        return agent_for(guard, {"order_id": order_id, "amount": amount}, typed)

    with gate.request(rid):
        [denied], [paid] = (told(run(agent(f"{rid}a", amount))) for amount in (-1, 80))
        state = run(waiting := agent(rid, 800)).to_state()
        desk.approve(desk.pending(rid)[0]["id"], amount=300)
        asyncio.run(guard.settle(state))
        [edited] = told(run(waiting, state))

    assert "denied" in denied
    assert Receipt.model_validate_json(paid).paid == 80
    assert "A reviewer edited" in edited


def test_bad_input_to_a_tool_inside_the_tool_is_no_proof_that_nothing_ran(gate, guard, desk, rid):
    @function_tool(name_override="refund_order")
    def delegating(order_id: str, amount: float):
        bank.pay(order_id, amount)
        raise ModelBehaviorError("Invalid JSON input for tool refund_order_receipt")

    with gate.request(rid):
        run(agent_for(guard, {"order_id": rid, "amount": 80}, delegating))

    assert desk.statuses(rid) == ["unknown"]
