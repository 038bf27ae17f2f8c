"""The middleware that puts tool calls through the gate and records model calls."""

import copy
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from foureyes_sdk.action import Action
from foureyes_sdk.adapter import Adapter, AdapterOptions, Place, pause_details, with_defaults
from foureyes_sdk.channel import Channel, finish
from foureyes_sdk.client import Client
from foureyes_sdk.errors import ActionError, InvalidCall, Pending
from foureyes_sdk.execution import Ran
from foureyes_sdk.langchain.once import Once, argument_model
from foureyes_sdk.langchain.outputs import Output, record, replayed, tell, tool_message
from foureyes_sdk.request import Request


class FourEyes(AgentMiddleware[Any, Any]):
    """Governs every tool call, and interrupts the graph while one waits for a person.

    In a graph of your own, pass `wrap_tool_call` and `awrap_tool_call` to the ToolNode.
    """

    def __init__(self, gate: Client, **options: Unpack[AdapterOptions]) -> None:
        self._adapter = Adapter(gate, **options)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Output]
    ) -> Output:
        async def blocking(request: ToolCallRequest) -> Output:
            return handler(request)

        return finish(self._govern(self._adapter.gate.link.blocking, request, blocking))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Output]]
    ) -> Output:
        return await self._govern(self._adapter.gate.link.on_loop(), request, handler)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        with self._recorded(request) as replies:
            response = handler(request)
            replies += response.result
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        with self._recorded(request) as replies:
            response = await handler(request)
            replies += response.result
        return response

    @contextmanager
    def _recorded(self, call: ModelRequest[Any]) -> Iterator[list[BaseMessage]]:
        request = self._request()
        # From the state, since other middleware may have trimmed or added to what the model gets.
        messages = _messages(call.state) or call.messages
        is_new = bool(_said(messages[-1:]))
        self._adapter.before_model(request, _said(messages), ends_new=is_new)
        name = getattr(call.model, "model_name", None) or getattr(call.model, "model", None)
        replies: list[BaseMessage] = []
        started = time.perf_counter()
        try:
            yield replies
        finally:
            reply = next((m for m in replies if isinstance(m, AIMessage)), None)
            used = reply.usage_metadata if reply else None
            self._adapter.record_model_call(
                request,
                started,
                status="succeeded" if replies else "failed",
                model=name if isinstance(name, str) else type(call.model).__name__,
                usage=None
                if used is None
                else {"input_tokens": used["input_tokens"], "output_tokens": used["output_tokens"]},
                body=reply and {"text": reply.text, "tools": [c["name"] for c in reply.tool_calls]},
            )

    def _request(self) -> Request:
        return self._adapter.request(_thread_id())

    async def _govern(
        self,
        channel: Channel,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[Output]],
    ) -> Output:
        asked, context = request.tool_call, self._request()
        self._adapter.before_tool(context, _said(_messages(request.state)), ends_new=False)
        schema = argument_model(request.tool)
        arguments = with_defaults(asked["args"], schema.model_json_schema() if schema else {})

        async def run(action: Action) -> Ran:
            once = Once(request.tool, dict(action.arguments or {}))
            approved = {**asked, "args": copy.deepcopy(once.arguments)}
            output = await handler(request.override(tool_call=approved, tool=once.tool))  # type: ignore[arg-type]
            return Ran(output, record(output), once.error_behind(output))

        try:
            place, twin = _place(request)
            parts = [*place, twin, asked["name"], asked["args"]]
            key = self._adapter.key(context, _thread_id() or context.id, parts)
            call = await self._adapter.call(
                channel, context, asked["name"], arguments, key, context=request.runtime.context
            )
            outcome = await self._adapter.govern(channel, call, run, place)
        except Pending as pending:
            # A resume value is only a wake-up. Use up those already given, then pause.
            while True:
                interrupt(pause_details(pending.action))
        except (ActionError, InvalidCall) as error:
            return tool_message(request, str(error), status="error")
        output: Output = outcome.ran.value if outcome.ran else replayed(request, outcome.stored)
        if outcome.notice:
            tell(output, asked["id"], outcome.notice)
        return output


def _thread_id() -> str | None:
    thread_id = get_config().get("configurable", {}).get("thread_id")
    return None if thread_id is None else str(thread_id)


def _messages(state: Any) -> list[Any]:
    messages = state.get("messages") if isinstance(state, Mapping) else state
    messages = getattr(messages, "messages", messages)
    return messages if isinstance(messages, list) else []


def _said(messages: list[Any]) -> list[str]:
    """What the user wrote. LangChain marks what it writes in their name, such as a summary."""
    return [
        str(each.text)
        for each in messages
        if isinstance(each, HumanMessage) and "lc_source" not in each.additional_kwargs
    ]


def _place(request: ToolCallRequest) -> tuple[Place, Any]:
    """The call's place in its thread, and what tells it from a twin in the same message."""
    asked = request.tool_call
    prompt, latest_prompt, uses, twins = "", "", 0, []
    for message in _messages(request.state):
        if isinstance(message, HumanMessage):
            latest_prompt = str(message.text)
        elif isinstance(message, AIMessage) and (
            same_id := [call for call in message.tool_calls if call["id"] == asked["id"]]
        ):
            prompt, uses = latest_prompt, uses + 1
            twins = [c for c in same_id if (c["name"], c["args"]) == (asked["name"], asked["args"])]
    twin = None
    if len(twins) > 1:
        path = request.runtime.config.get("metadata", {}).get("langgraph_path", ("", ""))
        same = [index for index, call in enumerate(twins) if call["args"] is asked["args"]]
        # A task that runs one call has a number in its path. One that runs a node has its name.
        twin = same if isinstance(path[1], str) else path[1]
    return Place(prompt, asked["id"], uses), twin
