"""Pydantic AI: `Agent(model, capabilities=[FourEyes(gate)])`."""

import time
from dataclasses import dataclass, replace
from typing import Any, Unpack

from pydantic import ValidationError
from pydantic_ai import (
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    ToolFailed,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    WrapModelRequestHandler,
    WrapOutputProcessHandler,
)
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    TextContent,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from foureyes_sdk import values, wire
from foureyes_sdk.action import Action
from foureyes_sdk.adapter import Adapter, AdapterOptions, Place, pause_details
from foureyes_sdk.client import Client
from foureyes_sdk.errors import ActionError, InvalidCall, NoEffect, Pending, UsageError
from foureyes_sdk.execution import Ran, described, result_lost
from foureyes_sdk.signatures import snapshot

KIND = "$pydantic_ai"


class FourEyes(AbstractCapability[Any]):
    """Governs every tool call. One that waits for a person ends the run as deferred."""

    def __init__(
        self,
        gate: Client,
        *,
        harmless_output_functions: bool = False,
        **options: Unpack[AdapterOptions],
    ) -> None:
        self._adapter = Adapter(gate, **options)
        self._harmless_output_functions = harmless_output_functions

    @staticmethod
    def wake(requests: DeferredToolRequests) -> DeferredToolResults:
        """The results to resume with. They grant nothing: foureyes is asked again."""
        ours = [id for id, details in requests.metadata.items() if "action_id" in details]
        return requests.build_results(approvals=dict.fromkeys(ours, True))

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Below every tool hook, so none can change approved arguments, retry, or hide an error.
        return _Governed(toolset, self._adapter)

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputProcessHandler,
    ) -> Any:
        # The model calls it as it calls a tool, but a run cannot pause there for a person.
        if output_context.has_function and not self._harmless_output_functions:
            raise UsageError(
                f"The output function {output_context.function_name or 'in output_type'} cannot be "
                "governed, so it did not run. Make it a tool. If the agent's output functions "
                "change nothing, pass harmless_output_functions=True to FourEyes."
            )
        return await handler(output)

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        adapter = self._adapter
        request = adapter.request(ctx.conversation_id)
        said = [_said(message, ctx) for message in ctx.messages]
        texts = [text for each in said for text in each]
        adapter.before_model(request, texts, ends_new=bool(said and said[-1]))
        started = time.perf_counter()
        try:
            response = await handler(request_context)
        except Exception:
            model = request_context.model.model_name
            adapter.record_model_call(request, started, status="failed", model=model)
            raise
        usage = response.usage
        adapter.record_model_call(
            request,
            started,
            status="succeeded",
            model=response.model_name,
            usage={"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
            body={"text": response.text or "", "tools": [c.tool_name for c in response.tool_calls]},
        )
        return response


@dataclass
class _Governed(WrapperToolset[Any]):
    adapter: Adapter

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        adapter = self.adapter
        channel = adapter.gate.link.on_loop()

        def approved(action: Action) -> dict[str, Any]:
            return (action.arguments or {}) if fields else _validated(action.arguments, ctx, tool)

        async def run(action: Action) -> Ran:
            if action.edited:
                arguments = _validated(action.arguments, ctx, tool)
            else:
                arguments = taken.arguments | taken.originals
            try:
                value = await self.wrapped.call_tool(name, arguments, ctx, tool)
            except ModelRetry as retry:
                # A tool's timeout comes as a retry too, though the tool may still be at work.
                if isinstance(retry.__context__, TimeoutError):
                    return Ran(retry, described(retry), retry.__context__)
                raise
            return Ran(value, _record(value))

        try:
            taken = snapshot(tool_args)
            fields = _fields_of_one_model(taken.arguments, ctx, tool)
            request = adapter.request(ctx.conversation_id)
            place, asked = _place(ctx, name, taken.arguments)
            key = adapter.key(request, request.id, name, [*place, asked])
            call = await adapter.call(
                channel, request, name, fields or tool_args, key, approved, ctx.deps
            )
            outcome = await adapter.govern(channel, call, run, place)
            value = outcome.ran.value if outcome.ran else _replayed(outcome.stored, outcome.action)
        except Pending as pending:
            raise ApprovalRequired(pause_details(pending.action)) from None
        except (ActionError, InvalidCall, _EditDoesNotFit) as error:
            raise ToolFailed(str(error)) from None
        if outcome.ran and outcome.ran.error:
            raise outcome.ran.value
        if outcome.notice is None:
            return value
        if isinstance(value, ToolReturn):
            return replace(value, return_value=[outcome.notice, value.return_value])
        return [outcome.notice, value]


class _EditDoesNotFit(NoEffect):
    pass


def _validated(data: Any, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> dict[str, Any]:
    validator = tool.args_validator
    try:
        if values.is_plain(data):
            arguments = validator.validate_json(wire.encode(data), context=ctx.validation_context)
        else:  # Pydantic's JSON parser would round a long number.
            arguments = validator.validate_python(data, context=ctx.validation_context)
    except ValidationError as error:
        raise _EditDoesNotFit(f"A reviewer's edit does not fit the tool: {error}") from None
    return dict(arguments)


def _fields_of_one_model(
    arguments: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
) -> dict[str, Any] | None:
    """The model sees the fields of a tool's only parameter as its arguments. So should policy."""
    fields = next(iter(arguments.values())) if len(arguments) == 1 else None
    named = tool.tool_def.parameters_json_schema.get("properties", {})
    if not isinstance(fields, dict) or arguments.keys() <= named.keys():
        return None
    try:
        return fields if _validated(fields, ctx, tool).keys() == arguments.keys() else None
    except _EditDoesNotFit:
        return None


def _said(message: ModelMessage, ctx: RunContext[Any]) -> list[str]:
    """What the user wrote. Beside a tool's result, a "user prompt" may be that tool's content."""
    parts = [part for part in message.parts if isinstance(part, UserPromptPart)]
    if any(isinstance(part, ToolReturnPart) for part in message.parts):
        parts = [part for part in parts[-1:] if part.content == ctx.prompt]
    return ["\n".join(_texts(part)) for part in parts]


def _texts(part: UserPromptPart) -> list[str]:
    content = [part.content] if isinstance(part.content, str) else part.content
    texts = (item.content if isinstance(item, TextContent) else item for item in content)
    return [text for text in texts if isinstance(text, str)]


def _prompt(message: ModelMessage) -> str:
    """What places a call in its conversation. Keys are made from it, so it must not change."""
    texts: list[str] = []
    for part in message.parts:
        if isinstance(part, UserPromptPart):
            content = [part.content] if isinstance(part.content, str) else part.content
            texts += [item for item in content if isinstance(item, str)]
    return "\n".join(texts)


def _place(ctx: RunContext[Any], name: str, arguments: dict[str, Any]) -> tuple[Place, Any]:
    """The call's place in its conversation, and its arguments as the model wrote them."""
    prompt, latest_prompt, uses, asked = "", "", 0, arguments
    for message in ctx.messages:
        if not isinstance(message, ModelResponse):
            latest_prompt = _prompt(message) or latest_prompt
            continue
        calls = [call for call in message.tool_calls if call.tool_call_id == ctx.tool_call_id]
        if calls:
            prompt, uses = latest_prompt, uses + 1
            # The model's own arguments, which `override_args` leaves alone.
            is_ours = len(calls) == 1 and calls[0].tool_name == name
            asked = calls[0].args_as_dict() if is_ours else arguments
    return Place(prompt, ctx.tool_call_id, uses), asked


def _record(value: Any) -> Any:
    if isinstance(value, dict) and KIND in value:
        value = ToolReturn(value)  # Or a stranger's JSON could be replayed as a user's message.
    if not isinstance(value, ToolReturn):
        return value
    fields = {"return_value": value.return_value, "content": value.content}
    return {KIND: "tool_return", **fields, "metadata": value.metadata}


def _replayed(stored: Any, action: Action) -> Any:
    if not isinstance(stored, dict) or stored.get(KIND) != "tool_return":
        return stored
    content = stored["content"]
    if isinstance(content, list) and not all(isinstance(item, str) for item in content):
        raise result_lost(action)
    return ToolReturn(stored["return_value"], content=content, metadata=stored["metadata"])
