"""The traps that are OpenAI Agents' own."""

import asyncio
import dataclasses

import pytest
from agents import Agent, Runner, WebSearchTool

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
