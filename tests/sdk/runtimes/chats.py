"""A chat in each framework. In each turn the model calls `get_order` once, and then answers.

`say(gate, text)` takes one turn. `earlier` are turns from before foureyes was there.
"""

import asyncio
import itertools

import agents
import pydantic_ai as ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.models.function import FunctionModel

from foureyes_sdk import langchain, openai_agents, pydantic_ai
from tests.sdk.runtimes.with_langchain import Scripted

_numbers = itertools.count()


def get_order(order_id: str) -> dict:
    """Look an order up."""
    return {"order_id": order_id}


class _LooksUp(Scripted):
    def _generate(self, messages, *_, **__):
        result = super()._generate(messages)
        if isinstance(messages[-1], HumanMessage):
            call = {"id": f"c{next(_numbers)}", "name": "get_order", "args": {"order_id": "A1"}}
            result.generations[0].message = AIMessage("", tool_calls=[call])
        return result


class LangChainChat:
    def __init__(self, chat_id, earlier=(), tool=get_order):
        self.config, self.saver = {"configurable": {"thread_id": chat_id}}, InMemorySaver()
        self.unsent = [each for text in earlier for each in (("user", text), ("ai", "I see."))]
        self.tool = tool

    def say(self, gate, text):
        guard = langchain.FourEyes(gate)
        model = _LooksUp(turns=[])
        agent = create_agent(model, [self.tool], middleware=[guard], checkpointer=self.saver)
        messages, self.unsent = [*self.unsent, ("user", text)], []
        agent.invoke({"messages": messages}, self.config)


class OpenAIChat:
    def __init__(self, chat_id, earlier=(), tool=get_order):
        turns = [(("user", text), ("assistant", "I see.")) for text in earlier]
        self.items = [{"role": role, "content": text} for turn in turns for role, text in turn]
        self.tool = agents.function_tool(tool)

    def say(self, gate, text):
        guard = openai_agents.FourEyes(gate)
        call = function_call("get_order", {"order_id": "A1"}, call_id=f"c{next(_numbers)}")
        model = ScriptedModel([[call], [assistant_message("Done.")]])
        agent = agents.Agent(name="support", model=model, tools=guard.tools([self.tool]))
        items = [*self.items, {"role": "user", "content": text}]
        config = agents.RunConfig(tracing_disabled=True)
        run = agents.Runner.run(agent, items, hooks=guard, run_config=config)
        self.items = asyncio.run(run).to_input_list()


class PydanticChat:
    def __init__(self, chat_id, earlier=(), tool=get_order):
        self.id, self.tool, self.messages = chat_id, tool, []
        for text in earlier:
            self.messages.append(ai.ModelRequest([ai.UserPromptPart(text)]))
            self.messages.append(ai.ModelResponse([ai.TextPart("I see.")]))

    def say(self, gate, text):
        call = ai.ToolCallPart("get_order", {"order_id": "A1"})
        replies = iter([call, ai.TextPart("Done.")])
        model = FunctionModel(lambda *_: ai.ModelResponse([next(replies)]))
        agent = ai.Agent(model, tools=[self.tool], capabilities=[pydantic_ai.FourEyes(gate)])
        run = agent.run(text, message_history=self.messages, conversation_id=self.id)
        self.messages = asyncio.run(run).all_messages()


CHATS = [LangChainChat, OpenAIChat, PydanticChat]
