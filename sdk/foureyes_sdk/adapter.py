"""What the framework adapters and the MCP gateway have in common."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict, Unpack

from foureyes_sdk import admission, execution, values, wire
from foureyes_sdk.action import Action
from foureyes_sdk.call import Call, ErrorTypes
from foureyes_sdk.channel import Channel
from foureyes_sdk.client import Client, NoteFields
from foureyes_sdk.errors import ActionError, InvalidCall, Unknown, UsageError
from foureyes_sdk.execution import Ran, Runner
from foureyes_sdk.memory import MAX_REMEMBERED
from foureyes_sdk.request import Request, Scope
from foureyes_sdk.signatures import Lookup
from foureyes_sdk.tools import error_types, seconds

STOPPED_MIDWAY = (
    "The tool stopped midway and may have taken effect. A person will check: do not retry it. "
    "A call that it made was told:"
)


class AdapterOptions(TypedDict, total=False):
    """The options of every adapter. docs/integrations.md describes each."""

    wait: float
    facts: Mapping[str, Callable[..., Any]]
    no_effect: type[BaseException] | ErrorTypes
    model: str
    prompt_version: str


class Place(NamedTuple):
    """Where in a conversation the model made a call. Some providers use an id again each turn."""

    prompt: str
    call_id: str | None
    uses: int
    """How often the history that the framework kept has this id."""


class Outcome(NamedTuple):
    """A call's answer: `ran` if the tool ran just now, or else the result that was `stored`."""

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
    """Proposes a framework's tool calls, runs those that may run, and records model calls."""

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
        self._model, self._prompt_version = options.get("model"), options.get("prompt_version")
        self._conversation = functools.lru_cache(maxsize=1024)(Request)

    def request(self, conversation: object = None) -> Request:
        """The open `gate.request`, or else one named after the framework's conversation.

        An agent that runs inside a tool stays in the conversation of that tool's call.
        """
        if scope := Scope.current():
            request = scope.request
            if conversation is None or request.conversation_id or scope.tool:
                return request
            return request.in_conversation(str(conversation))
        if conversation is None:
            raise UsageError("This run has no id. Start and resume it in `with gate.request(ID)`.")
        return self._conversation(str(conversation)).in_conversation(str(conversation))

    def before_model(self, request: Request, texts: Sequence[str], *, ends_new: bool) -> None:
        """Record the user's messages that the model is about to read. See `record_turns`."""
        request.is_prompted = True
        if (outer := Scope.innermost_tool()) is None:
            self.gate.record_turns(request, texts, ends_new=ends_new)
        elif ends_new and texts:
            # A model wrote this prompt for a sub-agent. As the user's, it would ground anything.
            note_id, body = self.gate.key(outer.key, *texts), {"text": texts[-1]}
            self.gate.note("message", request=request, id=note_id, name="agent", body=body)

    def before_tool(self, request: Request, texts: Sequence[str], *, ends_new: bool) -> None:
        """The same, for a run whose model calls do not pass through the adapter."""
        if not request.is_prompted and Scope.innermost_tool() is None:
            self.gate.record_turns(request, texts, ends_new=ends_new)

    def key(self, request: Request, *parts: Any) -> str:
        """The key for the call that these values single out among those of its conversation."""
        key = self.gate.key(*parts)
        if outer := Scope.innermost_tool():  # Each run of a sub-agent may number its calls anew.
            key = self.gate.key(outer.key, key)
        turns = self._turns(request)
        while key in request.spent_keys or key in turns.spent_keys:
            key = self.gate.key(key)
        return key

    async def call(
        self,
        channel: Channel,
        request: Request,
        tool: str,
        arguments: dict[str, Any],
        key: str,
        approved: Callable[[Action], Mapping[str, Any]] = lambda action: action.arguments or {},
        context: object = None,
    ) -> Call:
        """Prepare a call. `approved` reads an edited action's arguments for the `facts` lookup.

        `context` is the object that the framework hands to tools besides their arguments.
        """
        data = {name: values.exact(value, name) for name, value in arguments.items()}
        call = Call(request, tool, data, key, self._versions(request), self._no_effect)
        call.hidden = () if context is None else (context,)
        if lookup := self._facts.get(tool):

            async def facts_now(action: Action) -> Any:
                named = approved(action) if action.edited else arguments
                return await lookup(named, "facts", not channel.blocks)

            call.details["facts"] = await lookup(arguments, "facts", not channel.blocks)
            call.facts_now = facts_now
        return call

    async def govern(
        self, channel: Channel, call: Call, run: Runner, place: Place | None = None
    ) -> Outcome:
        """Run the call if it may run and has not yet. Raises ActionError if there is no result."""
        request, key = call.request, call.key
        action = await admission.admit(self.gate.link, channel, call, self.wait_seconds)
        if place is not None:
            self._turns(request).note_answer(request, place, key, is_new=action.execute)
        if not action.execute:
            return Outcome(action, None, execution.stored_result(action))
        # Governed calls inside the tool are counted from zero each time that it runs.
        call = replace(call, request=request.counted_anew())
        call.request.model = call.details.get("model")
        call.request.prompt_version = call.details.get("prompt_version")
        try:
            ran, action = await execution.perform(self.gate.link, channel, call, action, run)
        except (ActionError, InvalidCall) as error:
            if action.risk == "read":
                raise
            # It came from a call inside the tool. The model would take it to mean that nothing ran.
            raise Unknown(action, f"{STOPPED_MIDWAY} {error}") from error
        return Outcome(action, ran)

    def _versions(self, request: Request) -> dict[str, Any]:
        """The model that last answered this agent, or else the one that was named."""
        model = self._turns(request).models.get(self._agent()) or self._model or request.model
        found = {"model": model, "prompt_version": self._prompt_version or request.prompt_version}
        return {name: value for name, value in found.items() if value}

    def _agent(self) -> tuple[int, str | None]:
        """Tells a sub-agent, which may use another model, from the agent whose tool runs it."""
        outer = Scope.innermost_tool()
        return id(self), outer.key if outer else None

    def _turns(self, request: Request) -> "_Turns":
        return _turns_of(self.gate.key(request.id, request.on_behalf_of))

    def record_model_call(
        self, request: Request, started: float, **fields: Unpack[NoteFields]
    ) -> None:
        """Note a call to the model that began at `started`, a reading of time.perf_counter."""
        fields["duration_ms"] = round((time.perf_counter() - started) * 1000)
        fields["prompt_version"] = self._prompt_version or request.prompt_version
        if fields.get("status") == "succeeded":
            self._turns(request).models[self._agent()] = fields.get("model")
        self.gate.note("model_call", request=request, **fields)


class _Turns:
    """What this process has seen of one end user's request id, however often it was opened."""

    def __init__(self) -> None:
        self.spent_keys: set[str] = set()
        self.models: dict[object, str | None] = {}
        self._answered: dict[object, tuple[str, str, Request]] = {}

    def note_answer(self, request: Request, place: Place, key: str, *, is_new: bool) -> None:
        """Spend the key of an earlier call whose place a later prompt's call has taken.

        Where no history is kept, that is the only sign that the earlier call, made again, is
        wanted. Turns within one opening spend it only there, so that a re-run finds them all.
        """
        prompt, earlier, opening = self._answered.get(place[1:], (place.prompt, key, request))
        if prompt != place.prompt and earlier != key:
            if opening is request:
                request.spent_keys.add(earlier)
            elif is_new:
                self.spent_keys.add(earlier)
        self._answered[place[1:]] = (place.prompt, key, request)


@functools.lru_cache(maxsize=MAX_REMEMBERED)
def _turns_of(request_and_user: str) -> _Turns:
    return _Turns()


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
