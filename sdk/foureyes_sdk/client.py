"""The client: one object for synchronous and asynchronous code."""

import asyncio
import os
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack, cast, overload
from urllib.parse import urlencode

from foureyes_sdk import admission, outbox, values, wire
from foureyes_sdk.action import Action
from foureyes_sdk.channel import Channel, finish
from foureyes_sdk.errors import UsageError
from foureyes_sdk.http import Endpoint
from foureyes_sdk.link import Link
from foureyes_sdk.request import Request, Scope
from foureyes_sdk.tools import Tool, ToolOptions, seconds

F = TypeVar("F", bound=Callable[..., Any])
NoteType = Literal["intent", "model_call", "step", "tool_call", "message"]

DEFAULT_URL = "http://127.0.0.1:8000"


class NoteFields(TypedDict, total=False):
    """The optional fields of a note. `usage` has `input_tokens` and `output_tokens`."""

    id: str | None
    name: str | None
    status: str | None
    duration_ms: int | None
    model: str | None
    prompt_version: str | None
    usage: dict[str, int] | None
    business_id: str | None
    related_ids: list[str] | None
    body: Any


class Client:
    """Puts tools behind a foureyes server. Safe to share between threads, loops and forks.

    `url` and `token` default to FOUREYES_URL and FOUREYES_TOKEN. The rest are seconds: `wait` for
    a reviewer before raising Pending, `timeout` for one HTTP request, and `retry_for` an
    unreachable server before raising Unavailable.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        wait: float = 60,
        timeout: float = 10,
        retry_for: float = 5,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        self.wait_seconds = seconds(wait, "wait")
        self._endpoint = Endpoint(
            url or os.environ.get("FOUREYES_URL") or DEFAULT_URL,
            (token or os.environ.get("FOUREYES_TOKEN", "")).strip(),
            seconds(timeout, "timeout"),
            seconds(retry_for, "retry_for"),
            verify,
        )
        self._links: dict[int, Link] = {}

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Govern a function, plain or `async def`. It runs only as, and when, foureyes allows."""
        options.setdefault("wait", self.wait_seconds)

        def govern(function: Any) -> Any:
            return Tool(lambda: self.link, function, options).wrapper()

        return govern if function is None else govern(function)

    def request(
        self,
        id: str,
        *,
        intent: str | None = None,
        conversation_id: str | None = None,
        on_behalf_of: str | None = None,
        business_id: str | None = None,
        related_ids: Iterable[str] = (),
        callback_url: str | None = None,
        model: str | None = None,
        prompt_version: str | None = None,
    ) -> Request:
        """Start a run of one user request. A later run with the same id repeats no write.

        Give every request of a chat the same `conversation_id`, and the policy can read what was
        said and looked up in the earlier ones. `model` and `prompt_version` go on its proposals.
        """
        related = (related_ids,) if isinstance(related_ids, str) else tuple(related_ids)
        ids = (id, on_behalf_of, business_id, related)
        request = Request(*ids, callback_url, conversation_id, model, prompt_version)
        if intent is not None:
            self.record_turns(request, [intent], ends_new=True)
            request.intent = intent
        return request

    def note(
        self, type: NoteType, *, request: Request | None = None, **fields: Unpack[NoteFields]
    ) -> None:
        """Record something that needs no permission. It is sent in the background."""
        request = request or _scope_for("note").request
        if unknown := fields.keys() - NoteFields.__optional_keys__:
            raise UsageError(f"A note has no fields {sorted(unknown)}. Put them in `body`.")
        self._send_note(type, request, fields)

    def _send_note(self, type: NoteType, request: Request, fields: Mapping[str, Any]) -> None:
        note = {
            "id": os.urandom(16).hex(),
            "type": type,
            "request_id": request.id,
            "occurred_at": datetime.now(UTC).isoformat(),
        }
        given = {
            "conversation_id": request.conversation_id,
            "on_behalf_of": request.on_behalf_of,
            "business_id": request.business_id,
            "related_ids": request.related_ids or None,
            **fields,
        }
        note |= {name: values.recorded(value) for name, value in given.items() if value is not None}
        is_said = type == "intent" or (type == "message" and note.get("name") == "user")
        self.link.outbox.put_note(wire.encode(note), request, is_turn=is_said)

    @contextmanager
    def step(self, name: str, body: Any = None) -> Iterator[None]:
        """Record a block as a workflow step, with its duration and whether it raised."""
        scope = _scope_for("step")
        started, status = time.perf_counter(), "failed"
        try:
            yield
            status = "succeeded"
        finally:
            duration_ms = round((time.perf_counter() - started) * 1000)
            if not scope.was_forked:
                self.note("step", name=name, status=status, duration_ms=duration_ms, body=body)

    def get(self, action_id: str, *, wait: float = 0) -> Action:
        """Fetch an action. With `wait`, return as soon as it is no longer pending."""
        return finish(self._get(self.link.blocking, action_id, wait))

    async def aget(self, action_id: str, *, wait: float = 0) -> Action:
        return await self._get(self.link.on_loop(), action_id, wait)

    def cancel(self, action_id: str, comment: str | None = None) -> Action:
        """Withdraw an action that has not started."""
        return finish(self._cancel(self.link.blocking, action_id, comment))

    async def acancel(self, action_id: str, comment: str | None = None) -> Action:
        return await self._cancel(self.link.on_loop(), action_id, comment)

    def allowed_tools(self, on_behalf_of: str | None = None) -> list[dict[str, Any]]:
        """The tools that this agent may call, each with `name`, `risk`, `tier` and `schema`."""
        return finish(self._allowed_tools(self.link.blocking, on_behalf_of))

    async def aallowed_tools(self, on_behalf_of: str | None = None) -> list[dict[str, Any]]:
        return await self._allowed_tools(self.link.on_loop(), on_behalf_of)

    def flush(self, timeout: float = outbox.EXIT_SECONDS) -> None:
        """Block until every note and result is recorded, or raise Undelivered."""
        self.link.outbox.flush(seconds(timeout, "timeout"))

    def close(self) -> None:
        """Flush, then close the connections. Leaving the process flushes too."""
        self.flush()
        channel = self.link.blocking
        finish(channel.run(channel.batcher.close()))

    async def aclose(self) -> None:
        await self.link.on_loop().batcher.close()
        await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: Any) -> None:
        await self.aclose()

    @property
    def link(self) -> Link:
        """For adapters. A forked child gets connections and a thread of its own."""
        pid = os.getpid()
        return self._links.get(pid) or self._links.setdefault(pid, Link(self._endpoint))

    def key(self, *parts: Any) -> str:
        """For adapters: an id made from these values, the same in every process."""
        return self._endpoint.key(*parts)

    def record_turns(self, request: Request, texts: Sequence[str], *, ends_new: bool) -> None:
        """For adapters: record the user's messages, once however often the request runs.

        `texts` are oldest first. `ends_new` says that the model has yet to answer the last.
        """
        turns = self.link.turns(request.history)
        with turns.lock:
            for turn in turns.unrecorded(request, texts, ends_new=ends_new):
                fields = {"id": turn.id, "alias": turn.alias, "body": {"text": turn.text}}
                if turn.is_intent:
                    self._send_note("intent", request, fields)
                else:
                    self._send_note("message", request, fields | {"name": "user"})

    async def _get(self, channel: Channel, action_id: str, wait: float) -> Action:
        deadline = time.monotonic() + seconds(wait, "wait")
        return await admission.watch(channel, action_id, deadline)

    async def _cancel(self, channel: Channel, action_id: str, comment: str | None) -> Action:
        body = wire.encode({} if comment is None else {"comment": comment})
        return (await channel.ask(f"{admission.action_path(action_id)}/cancel", body)).action()

    async def _allowed_tools(self, channel: Channel, user: str | None) -> list[dict[str, Any]]:
        query = "" if user is None else "?" + urlencode({"on_behalf_of": user})
        answer = await channel.ask(f"/v1/tools{query}")
        return cast(list[dict[str, Any]], answer.checked()["items"])


def _scope_for(what: str) -> Scope:
    if (scope := Scope.current()) is None:
        raise UsageError(f"A {what} belongs to a request. Put it in `with gate.request(...)`.")
    return scope
