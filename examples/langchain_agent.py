"""A LangChain agent whose refund pauses the graph until a reviewer has decided."""

import uuid

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from foureyes_sdk import Client
from foureyes_sdk.langchain import FourEyes

order_id = f"order-{uuid.uuid4().hex[:8]}"


@tool
def refund_order(order_id: str, amount: float) -> str:
    """Pay an amount back to the customer."""
    print(f"paid {amount:g} for {order_id}")
    return "refunded"


class ScriptedModel(GenericFakeChatModel):
    """Stands in for your model, so that this runs without an API key."""

    def bind_tools(self, tools, **options):
        return self


call = {"id": "call-1", "name": "refund_order", "args": {"order_id": order_id, "amount": 800}}
model = ScriptedModel(messages=iter([AIMessage("", tool_calls=[call]), "That is settled."]))

gate = Client()
agent = create_agent(
    model, [refund_order], middleware=[FourEyes(gate)], checkpointer=InMemorySaver()
)
config = {"configurable": {"thread_id": f"chat-{order_id}"}}

with gate.request(f"req-{order_id}", on_behalf_of="raj"):
    state = agent.invoke({"messages": [("user", "Refund my order")]}, config)
    while pauses := state.get("__interrupt__"):
        print(f"waiting for a reviewer: {pauses[0].value['action_id']}", flush=True)
        gate.get(pauses[0].value["action_id"], wait=3600)
        state = agent.invoke(None, config)

print("the model was told:", state["messages"][-2].text)
