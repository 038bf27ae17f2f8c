"""A Pydantic AI agent, started or resumed from a folder."""

import asyncio

from pydantic import TypeAdapter
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelMessage,
    ModelResponse,
    RequestUsage,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.models.function import FunctionModel

from foureyes_sdk.pydantic_ai import FourEyes
from tests.sdk.runtimes import bank

State = TypeAdapter(tuple[list[ModelMessage], DeferredToolRequests])


def refund_order(order_id: str, amount: float, currency: str = "EUR") -> dict:
    """Pay back."""
    return bank.pay(order_id, amount)


def scripted(turns):
    def respond(messages, info):
        turn = sum(isinstance(message, ModelResponse) for message in messages)
        asked = turns[turn] if turn < len(turns) else []
        calls = [ToolCallPart("refund_order", args, tool_call_id=id) for id, args in asked]
        usage = RequestUsage(input_tokens=10, output_tokens=2)
        return ModelResponse(calls or [TextPart("Done.")], usage=usage)

    return FunctionModel(respond)


def agent_for(gate, turns, tool=refund_order, **options):
    return Agent(
        scripted(turns),
        tools=[tool],
        capabilities=[FourEyes(gate, **options)],
        output_type=[str, DeferredToolRequests],
    )


def told(result):
    parts = [part for message in result.all_messages() for part in message.parts]
    answers = [part for part in parts if part.part_kind in ("tool-return", "retry-prompt")]
    return [str(part.content) for part in sorted(answers, key=lambda part: part.tool_call_id)]


def run(gate, folder, turns, prompt="Refund my orders", **options):
    agent = agent_for(gate, turns, **options)
    saved = folder / "state.json"
    if saved.exists():
        messages, requests = State.validate_json(saved.read_bytes())
        steps = agent.run(message_history=messages, deferred_tool_results=FourEyes.wake(requests))
    else:
        steps = agent.run(prompt, conversation_id=folder.name)
    result = asyncio.run(steps)
    if not isinstance(result.output, DeferredToolRequests):
        return told(result)
    saved.write_bytes(State.dump_json((result.all_messages(), result.output)))
    return None
