"""A Python call as named JSON arguments, and approved arguments as a Python call again."""

import copy
import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from foureyes_sdk import values, wire
from foureyes_sdk.action import Action
from foureyes_sdk.errors import InvalidCall, NoEffect, UsageError

_Kind = inspect.Parameter


class Snapshot(NamedTuple):
    """A call's arguments at the moment it was made."""

    given: dict[str, Any]
    arguments: dict[str, Any]
    originals: dict[str, Any]  # Copies of the values whose types JSON would lose.


def snapshot(given: dict[str, Any], ignored: Collection[str] = ()) -> Snapshot:
    arguments, originals = {}, {}
    for name, value in given.items():
        if name not in ignored:
            arguments[name] = values.exact(value, name)
            if not values.is_plain(value):
                originals[name] = copy.deepcopy(value)
    return Snapshot(given, arguments, originals)


def _changed_names(proposed: Mapping[str, Any], action: Action) -> set[str]:
    """The arguments that a reviewer changed, added or removed."""
    if not action.edited:
        return set()
    approved = action.arguments or {}
    return (proposed.keys() ^ approved.keys()) | {
        name
        for name in proposed.keys() & approved.keys()
        if wire.canonical(proposed[name]) != wire.canonical(approved[name])
    }


class Signature:
    """Everything about a function's parameters that can be worked out before any call."""

    def __init__(self, function: Callable[..., Any], ignore: Collection[str]) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        if unknown := set(ignore) - parameters.keys():
            raise UsageError(f"`ignore` names {sorted(unknown)}, which the tool does not take.")
        self.ignored = {*ignore, *({"self", "cls"} & set(list(parameters)[:1]))}
        kinds = {name: parameter.kind for name, parameter in parameters.items()}
        self._extra_positional = next((n for n in kinds if kinds[n] is _Kind.VAR_POSITIONAL), None)
        self._extra_named = next((n for n in kinds if kinds[n] is _Kind.VAR_KEYWORD), None)
        self._positional = [n for n in kinds if kinds[n] <= _Kind.POSITIONAL_OR_KEYWORD]
        self._names = kinds.keys() - {self._extra_named}
        self._is_simple = self._extra_named not in self.ignored and all(
            kind in (_Kind.POSITIONAL_OR_KEYWORD, _Kind.VAR_KEYWORD) for kind in kinds.values()
        )

    def hidden(self, call: Snapshot) -> tuple[Any, ...]:
        """The ignored arguments, and whatever the callable carries with it, such as its object."""
        function = self._function
        if inspect.isfunction(function):
            function = inspect.unwrap(function)
        if inspect.isfunction(function):
            carried: tuple[Any, ...] = function.__closure__ or ()
        else:
            carried = (getattr(function, "__self__", function),)
        return (*(call.given[name] for name in self.ignored), *carried)

    def takes(self, name: str) -> bool:
        return name in self._names or self._extra_named is not None

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Snapshot:
        """Name every argument, defaults included. Raises TypeError as the function would."""
        if self._is_simple:
            given = dict(zip(self._positional, args, strict=False), **kwargs)
            fits = given.keys() >= self._names if self._extra_named else given.keys() == self._names
            if fits and len(given) == len(args) + len(kwargs):
                return snapshot(given, self.ignored)
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = dict(bound.arguments)
        if self._extra_named is not None and self._extra_named not in self.ignored:
            extra = given.pop(self._extra_named)
            if clash := extra.keys() & given.keys():
                raise InvalidCall(f"{sorted(clash)} is given twice. Rename the keyword argument.")
            given |= extra
        return snapshot(given, self.ignored)

    def approved(self, call: Snapshot, action: Action) -> dict[str, Any]:
        """The arguments to run, by name. Raises NoEffect if an edit does not fit."""
        named = dict(action.arguments or {})
        changed = _changed_names(call.arguments, action)
        named |= {name: value for name, value in call.originals.items() if name not in changed}
        for name in changed:
            # Without it a default would run, which is not what the reviewer saw.
            if name not in named and name in self._names:
                raise NoEffect(f"The edit removed `{name}`, which the tool needs. Nothing ran.")
            if name in self.ignored or not self.takes(name):
                raise NoEffect(f"The edit added `{name}`, which the tool lacks. Nothing ran.")
            if name in named:
                named[name] = self._edited(name, named[name], call)
        return named | {name: call.given[name] for name in self.ignored}

    def spread(self, named: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Named arguments as the positional and keyword arguments of a call."""
        args = [named.pop(name) for name in self._positional]
        if self._extra_positional is not None:
            args += named.pop(self._extra_positional)
        if self._extra_named is not None and self._extra_named in self.ignored:
            named |= named.pop(self._extra_named)
        return args, named

    def result(self, data: Any) -> Any:
        """A stored result, as the function's return type if that can be built from it."""
        try:
            return values.typed(data, self._hints.get("return", Any))
        except Exception:
            return data

    def _edited(self, name: str, data: Any, call: Snapshot) -> Any:
        annotation = self._hints.get(name, Any)
        if name == self._extra_positional:
            return data
        if annotation is Any and name in call.originals:
            annotation = type(call.originals[name])
        try:
            value = values.typed(data, annotation)
        except Exception as error:
            raise NoEffect(f"The edit does not fit `{name}` ({error}). Nothing ran.") from None
        # A float parameter would round a long number, and then it is not the approved one.
        return data if isinstance(value, float) and value != data else value

    @cached_property
    def _hints(self) -> dict[str, Any]:
        try:
            return typing.get_type_hints(self._function)
        except Exception:
            return {}


class Lookup:
    """A function such as `facts=`, which is given those of the tool's arguments that it names."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        parameters = inspect.signature(function).parameters.values()
        named = [p for p in parameters if p.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)]
        self._takes_all = any(p.kind is _Kind.VAR_KEYWORD for p in parameters)
        self._names = {p.name for p in named}
        self.required = {p.name for p in named if p.default is p.empty}

    async def __call__(self, given: Mapping[str, Any], field: str, can_await: bool) -> Any:
        if missing := self.required - given.keys():
            raise InvalidCall(
                f"The call lacks {', '.join(sorted(missing))}. Add it and call again."
            )
        value = self._function(
            **{k: v for k, v in given.items() if self._takes_all or k in self._names}
        )
        if inspect.iscoroutine(value) and not can_await:
            value.close()
            raise UsageError(f"`{field}` is async but the call is not. Make both the same.")
        return values.exact(await value if inspect.isawaitable(value) else value, field)
