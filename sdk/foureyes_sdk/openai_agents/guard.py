"""Governed copies of function tools, and the hooks that record a run."""

import inspect
import json
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

from agents import (
    Agent,
    FunctionTool,
    ItemHelpers,
    ModelBehaviorError,
    ModelResponse,
    RunContextWrapper,
    RunHooks,
    RunState,
    Tool,
    TResponseInputItem,
)
from agents.tool_context import ToolContext

from foureyes_sdk import admission, wire
from foureyes_sdk.action import Action
from foureyes_sdk.adapter import Adapter, AdapterOptions, Place, as_text, with_defaults
from foureyes_sdk.call import Call
from foureyes_sdk.client import Client
from foureyes_sdk.errors import ActionError, InvalidCall, NoEffect, UsageError
from foureyes_sdk.execution import Ran, described
from foureyes_sdk.memory import Memory
from foureyes_sdk.openai_agents import internals


class FourEyes(RunHooks[Any]):
    """Governs function tools, and as the run's hooks records the user's turns and model calls."""

    def __init__(self, gate: Client, **options: Unpack[AdapterOptions]) -> None:
        self._adapter = Adapter(gate, **options)
        self._started = Memory()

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
                history = internals.run_input(state, item)
                call, _, _ = await governed.call(item.arguments or "", item.call_id or "", history)
                link = self._adapter.gate.link
                action = await admission.propose(link, link.on_loop(), call)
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
        is_new = bool(_prompts(input_items[-1:]))
        self._adapter.before_model(self._adapter.request(), _prompts(input_items), ends_new=is_new)
        self._started.put((id(context), id(agent)), time.perf_counter())

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        model = getattr(agent.model, "model", agent.model)
        usage = response.usage
        self._adapter.record_model_call(
            self._adapter.request(),
            self._started.take((id(context), id(agent))) or time.perf_counter(),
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
        self._just_decided = Memory()
        self._raising = internals.raising_copy(original)
        # A denial is a sentence, whatever the tool returns. The original still checks its output.
        self.tool = internals.untyped_copy(original)
        self.tool.needs_approval = self._needs_approval
        self.tool.on_invoke_tool = self._invoke

    async def call(
        self, text: str, call_id: str, history: list[Any], context: object = None
    ) -> tuple[Call, Place, Action | None]:
        """The call, its place, and its action if `_needs_approval` has only just proposed it."""
        try:
            asked = json.loads(text.strip() or "{}")
        except ValueError:
            asked = None
        if not isinstance(asked, dict):
            raise InvalidCall("The arguments are not a JSON object. Correct them and call again.")
        adapter, name = self._adapter, self.original.qualified_name
        request, prompts = adapter.request(), _prompts(history)
        adapter.before_tool(request, prompts, ends_new=bool(_prompts(history[-1:])))
        parts = [request.id, call_id, name, asked]
        # The framework refuses an id that comes twice in one run, but not one from an earlier run.
        is_reused = any(item.get("call_id") == call_id for item in history)
        if is_reused:
            parts.append(prompts)
        key = adapter.key(request, *parts)
        place = Place("".join(prompts[-1:]), call_id, len(prompts) * is_reused)
        call, action = self._just_decided.take((request, key)) or (None, None)
        if call is None:
            arguments = with_defaults(asked, self.original.params_json_schema)
            call = await adapter.call(
                adapter.gate.link.on_loop(), request, name, arguments, key, context=context
            )
        return call, place, action

    async def _needs_approval(
        self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
    ) -> bool:
        channel, wait_seconds = self._adapter.gate.link.on_loop(), self._adapter.wait_seconds
        try:
            call, _, _ = await self.call(
                json.dumps(arguments), call_id, context.turn_input, context.context
            )
            action = first = await admission.propose(
                self._adapter.gate.link, channel, replace(call)
            )
        except InvalidCall:
            return False  # _invoke meets the same error and tells the model.
        if wait_seconds and action.status == "pending":
            deadline = time.monotonic() + wait_seconds
            action = await admission.watch(channel, action.id, deadline, action)
        pauses: Any = action.status == "pending"
        if action.status == "approved":
            pauses = self.original.needs_approval
            if callable(pauses):
                given = with_defaults(arguments, self.original.params_json_schema)
                pauses = pauses(context, given, call_id)
            pauses = await pauses if inspect.isawaitable(pauses) else pauses
        if action is first and not pauses:  # Its facts are fresh enough for `_invoke`.
            self._just_decided.put((call.request, call.key), (call, action))
        return bool(pauses)

    async def _invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        async def run(action: Action) -> Ran:
            approved = wire.encode(action.arguments).decode()
            try:
                value = await self._raising.on_invoke_tool(context, approved)
            except Exception as error:
                cause = NoEffect() if _is_bad_input(error, context.tool_name) else error
                return Ran(error, described(error), cause)
            return Ran(value, value)

        try:
            history = context.turn_input
            call, place, decided = await self.call(
                arguments, context.tool_call_id, history, context.context
            )
            if decided is not None and decided.status == "denied":
                return decided.message
            channel = self._adapter.gate.link.on_loop()
            outcome = await self._adapter.govern(channel, call, run, place)
        except (ActionError, InvalidCall) as error:
            return str(error)
        value = outcome.ran.value if outcome.ran else outcome.stored
        if outcome.ran and outcome.ran.error:
            error_text = await internals.error_text(self.original, context, value)
            if error_text is None:
                raise value
            value = error_text
        if outcome.notice:
            return f"{outcome.notice}\n{as_text(value)}"
        return as_text(value) if self.original.output_json_schema else value


def _prompts(items: list[Any]) -> list[str]:
    """The text of each of the user's messages."""
    contents = [item["content"] for item in items if item.get("role") == "user"]
    return [
        each if isinstance(each, str) else "\n".join(p["text"] for p in each if "text" in p)
        for each in contents
    ]


def _is_bad_input(error: Exception, tool: str) -> bool:
    """Whether the framework refused this tool's arguments, so that the tool never began."""
    complaint = f"Invalid JSON input for tool {tool}:"
    return isinstance(error, ModelBehaviorError) and f"{error}:".startswith(complaint)
