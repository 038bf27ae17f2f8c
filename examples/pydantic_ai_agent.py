"""A Pydantic AI agent whose refund is deferred until a reviewer has decided."""

import os
import uuid

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from foureyes_sdk import Client
from foureyes_sdk.pydantic_ai import FourEyes

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"
order_id = f"order-{uuid.uuid4().hex[:8]}"


def refund_order(order_id: str, amount: float) -> str:
    """Pay an amount back to the customer."""
    print(f"paid {amount:g} for {order_id}")
    return "refunded"


def scripted(messages, info) -> ModelResponse:
    """Stands in for your model, so that this runs without an API key."""
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("refund_order", {"order_id": order_id, "amount": 800})])
    return ModelResponse([TextPart(messages[-1].parts[0].model_response_str())])


gate = Client()
agent = Agent(
    FunctionModel(scripted),
    tools=[refund_order],
    capabilities=[FourEyes(gate)],
    output_type=[str, DeferredToolRequests],
)

with gate.request(f"req-{order_id}", on_behalf_of="raj"):
    result = agent.run_sync("Refund my order")
    while isinstance(result.output, DeferredToolRequests):
        for details in result.output.metadata.values():
            print(f"waiting for a reviewer: {details['action_id']}", flush=True)
            gate.get(details["action_id"], wait=3600)
        result = agent.run_sync(
            message_history=result.all_messages(),
            deferred_tool_results=FourEyes.wake(result.output),
        )

print("the model was told:", result.output)
