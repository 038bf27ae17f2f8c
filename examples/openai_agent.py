"""An OpenAI Agents run that is interrupted until a reviewer has decided on its refund."""

import asyncio
import uuid

from agents import Agent, Runner, ToolCallOutputItem, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from foureyes_sdk import Client
from foureyes_sdk.openai_agents import FourEyes

set_tracing_disabled(True)
order_id = f"order-{uuid.uuid4().hex[:8]}"


@function_tool
def refund_order(order_id: str, amount: float) -> str:
    """Pay an amount back to the customer."""
    print(f"paid {amount:g} for {order_id}")
    return "refunded"


# Stands in for your model, so that this runs without an API key.
call = function_call("refund_order", {"order_id": order_id, "amount": 800}, call_id="call-1")
model = ScriptedModel([[call], [assistant_message("That is settled.")]])

gate = Client()
guard = FourEyes(gate)
agent = Agent(name="support", model=model, tools=guard.tools([refund_order]))


async def main() -> None:
    with gate.request(f"req-{order_id}", on_behalf_of="raj"):
        result = await Runner.run(agent, "Refund my order", hooks=guard)
        while result.interruptions:
            state = result.to_state()
            while waiting := await guard.settle(state):
                print(f"waiting for a reviewer: {waiting[0].id}", flush=True)
                await gate.aget(waiting[0].id, wait=3600)
            result = await Runner.run(agent, state, hooks=guard)
    for item in result.new_items:
        if isinstance(item, ToolCallOutputItem):
            print("the model was told:", item.output)


asyncio.run(main())
