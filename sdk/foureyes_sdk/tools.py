"""A Python function behind the gate."""

import functools
import inspect
import os
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypedDict

from foureyes_sdk import lifecycle
from foureyes_sdk.action import Action
from foureyes_sdk.channel import finish
from foureyes_sdk.errors import ActionError, NoEffect, Pending, Running, UsageError
from foureyes_sdk.lifecycle import Call, ErrorTypes, Ran
from foureyes_sdk.request import Request, current_request, open_requests
from foureyes_sdk.signatures import Lookup, Signature, Snapshot

if TYPE_CHECKING:
    from foureyes_sdk.client import Client

LOOKUPS = ("facts", "business_id", "related_ids", "reason", "compensates", "idempotency_key")


class ToolOptions(TypedDict, total=False):
    """The options of `Client.tool`. Each function takes any of the tool's arguments, by name."""

    name: str
    wait: float
    no_effect: type[BaseException] | ErrorTypes
    ignore: Collection[str]
    facts: Callable[..., Any]
    business_id: Callable[..., Any]
    related_ids: Callable[..., Any]
    reason: Callable[..., Any]
    compensates: Callable[..., Any]
    idempotency_key: Callable[..., Any]


class Tool:
    def __init__(self, gate: "Client", function: Callable[..., Any], options: ToolOptions) -> None:
        if unknown := options.keys() - ToolOptions.__optional_keys__:
            raise UsageError(f"Unknown options {sorted(unknown)}. See ToolOptions for the list.")
        if not callable(function):
            raise UsageError('`tool` takes a function. To rename one, use tool(name="...").')
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError("A generator does its work after it returns. Return a list instead.")
        self._gate, self._function = gate, function
        self._name = options.get("name") or getattr(function, "__name__", "")
        if not self._name:
            raise UsageError('This callable has no name. Give it one with tool(name="...").')
        self._wait = seconds(options.get("wait", gate.wait_seconds), "wait")
        self._no_effect = error_types(options.get("no_effect", ()))
        self._signature = Signature(function, options.get("ignore", ()))
        self._is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
            type(function).__call__
        )
        self._lookups = {
            field: self._lookup(field, given)
            for field, given in options.items()
            if field in LOOKUPS
        }

    def wrapper(self) -> Callable[..., Any]:
        def governed(*args: Any, **kwargs: Any) -> Any:
            return finish(self._call(args, kwargs))

        async def governed_async(*args: Any, **kwargs: Any) -> Any:
            return await self._call(args, kwargs)

        return functools.wraps(self._function)(governed_async if self._is_async else governed)

    def _lookup(self, field: str, function: Any) -> Lookup:
        if not callable(function):
            raise UsageError(f"`{field}` must be a function of the tool's arguments.")
        lookup = Lookup(function)
        if unknown := sorted(n for n in lookup.required if not self._signature.takes(n)):
            raise UsageError(
                f"`{field}` asks for {unknown}, which {self._name} does not take. "
                "Name its parameters after the tool's."
            )
        return lookup

    async def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        request = current_request.get() or _request_of_its_own()
        snapshot = self._signature.bind(args, kwargs)
        details = {}
        for field, lookup in self._lookups.items():
            details[field] = await lookup(snapshot.given, field, self._is_async)
        _ids_as_text(details)
        call = Call(request, self._name, snapshot.arguments, "", details, self._no_effect)
        # A replayed tool does not make its inner calls again, so they are counted apart.
        outer = lifecycle.running.get()
        name = self._gate.key(request.id, outer and outer[1], self._name, snapshot.arguments)
        return await self._attempt(call, snapshot, name, None, self._wait)

    async def _attempt(
        self, call: Call, snapshot: Snapshot, name: str, turn: int | None, wait: float
    ) -> Any:
        link = self._gate.link
        channel = link.on_loop() if self._is_async else link.blocking
        turn = call.request.take_turn(name, turn)
        call.key = f"{name}-{turn}"
        try:
            action = await lifecycle.admit(channel, call, wait)
        except BaseException as error:
            if isinstance(error, Pending | Running) or not isinstance(error, ActionError):
                call.request.give_back_turn(name, turn)
            if isinstance(error, Pending):
                error.again = functools.partial(self._resume, call, snapshot, name, turn)
            raise
        if not action.execute:
            return self._signature.result(lifecycle.stored_result(action))
        run = functools.partial(self._run, call.request, snapshot)
        ran, _ = await lifecycle.perform(link, channel, call, action, run)
        return ran.value

    def _resume(
        self, call: Call, snapshot: Snapshot, name: str, turn: int, wait: float | None
    ) -> Any:
        wait = self._wait if wait is None else seconds(wait, "wait")
        attempt = self._attempt(call, snapshot, name, turn, wait)
        return attempt if self._is_async else finish(attempt)

    async def _run(self, request: Request, snapshot: Snapshot, action: Action) -> Ran:
        args, kwargs = self._signature.approved(snapshot, action)
        token = current_request.set(request)
        try:
            value = self._function(*args, **kwargs)
            if self._is_async:
                value = await value
        finally:
            current_request.reset(token)
        if inspect.iscoroutine(value):
            value.close()
            raise NoEffect(f"{self._name} returned a coroutine. Declare it with `async def`.")
        return Ran(value, value)


def seconds(value: float, name: str) -> float:
    if not isinstance(value, int | float) or not 0 <= value < float("inf"):
        raise UsageError(f"`{name}` is a number of seconds, 0 or more.")
    return value


def error_types(given: type[BaseException] | Collection[type[BaseException]]) -> ErrorTypes:
    types = tuple(given) if isinstance(given, Collection) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in types):
        raise UsageError("`no_effect` takes an exception type or a tuple of them.")
    return types


def _request_of_its_own() -> Request:
    # A thread does not inherit the request. Going on would drop `on_behalf_of` and the retry key.
    if open_requests:
        raise UsageError(
            "This call is outside any request while another is open. Put it in "
            "`with gate.request(...)`, or in a thread, call it through `request.run`."
        )
    return Request(f"call-{os.urandom(12).hex()}")


def _ids_as_text(details: dict[str, Any]) -> None:
    for field in ("business_id", "idempotency_key"):
        value = details.pop(field, None)
        if value is not None:
            details[field] = str(value)
    ids = details.pop("related_ids", None)
    if ids is not None:
        details["related_ids"] = [str(id) for id in (ids if isinstance(ids, list) else [ids])]
