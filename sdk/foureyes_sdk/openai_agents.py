"""OpenAI Agents: `Agent(tools=guard.tools(...))` and `Runner.run(..., hooks=guard)`."""

import copy
import inspect
import json
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

from agents import (
    Agent,
    FunctionTool,
    ModelBehaviorError,
    ModelResponse,
    RunContextWrapper,
    RunHooks,
    RunState,
    Tool,
    TResponseInputItem,
)
from agents.items import ItemHelpers
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from foureyes_sdk import lifecycle, wire
from foureyes_sdk.action import Action
from foureyes_sdk.adapter import Adapter, AdapterOptions, as_text, with_defaults
from foureyes_sdk.client import Client
from foureyes_sdk.errors import ActionError, InvalidCall, NoEffect, UsageError
from foureyes_sdk.lifecycle import Call, Ran

MAX_REMEMBERED = 1000


class FourEyes(RunHooks[Any]):
    """Governs function tools, and as the run's hooks records its intent and model calls."""

    def __init__(self, gate: Client, **options: Unpack[AdapterOptions]) -> None:
        self._adapter = Adapter(gate, **options)
        self._started: dict[tuple[int, int], float] = {}

    def tools(self, tools: Iterable[Tool]) -> list[Tool]:
        """Governed copies of function tools. A call that waits for a person interrupts the run."""
        governed: list[Tool] = []
        for tool in tools:
            if not isinstance(tool, FunctionTool):
                raise UsageError(
                    f"{type(tool).__name__} cannot be governed here. Pass @function_tool tools, "
                    "and put MCP servers behind foureyes-mcp."
                )
            governed.append(_Governed(self._adapter, tool).tool)
        return governed

    async def settle(self, state: RunState[Any, Any]) -> list[Action]:
        """Approve or reject the interruptions that foureyes has decided. Return the rest."""
        waiting = []
        for item in state.get_interruptions():
            tools = [t for t in item.agent.tools if isinstance(t, FunctionTool)]
            owners = (
                getattr(t.on_invoke_tool, "__self__", None)
                for t in tools
                if t.qualified_name == item.qualified_name
            )
            governed = next((owner for owner in owners if isinstance(owner, _Governed)), None)
            if governed is None:
                continue
            try:
                action = await governed.look(item.arguments or "", item.call_id or "")
            except InvalidCall as error:
                state.reject(item, rejection_message=str(error))
                continue
            if action.status == "pending":
                waiting.append(action)
            elif action.status in ("denied", "rejected", "suggested", "expired", "cancelled"):
                state.reject(item, rejection_message=action.message)
            elif governed.original.needs_approval is False:
                state.approve(item)
        return waiting

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        request = self._adapter.request()
        last: Any = input_items[-1] if input_items else {}
        if last.get("role") == "user":
            content = last["content"]
            if not isinstance(content, str):
                content = "\n".join(part["text"] for part in content if "text" in part)
            self._adapter.gate.record_intent(request, content)
        _remember(self._started, (id(context), id(agent)), time.perf_counter())

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        model = getattr(agent.model, "model", agent.model)
        usage = response.usage
        self._adapter.record_model_call(
            self._adapter.request(),
            self._started.pop((id(context), id(agent)), time.perf_counter()),
            name=agent.name,
            status="succeeded",
            model=model if isinstance(model, str | None) else type(model).__name__,
            usage={"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
            body={
                "text": "".join(ItemHelpers.extract_text(item) or "" for item in response.output),
                "tools": [item.name for item in response.output if item.type == "function_call"],
            },
        )


class _Governed:
    def __init__(self, adapter: Adapter, original: FunctionTool) -> None:
        self._adapter = adapter
        self.original = original
        self._decided: dict[str, tuple[Call, Action]] = {}
        # The original turns an exception into a sentence, which would pass for a success.
        self._raising = set_function_tool_failure_error_function(copy.copy(original), None)
        self.tool = copy.copy(original)
        self.tool.needs_approval = self._needs_approval
        self.tool.on_invoke_tool = self._invoke
        # A denial is a sentence, whatever the tool returns. The original still checks its output.
        self.tool.output_json_schema = self.tool._output_type_adapter = None

    async def look(self, arguments: str, call_id: str, wait_seconds: float = 0) -> Action:
        """Propose the call without claiming it."""
        channel = self._adapter.gate.link.on_loop()
        deadline = time.monotonic() + wait_seconds
        call = await self._call(arguments, call_id)
        action = await lifecycle.propose(channel, call)
        if wait_seconds and action.status == "pending":
            action = await lifecycle.watch(channel, action, deadline)
        if action.status != "pending":
            _remember(self._decided, call.key, (call, action))
        return action

    async def _call(self, text: str, call_id: str) -> Call:
        try:
            asked = json.loads(text.strip() or "{}")
        except ValueError:
            asked = None
        if not isinstance(asked, dict):
            raise InvalidCall("The arguments are not a JSON object. Correct them and call again.")
        adapter, name = self._adapter, self.original.qualified_name
        request = adapter.request()
        key = adapter.gate.key(request.id, call_id, name, asked)
        if key in self._decided:  # Its facts have been looked up.
            return replace(self._decided[key][0], request=request)
        arguments = with_defaults(asked, self.original.params_json_schema)
        return await adapter.call(adapter.gate.link.on_loop(), request, name, arguments, key)

    async def _needs_approval(
        self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
    ) -> bool:
        try:
            action = await self.look(json.dumps(arguments), call_id, self._adapter.wait_seconds)
        except InvalidCall:
            return False  # _invoke meets the same error and tells the model.
        if action.status != "approved":
            return action.status == "pending"
        own: Any = self.original.needs_approval
        if callable(own):
            own = own(context, with_defaults(arguments, self.original.params_json_schema), call_id)
        return bool(await own if inspect.isawaitable(own) else own)

    async def _invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        async def run(action: Action) -> Ran:
            approved = wire.encode(action.arguments).decode()
            try:
                value = await self._raising.on_invoke_tool(context, approved)
            except Exception as error:
                cause = NoEffect() if _is_bad_input(error, context.tool_name) else error
                return Ran(error, lifecycle.described(error), cause)
            return Ran(value, value)

        try:
            call = await self._call(arguments, context.tool_call_id)
            _, decided = self._decided.pop(call.key, (None, None))
            if decided is not None and decided.status == "denied":
                return decided.message
            outcome = await self._adapter.govern(self._adapter.gate.link.on_loop(), call, run)
        except (ActionError, InvalidCall) as error:
            return str(error)
        value = outcome.ran.value if outcome.ran else outcome.stored
        if outcome.ran and outcome.ran.error:
            error_text = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self.original, context=context, error=value
            )
            if error_text is None:
                raise value
            value = error_text
        if outcome.notice:
            return f"{outcome.notice}\n{as_text(value)}"
        return as_text(value) if self.original.output_json_schema else value


def _remember(memory: dict[Any, Any], key: Any, value: Any) -> None:
    """Keep a value between two hooks. The second may never come, so the oldest makes room."""
    memory[key] = value
    if len(memory) > MAX_REMEMBERED:
        memory.pop(next(iter(memory)), None)


def _is_bad_input(error: Exception, tool: str) -> bool:
    """To this tool, which then never began, and not to one that it called."""
    complaint = f"Invalid JSON input for tool {tool}:"
    return isinstance(error, ModelBehaviorError) and f"{error}:".startswith(complaint)
