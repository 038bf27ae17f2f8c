"""A request, and the rule for which request the running code belongs to."""

import copy
import os
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, Self, TypeVar

from foureyes_sdk.action import Action
from foureyes_sdk.errors import UsageError

P = ParamSpec("P")
T = TypeVar("T")

MAX_ID_CHARS = 256

open_requests: set["Request"] = set()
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
    ) -> None:
        self.id = _checked(id, "request")
        self.conversation_id = (
            None if conversation_id is None else _checked(conversation_id, "conversation")
        )
        self.on_behalf_of = on_behalf_of
        self.business_id = business_id
        self.related_ids = related_ids
        self.callback_url = callback_url
        self.intent: str | None = None
        """What `Client.request` was told that the user asked for."""
        self.is_prompted = False
        """Whether an adapter has seen what the model was given."""
        self.answered: dict[object, tuple[str, str]] = {}
        """For each id that a model gave a call: the prompt and key of the last call answered."""
        self.spent_keys: set[str] = set()
        self._lock = threading.Lock()
        self._counts: dict[object, int] = {}
        self._unfinished: dict[object, set[int]] = {}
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
        return Request(self.id, *ids, self.callback_url, self.conversation_id)

    def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a function as part of this request: `pool.submit(request.run, refund, "A1")`."""
        with Scope(self):
            return function(*args, **kwargs)

    def take_turn(self, call: object, turn: int | None = None) -> int:
        """Number a call among the same calls of this run, or take up a given number again."""
        with self._lock:
            unfinished = self._unfinished.get(call)
            if unfinished:
                turn = min(unfinished) if turn is None else turn
                unfinished.discard(turn)
            elif turn is None:
                turn = self._counts.get(call, 0)
                self._counts[call] = turn + 1
            return turn

    def give_back_turn(self, call: object, turn: int) -> None:
        """The call has no answer yet, so the next one like it carries on with its action."""
        with self._lock:
            self._unfinished.setdefault(call, set()).add(turn)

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

    def __init__(self, action: Action, key: str) -> None:
        self.action, self.key = action, key
        self.wrote = False
        """Whether a governed call inside it may have changed something."""


class Scope:
    """A block of code that belongs to a request, and perhaps to a running tool.

    Tasks and forked processes that start in the block inherit it, and may outlive it.
    """

    def __init__(self, request: Request, tool: RunningTool | None = None) -> None:
        self.request, self.tool = request, tool
        self._pid, self._ended = os.getpid(), False

    def __enter__(self) -> Self:
        self.tool = self.tool or self.innermost_tool()
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: Any) -> None:
        self._ended = True
        _current.reset(self._token)

    @property
    def was_forked(self) -> bool:
        """Whether this is a child of the process that entered the block."""
        return self._pid != os.getpid()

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
        user = scope.request.on_behalf_of
        if scope._ended and any(other.on_behalf_of != user for other in list(open_requests)):
            raise UsageError(
                "This task outlived the request that started it, and another user's is open. "
                "Open `with gate.request(...)` in the task."
            )
        return scope


def current_action() -> Action:
    """The action being run. Pass its `id` downstream as that system's idempotency key."""
    scope = Scope.current()
    if scope is None or scope.tool is None:
        raise UsageError("No action is running. Call current_action() inside a governed tool.")
    return scope.tool.action
