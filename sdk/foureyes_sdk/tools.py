"""A Python function behind the gate."""

import functools
import inspect
import os
from collections.abc import Callable, Collection
from typing import Any, TypedDict

from foureyes_sdk import admission, execution, wire
from foureyes_sdk.action import Action
from foureyes_sdk.call import Call, ErrorTypes
from foureyes_sdk.channel import finish
from foureyes_sdk.errors import ActionError, Pending, Running, Unavailable, UsageError
from foureyes_sdk.execution import Ran
from foureyes_sdk.link import Link
from foureyes_sdk.memory import Memory
from foureyes_sdk.request import Request, RunningTool, Scope, open_requests
from foureyes_sdk.signatures import Lookup, Signature, Snapshot

Turn = tuple[object, int]
"""Which calls are the same, and this one's number among them."""

LOOKUPS = ("facts", "business_id", "related_ids", "reason", "compensates", "idempotency_key")

_unanswered_lone_calls = Memory()
"""The request made for each call outside any request that raised Unavailable."""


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
    """Turns each call of a function into a proposal, and runs the function if it may."""

    def __init__(
        self, link: Callable[[], Link], function: Callable[..., Any], options: ToolOptions
    ) -> None:
        if unknown := options.keys() - ToolOptions.__optional_keys__:
            raise UsageError(f"Unknown options {sorted(unknown)}. See ToolOptions for the list.")
        if not callable(function):
            raise UsageError('`tool` takes a function. To rename one, use tool(name="...").')
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError("A generator does its work after it returns. Return a list instead.")
        self._link, self._function = link, function
        self._name = options.get("name") or getattr(function, "__name__", "")
        if not self._name:
            raise UsageError('This callable has no name. Give it one with tool(name="...").')
        self._wait = seconds(options["wait"], "wait")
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
        scope = Scope.current()
        if scope is None and open_requests:
            # A thread does not inherit the request. Going on would drop the user and the keys.
            raise UsageError(
                "This call is outside any request while another is open. Put it in "
                "`with gate.request(...)`, or in a thread, call it through `request.run`."
            )
        snapshot = self._signature.bind(args, kwargs)
        details = {}
        for field, lookup in self._lookups.items():
            details[field] = await lookup(snapshot.given, field, self._is_async)
        _ids_as_text(details)
        if scope is not None:
            return await self._start(scope.request, scope.tool, snapshot, details)
        ids = [details.get(field) for field in ("business_id", "related_ids")]
        lone = wire.digest(self._name, snapshot.arguments, ids)
        request = _unanswered_lone_calls.take(lone) or Request(f"call-{os.urandom(12).hex()}")
        try:
            return await self._start(request, None, snapshot, details)
        except Unavailable:
            _unanswered_lone_calls.put(lone, request)
            raise

    async def _start(
        self, request: Request, outer: RunningTool | None, snapshot: Snapshot, details: Any
    ) -> Any:
        # A tool whose stored result is used makes no inner calls, so those are counted apart.
        name = self._link().endpoint.key(
            request.id, outer and outer.key, self._name, snapshot.arguments
        )
        call = Call(request, self._name, snapshot.arguments, name, details, self._no_effect)
        if "facts" in details:
            call.facts_now = functools.partial(self._facts_now, snapshot)
        same_calls = (name, call.ids)
        call.hidden = self._signature.hidden(snapshot)
        turn = request.take_turn(same_calls, hidden=call.hidden)
        call.key, call.may_join = f"{name}-{turn}", turn == 0 and not (outer and call.unseen())
        return await self._attempt(call, snapshot, (same_calls, turn), self._wait, None)

    async def _attempt(
        self, call: Call, snapshot: Snapshot, turn: Turn, wait: float, action_id: str | None
    ) -> Any:
        link = self._link()
        channel = link.on_loop() if self._is_async else link.blocking
        try:
            action = await admission.admit(link, channel, call, wait, action_id)
        except BaseException as error:
            if isinstance(error, Pending | Running) or not isinstance(error, ActionError):
                unseen = call.unseen(error.action if isinstance(error, ActionError) else None)
                call.request.give_back_turn(*turn, unseen)
            if isinstance(error, Pending):
                error.again = functools.partial(self._resume, call, snapshot, turn, error.action.id)
            raise
        if not action.execute:
            return self._signature.result(execution.stored_result(action))
        run = functools.partial(self._run, snapshot)
        ran, _ = await execution.perform(link, channel, call, action, run)
        return ran.value

    def _resume(
        self, call: Call, snapshot: Snapshot, turn: Turn, action_id: str, wait: float | None
    ) -> Any:
        wait = self._wait if wait is None else seconds(wait, "wait")
        call.request.take_turn(*turn)
        attempt = self._attempt(call, snapshot, turn, wait, action_id)
        return attempt if self._is_async else finish(attempt)

    async def _facts_now(self, snapshot: Snapshot, action: Action) -> Any:
        named = self._signature.approved(snapshot, action)
        return await self._lookups["facts"](named, "facts", self._is_async)

    async def _run(self, snapshot: Snapshot, action: Action) -> Ran:
        args, kwargs = self._signature.spread(self._signature.approved(snapshot, action))
        value = self._function(*args, **kwargs)
        if self._is_async:
            value = await value
        execution.refuse_unstarted(self._function, value)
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


def _ids_as_text(details: dict[str, Any]) -> None:
    """Lookups may return numbers or UUIDs, and None for "there is no such id"."""
    for field in ("business_id", "idempotency_key"):
        value = details.pop(field, None)
        if value is not None:
            details[field] = str(value)
    ids = details.pop("related_ids", None)
    if ids is not None:
        details["related_ids"] = [str(id) for id in (ids if isinstance(ids, list) else [ids])]
