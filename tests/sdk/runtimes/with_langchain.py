"""A LangChain agent. Like its siblings, `run` starts or resumes from `folder`.

The model makes each turn's calls, then stops. `run` returns what the model was told about each
call, or None if the run is paused.
"""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver

from foureyes_sdk.langchain import FourEyes
from tests.sdk.runtimes import bank


@tool
def refund_order(order_id: str, amount: float, currency: str = "EUR") -> dict:
    """Pay back."""
    return bank.pay(order_id, amount)


class Scripted(BaseChatModel):
    turns: list
    model_name: str = "scripted"
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **__):
        turn = sum(isinstance(message, AIMessage) for message in messages)
        asked = self.turns[turn] if turn < len(self.turns) else []
        calls = [{"id": id, "name": "refund_order", "args": args} for id, args in asked]
        usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        message = AIMessage("", tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])


def told(state):
    if "__interrupt__" in state:
        return None
    return [message.text for message in state["messages"] if isinstance(message, ToolMessage)]


def run(gate, folder, turns, prompt="Refund my orders", **options):
    config = {"configurable": {"thread_id": folder.name}}
    with SqliteSaver.from_conn_string(str(folder / "checkpoints")) as saver:
        agent = create_agent(
            Scripted(turns=turns),
            [refund_order],
            middleware=[FourEyes(gate, **options)],
            checkpointer=saver,
        )
        start = None if saver.get(config) else {"messages": [("user", prompt)]}
        return told(agent.invoke(start, config, durability="sync"))
