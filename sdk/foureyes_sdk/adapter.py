"""What the framework adapters and the MCP gateway have in common."""

import functools
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypedDict, Unpack

from foureyes_sdk import lifecycle, values, wire
from foureyes_sdk.action import Action
from foureyes_sdk.channel import BlockingChannel, Channel
from foureyes_sdk.client import Client, NoteFields
from foureyes_sdk.errors import UsageError
from foureyes_sdk.lifecycle import Call, ErrorTypes, Ran, Runner
from foureyes_sdk.request import Request, current_request
from foureyes_sdk.signatures import Lookup
from foureyes_sdk.tools import error_types, seconds


class AdapterOptions(TypedDict, total=False):
    """`facts` maps a tool's name to a function of its arguments. `wait` precedes a pause."""

    wait: float
    facts: Mapping[str, Callable[..., Any]]
    no_effect: type[BaseException] | ErrorTypes
    prompt_version: str


class Outcome(NamedTuple):
    """`ran` is None when an earlier attempt ran the tool, and `stored` is then its result."""

    action: Action
    ran: Ran | None
    stored: Any = None

    @property
    def notice(self) -> str | None:
        """What the model must know beyond the result, which it would otherwise misread."""
        notices = []
        if self.action.edited:
            arguments = wire.encode(self.action.arguments).decode()
            notices.append(f"A reviewer edited this call. It ran with these arguments: {arguments}")
        if self.action.status == "unknown":
            notices.append(self.action.message)
        return "\n".join(notices) or None


class Adapter:
    def __init__(self, gate: Client, **options: Unpack[AdapterOptions]) -> None:
        if unknown := options.keys() - AdapterOptions.__optional_keys__:
            raise UsageError(f"Unknown options {sorted(unknown)}. See AdapterOptions for the list.")
        facts = options.get("facts", {})
        if not isinstance(facts, Mapping) or not all(map(callable, facts.values())):
            raise UsageError('`facts` maps tool names to functions: {"refund_order": look_up}.')
        self.gate = gate
        self.wait_seconds = seconds(options.get("wait", 0), "wait")
        self._facts = {tool: Lookup(function) for tool, function in facts.items()}
        self._no_effect = error_types(options.get("no_effect", ()))
        self._prompt_version = options.get("prompt_version")
        self._conversation = functools.lru_cache(maxsize=1024)(Request)

    def request(self, conversation: object = None) -> Request:
        """The open `gate.request`, or else one named after the framework's conversation."""
        request = current_request.get()
        if request is not None:
            return request
        if conversation is None:
            raise UsageError("This run has no id. Start and resume it in `with gate.request(ID)`.")
        return self._conversation(str(conversation))

    async def call(
        self, channel: Channel, request: Request, tool: str, arguments: dict[str, Any], key: str
    ) -> Call:
        data = {name: values.exact(value, name) for name, value in arguments.items()}
        details = {}
        if lookup := self._facts.get(tool):
            can_await = not isinstance(channel, BlockingChannel)
            details["facts"] = await lookup(arguments, "facts", can_await)
        return Call(request, tool, data, key, details, self._no_effect)

    async def govern(self, channel: Channel, call: Call, run: Runner) -> Outcome:
        """Run the call if it may run and has not yet. Raises ActionError if there is no result."""
        action = await lifecycle.admit(channel, call, self.wait_seconds)
        if not action.execute:
            return Outcome(action, None, lifecycle.stored_result(action))
        request = call.request
        # Governed calls inside the tool are counted from zero each time that it runs.
        token = current_request.set(
            Request(
                request.id,
                request.on_behalf_of,
                request.business_id,
                request.related_ids,
                request.callback_url,
            )
        )
        try:
            ran, action = await lifecycle.perform(self.gate.link, channel, call, action, run)
        finally:
            current_request.reset(token)
        return Outcome(action, ran)

    def record_model_call(
        self, request: Request, started: float, **fields: Unpack[NoteFields]
    ) -> None:
        """`started` is a reading of time.perf_counter."""
        fields["duration_ms"] = round((time.perf_counter() - started) * 1000)
        fields["prompt_version"] = self._prompt_version
        self.gate.note("model_call", request=request, **fields)


def with_defaults(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Add the defaults of a JSON schema, so that a reviewer sees all that will run."""
    defaults = {
        name: field["default"]
        for name, field in schema.get("properties", {}).items()
        if name not in arguments and isinstance(field, dict) and "default" in field
    }
    return {**arguments, **defaults}


def pause_details(action: Action) -> dict[str, str]:
    """What a paused run says about the action that it waits for."""
    return {"action_id": action.id, "tool": action.tool, "message": action.message}


def as_text(data: Any) -> str:
    return data if isinstance(data, str) else wire.encode(values.recorded(data)).decode()
