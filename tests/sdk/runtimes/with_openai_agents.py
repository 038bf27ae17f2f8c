"""An OpenAI Agents run, started or resumed from a folder."""

import asyncio

from agents import Agent, Runner, RunState, Usage, function_tool, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from foureyes_sdk.openai_agents import FourEyes
from tests.sdk.runtimes import bank

set_tracing_disabled(True)


@function_tool
def refund_order(order_id: str, amount: float, currency: str = "EUR") -> dict:
    """Pay back."""
    return bank.pay(order_id, amount)


def scripted(turns):
    def respond(call):
        answered = {i["call_id"] for i in call.input if i.get("type") == "function_call_output"}
        asked = next((turn for turn in turns if turn[0][0] not in answered), [])
        calls = [function_call("refund_order", args, call_id=id) for id, args in asked]
        usage = Usage(requests=1, input_tokens=10, output_tokens=2)
        return ModelStep(output=calls or [assistant_message("Done.")], usage=usage)

    return ScriptedModel([ModelStep.respond(respond)] * (len(turns) + 1))


def told(result):
    items = result.to_input_list()
    outputs = {i["call_id"]: i["output"] for i in items if i.get("type") == "function_call_output"}
    return [outputs[id] for id in sorted(outputs)]


def run(gate, folder, turns, prompt="Refund my orders", **options):
    guard = FourEyes(gate, **options)
    agent = Agent(name="support", model=scripted(turns), tools=guard.tools([refund_order]))
    saved = folder / "state.json"

    async def go():
        start = prompt
        if saved.exists():
            start = await RunState.from_string(agent, saved.read_text())
            await guard.settle(start)
        result = await Runner.run(agent, start, hooks=guard)
        if not result.interruptions:
            return told(result)
        saved.write_text(result.to_state().to_string())
        return None

    return asyncio.run(go())
