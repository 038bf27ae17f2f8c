"""A request, and the rule for which request the running code belongs to."""

import copy
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from foureyes_sdk.action import Action
from foureyes_sdk.errors import UsageError
from foureyes_sdk.memory import Memory

P = ParamSpec("P")
T = TypeVar("T")

MAX_ID_CHARS = 256

open_requests: set["Request"] = set()
running_tools: set["RunningTool"] = set()
_unanswered = Memory()
"""What foureyes cannot see of each call that has no answer yet, for later runs of its request."""
_current: ContextVar["Scope | None"] = ContextVar("foureyes_scope", default=None)


class Request:
    """One user request or agent run. Made by `Client.request`, and used with `with`."""

    def __init__(
        self,
        id: str,
        on_behalf_of: str | None = None,
        business_id: str | None = None,
        related_ids: tuple[str, ...] = (),
        callback_url: str | None = None,
        conversation_id: str | None = None,
        model: str | None = None,
        prompt_version: str | None = None,
    ) -> None:
        self.id = _checked(id, "request")
        self.conversation_id = (
            None if conversation_id is None else _checked(conversation_id, "conversation")
        )
        self.on_behalf_of = on_behalf_of
        self.business_id = business_id
        self.related_ids = related_ids
        self.callback_url = callback_url
        self.model, self.prompt_version = model, prompt_version
        self.intent: str | None = None
        """What `Client.request` was told that the user asked for."""
        self.is_prompted = False
        """Whether an adapter has seen what the model was given."""
        self.spent_keys: set[str] = set()
        self._lock = threading.Lock()
        self._counts: dict[object, int] = {}
        self._unfinished: dict[object, dict[int, tuple[Any, ...]]] = {}
        self._scope: Scope | None = None
        self._in_conversations: dict[str, Request] = {}

    @property
    def history(self) -> tuple[str, str | None]:
        """Names the earlier events that a policy may read for this request's calls."""
        return self.conversation_id or self.id, self.on_behalf_of

    def in_conversation(self, conversation_id: str) -> "Request":
        """The same request, as a turn of a framework's conversation. It may serve several."""
        if (turn := self._in_conversations.get(conversation_id)) is None:
            turn = copy.copy(self)
            turn.conversation_id = _checked(conversation_id, "conversation")
            turn = self._in_conversations.setdefault(conversation_id, turn)
        return turn

    def counted_anew(self) -> "Request":
        """A request with the same ids, which knows of no call yet."""
        ids = (self.on_behalf_of, self.business_id, self.related_ids)
        versions = (self.model, self.prompt_version)
        return Request(self.id, *ids, self.callback_url, self.conversation_id, *versions)

    @property
    def run(self) -> Callable[Concatenate[Callable[P, T], P], T]:
        """Call a function as part of this request: `pool.submit(request.run, refund, "A1")`."""
        # A property, since only the thread that hands work over knows which tool it is for.
        inside = Scope.callers()
        thread = threading.get_ident() if _current.get() else None

        def run(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
            at_work = (each for each in list(running_tools) if each.request_id == self.id)
            callers = inside or {each for each in at_work if thread in (None, each.thread)}
            with Scope(self, callers=callers):
                return function(*args, **kwargs)

        return run

    def take_turn(self, call: object, turn: int | None = None, hidden: tuple[Any, ...] = ()) -> int:
        """Number a call among the same calls of this run, or take up a given number again."""
        with self._lock:
            unfinished = self._unfinished.get(call, {})
            if turn is None and unfinished:
                ours = (n for n, unseen in unfinished.items() if all(map(_alike, unseen, hidden)))
                turn = min(ours, default=None)
            while turn is None:
                turn = self._counts.get(call, 0)
                self._counts[call] = turn + 1
                unseen = _unanswered.take((call, turn)) or ()
                if not all(map(_alike, unseen, hidden)):  # An earlier run left another call here.
                    _unanswered.put((call, turn), unseen)
                    self._unfinished.setdefault(call, {})[turn] = unseen
                    turn = None
            unfinished.pop(turn, None)
            _unanswered.take((call, turn))
            return turn

    def give_back_turn(self, call: object, turn: int, unseen: tuple[Any, ...]) -> None:
        """The call has no answer yet. The next like it, even in what is `unseen`, carries on."""
        with self._lock:
            self._unfinished.setdefault(call, {})[turn] = unseen
            if unseen:
                _unanswered.put((call, turn), unseen)

    def __enter__(self) -> Self:
        if self._scope is not None:
            raise UsageError("This request is already open. In another thread, use `request.run`.")
        self._scope = Scope(self).__enter__()
        open_requests.add(self)
        return self

    def __exit__(self, *_: Any) -> None:
        open_requests.discard(self)
        scope, self._scope = self._scope, None
        if scope is not None:
            scope.__exit__()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: Any) -> None:
        self.__exit__()


def _checked(any_id: str, kind: str) -> str:
    if not isinstance(any_id, str) or not 0 < len(any_id) <= MAX_ID_CHARS:
        raise UsageError(f"A {kind} id is a string of 1 to {MAX_ID_CHARS} characters.")
    return any_id


class RunningTool:
    """A governed tool at work, as the code inside it sees it."""

    def __init__(self, action: Action, key: str, request_id: str) -> None:
        self.action, self.key = action, key
        self.request_id, self.thread = request_id, threading.get_ident()
        self.writes: set[str] = set()
        """The governed calls inside it that may have changed something, or yet may."""


class Scope:
    """A block of code that belongs to a request, and perhaps to a running tool.

    Tasks and forked processes that start in the block inherit it, and may outlive it.
    """

    def __init__(
        self, request: Request, tool: RunningTool | None = None, callers: Iterable[RunningTool] = ()
    ) -> None:
        self.request, self.tool = request, tool
        self._callers = {tool} if tool else {*callers, *self.callers()}
        self._enclosing: Scope | None = None
        self._pid, self._ended = os.getpid(), False

    def __enter__(self) -> Self:
        self.tool = self.tool or self.innermost_tool()
        around = _current.get()
        if around and around.request.id == self.request.id and not around._is_over:
            self._enclosing = around
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: Any) -> None:
        self._ended = True
        _current.reset(self._token)

    @property
    def was_forked(self) -> bool:
        """Whether this is a child of the process that entered the block."""
        return self._pid != os.getpid()

    @property
    def _is_over(self) -> bool:
        """Whether this block has ended, and so has every block of its request around it."""
        return self._ended and (self._enclosing is None or self._enclosing._is_over)

    @staticmethod
    def callers() -> set[RunningTool]:
        """The governed tools that this code may be working for, in this thread or another."""
        scope = _current.get()
        return scope._callers if scope else set()

    @staticmethod
    def innermost_tool() -> RunningTool | None:
        """The governed tool that is still at work around this code, if there is one."""
        scope = _current.get()
        return None if scope is None or scope._ended or scope.was_forked else scope.tool

    @staticmethod
    def current() -> "Scope | None":
        """Raises UsageError in a worker that may be serving another request than it inherited."""
        scope = _current.get()
        if scope is None:
            return None
        if scope.was_forked:
            raise UsageError(
                "This process was forked inside a request, and may now be working for another. "
                "Open `with gate.request(...)` in the process."
            )
        if scope._is_over and scope.request not in open_requests:
            raise UsageError(
                "This task outlived the request that started it, and may now be working for "
                "another. Await it in the request, or open `with gate.request(...)` in the task."
            )
        return scope


def _alike(one: Any, other: Any) -> bool:
    """Whether two values are equal, or are objects of one class with equal attributes."""
    with suppress(Exception):  # Not every value can be compared, or has attributes.
        if one is other or one == other:
            return True
        return type(one) is type(other) and bool(vars(one)) and vars(one) == vars(other)
    return False


def current_action() -> Action:
    """The action being run. Pass its `id` downstream as that system's idempotency key."""
    scope = Scope.current()
    if scope is None or scope.tool is None:
        raise UsageError("No action is running. Call current_action() inside a governed tool.")
    return scope.tool.action
