"""One user request or agent run, which gives its calls their retry keys."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar, Token
from typing import Any, ParamSpec, Self, TypeVar

from foureyes_sdk.errors import UsageError

P = ParamSpec("P")
T = TypeVar("T")

MAX_ID_CHARS = 256

current_request: ContextVar["Request | None"] = ContextVar("foureyes_request", default=None)
open_requests: set["Request"] = set()


class Request:
    """Made by `Client.request`. Use it with `with` or `async with`."""

    def __init__(
        self,
        id: str,
        on_behalf_of: str | None = None,
        business_id: str | None = None,
        related_ids: tuple[str, ...] = (),
        callback_url: str | None = None,
    ) -> None:
        if not isinstance(id, str) or not 0 < len(id) <= MAX_ID_CHARS:
            raise UsageError(f"A request id is a string of 1 to {MAX_ID_CHARS} characters.")
        self.id = id
        self.on_behalf_of = on_behalf_of
        self.business_id = business_id
        self.related_ids = related_ids
        self.callback_url = callback_url
        self.notes_sent: Future[None] | None = None
        self._lock = threading.Lock()
        self._counts: dict[str, int] = {}
        self._unfinished: dict[str, set[int]] = {}
        self._token: Token[Request | None] | None = None

    def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a function as part of this request: `pool.submit(request.run, refund, "A1")`."""
        token = current_request.set(self)
        try:
            return function(*args, **kwargs)
        finally:
            current_request.reset(token)

    def take_turn(self, call: str, turn: int | None = None) -> int:
        """Number a call among the identical calls of this run, or take up a given number again."""
        with self._lock:
            unfinished = self._unfinished.get(call)
            if unfinished:
                turn = min(unfinished) if turn is None else turn
                unfinished.discard(turn)
            elif turn is None:
                turn = self._counts.get(call, 0)
                self._counts[call] = turn + 1
            return turn

    def give_back_turn(self, call: str, turn: int) -> None:
        """The call has no answer yet, so the next identical one carries on with its action."""
        with self._lock:
            self._unfinished.setdefault(call, set()).add(turn)

    def __enter__(self) -> Self:
        if self._token is not None:
            raise UsageError("This request is already open. In another thread, use `request.run`.")
        self._token = current_request.set(self)
        open_requests.add(self)
        return self

    def __exit__(self, *_: Any) -> None:
        open_requests.discard(self)
        token, self._token = self._token, None
        if token is not None:
            current_request.reset(token)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: Any) -> None:
        self.__exit__()
