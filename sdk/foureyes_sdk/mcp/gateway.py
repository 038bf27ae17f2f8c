"""The MCP server that the agent sees: it lists what policy allows and governs each call."""

import asyncio
import functools
import json
import logging
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import urlencode

import mcp
from mcp.server import Server, ServerRequestContext
from mcp.types import CallToolRequestParams, CallToolResult, ListToolsResult, TextContent

from foureyes_sdk import wire
from foureyes_sdk.action import Action
from foureyes_sdk.adapter import Adapter, Outcome
from foureyes_sdk.client import Client
from foureyes_sdk.errors import (
    ActionError,
    FourEyesError,
    InvalidCall,
    NoEffect,
    Pending,
    ResultLost,
    Running,
    Unknown,
)
from foureyes_sdk.execution import Ran, described
from foureyes_sdk.mcp.journal import Entry, Journal
from foureyes_sdk.mcp.sittings import Sittings
from foureyes_sdk.mcp.upstream import Upstream, UpstreamDown, cause
from foureyes_sdk.request import Request

log = logging.getLogger("foureyes_sdk")

Context = ServerRequestContext[Any, Any]

# MCP has no notion of a user request. One that never ended would keep a tripped breaker forever.
REQUEST_SECONDS = 600
# A model that was told to call again may do so once too often.
REVIEWED_SECONDS = 600
REJECTED_SECONDS = 24 * 3600
SHUTDOWN_SECONDS = 30
CALL_AGAIN = "To learn the outcome, call this tool again later with exactly the same arguments."


@dataclass(frozen=True)
class Settings:
    scope: Any  # Whatever tells this gateway's calls from another's in a shared journal.
    hold_seconds: float
    request_id: str | None
    conversation_id: str | None
    on_behalf_of: str | None
    no_effect: Sequence[str]
    model: str | None = None
    prompt_version: str | None = None


class _Reply(NamedTuple):
    result: CallToolResult
    close_after_seconds: float | None  # How long a repeat still joins this action; None: for good.
    succeeded_earlier: Action | None = None


class Gateway:
    def __init__(self, gate: Client, upstream: Upstream, journal: Journal, settings: Settings):
        self._gate, self._upstream = gate, upstream
        self._journal, self._settings = journal, settings
        self._adapter = Adapter(gate, wait=settings.hold_seconds)
        self._period = ("", 0.0)
        self._sittings = Sittings()
        self._calls: set[asyncio.Task[_Reply]] = set()

    def server(self, instructions: str | None) -> Server[Any]:
        return Server(
            "foureyes-mcp",
            instructions=instructions,
            get_tool_input_schema=self._input_schema,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    async def drain(self) -> None:
        """Let the calls that are under way finish and report."""
        if self._calls:
            await asyncio.wait(self._calls, timeout=SHUTDOWN_SECONDS)

    def _input_schema(self, name: str) -> dict[str, Any] | None:
        tool = self._upstream.tools.get(name)
        return tool.input_schema if tool else None

    async def _list_tools(self, context: Context, _: object) -> ListToolsResult:
        try:
            allowed = await self._gate.aallowed_tools(self._user(context))
            await self._upstream.ready()
        except (FourEyesError, UpstreamDown) as error:
            raise mcp.MCPError(mcp.types.INTERNAL_ERROR, str(error)) from None
        names = {tool["name"] for tool in allowed}
        return ListToolsResult(tools=[t for t in self._upstream.tools.values() if t.name in names])

    async def _call_tool(self, context: Context, params: CallToolRequestParams) -> CallToolResult:
        try:
            user = self._user(context)
            named = self._settings.request_id or _meta(context, "request_id")
            chat = self._settings.conversation_id or _meta(context, "conversation_id")
            call = [named, user, params.name, params.arguments or {}]
            digest = self._gate.key(self._settings.scope, *call, *filter(None, [chat]))
            entry = self._journal.open(digest, named or self._request_id(user, chat))
            if not (chat or named):  # A host that names its requests may serve many customers.
                chat = self._sittings.conversation_id(user)
            request = Request(entry.request_id, user, conversation_id=chat or None)
            request.model = self._settings.model or _meta(context, "model")
            request.prompt_version = self._settings.prompt_version or _meta(
                context, "prompt_version"
            )
            if intent := _meta(context, "intent"):
                self._gate.record_turns(request, [intent], ends_new=True)
        except (FourEyesError, sqlite3.Error) as error:
            return _error(f"Nothing ran. {error}")
        # A host that gives up must not cut a payment short. Its repeat collects the result.
        task = asyncio.create_task(self._reply(context, params, request, entry))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        reply = await asyncio.shield(task)
        try:
            earlier = reply.succeeded_earlier
            if earlier and (
                self._journal.is_outdated(entry, earlier.id, self._caller(user))
                or await self._wrote_elsewhere_since(earlier)
            ):
                self._journal.close(entry)
                return await self._call_tool(context, params)
            if reply.close_after_seconds is not None:
                action_id = (reply.result.meta or {}).get("foureyes/action_id")
                self._journal.close(entry, reply.close_after_seconds, action_id)
        except sqlite3.Error as error:  # Left open, it costs a repeat this same answer.
            log.warning("Cannot use the journal: %s", error)
        return reply.result

    async def _wrote_elsewhere_since(self, action: Action) -> bool:
        """Whether the agent may have written past this journal, after an answered action ran."""
        if self._journal.was_answered(action.id) is False:
            return False
        channel = self._gate.link.on_loop()
        for risk in ("low", "medium", "high"):
            query = urlencode({"type": "action.claimed", "risk": risk, "since": action.updated_at})
            try:
                page = (await channel.ask(f"/v1/events?{query}")).checked()
            except FourEyesError:
                return True
            claimed = {event["action_id"] for event in page["items"]} - {action.id}
            if page["next_cursor"] or None in map(self._journal.was_answered, claimed):
                return True
        return False

    async def _reply(
        self, context: Context, params: CallToolRequestParams, request: Request, entry: Entry
    ) -> _Reply:
        channel = self._gate.link.on_loop()
        try:
            await self._upstream.ready()
            arguments = params.arguments or {}
            call = await self._adapter.call(channel, request, params.name, arguments, entry.key)
            forward = functools.partial(self._forward, context, entry)
            outcome = await self._adapter.govern(channel, call, forward)
        except (Pending, Running) as error:
            return _Reply(_error(f"{error} {CALL_AGAIN}", error.action), None)
        except Unknown as error:
            return _Reply(_error(str(error), error.action), None)
        except ActionError as error:
            action = error.action
            earlier = action if isinstance(error, ResultLost) else None
            return _Reply(_error(str(error), action), _keep_seconds(action), earlier)
        except (InvalidCall, NoEffect) as error:
            return _Reply(_error(str(error)), 0)
        except (FourEyesError, UpstreamDown) as error:
            log.warning("%s", error)
            return _Reply(_error(f"Nothing ran this time. {error} {CALL_AGAIN}"), None)
        action = outcome.action
        if action.status == "unknown" or action.execute:  # The second: its report is still due.
            return _Reply(_result(outcome), None)
        return _Reply(_result(outcome), _keep_seconds(action), None if outcome.ran else action)

    async def _forward(self, context: Context, entry: Entry, action: Action) -> Ran:
        try:
            client = await self._upstream.ready()
        except UpstreamDown as error:
            raise NoEffect(f"Nothing ran. {error}") from None
        if action.tool not in self._upstream.tools:
            raise NoEffect(f"The tool server has no tool named {action.tool}.")
        arguments = json.loads(wire.encode(action.arguments))
        if action.edited and wire.canonical(arguments) != wire.canonical(action.arguments):
            raise NoEffect("A reviewer's edit has more digits than MCP can carry. Nothing ran.")
        if action.risk != "read":
            try:
                self._journal.note_write(entry, action.id, self._caller(action.on_behalf_of))
            except sqlite3.Error as error:
                raise NoEffect(f"Nothing ran. The journal cannot be written: {error}") from None

        async def progress(progress: float, total: float | None, message: str | None) -> None:
            with suppress(Exception):  # The host may have stopped listening.
                await context.session.report_progress(progress, total, message)

        meta: Any = {"foureyes/action_id": action.id}
        if action.grant:
            meta["foureyes/grant"] = action.grant
        try:
            with self._upstream.calling():
                # Not `client.call_tool`, which sends the call again if the upstream asks it to.
                result = await client.session.call_tool(
                    action.tool,
                    arguments,
                    progress_callback=progress,
                    meta=meta,
                    allow_input_required=True,
                )
        except Exception as error:
            failure = RuntimeError(
                _without_grant(f"The tool server gave no result: {cause(error)}", action)
            )
            return Ran(_error(str(failure)), described(failure), failure)
        if not isinstance(result, CallToolResult):
            result = _error("The tool server asked for more input, which the gateway cannot give.")
        if action.grant and action.grant in (text := result.model_dump_json(by_alias=True)):
            result = CallToolResult.model_validate_json(_without_grant(text, action))
        record = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        if not result.is_error:
            return Ran(result, record)
        is_harmless = any(fnmatchcase(action.tool, name) for name in self._settings.no_effect)
        return Ran(result, record, NoEffect() if is_harmless else RuntimeError())

    def _user(self, context: Context) -> str | None:
        return self._settings.on_behalf_of or _meta(context, "on_behalf_of")

    def _caller(self, user: str | None) -> str:
        return self._gate.key(self._settings.scope, user)

    def _request_id(self, user: str | None, conversation_id: str | None) -> str:
        """For calls that name no request: one for each end user, conversation and period."""
        if time.monotonic() >= self._period[1]:
            self._period = (os.urandom(8).hex(), time.monotonic() + REQUEST_SECONDS)
        return f"mcp-{self._gate.key(self._period[0], user, conversation_id)[:16]}"


def _keep_seconds(action: Action) -> float:
    """How long after its answer the same call still gets that answer."""
    if action.status == "succeeded" and action.votes and action.risk != "read":
        return REVIEWED_SECONDS
    return REJECTED_SECONDS if action.status == "rejected" else 0


def _without_grant(text: str, action: Action) -> str:
    """An upstream may quote its request, and the model must not get the grant."""
    return text.replace(action.grant, "[a grant, not kept]") if action.grant else text


def _meta(context: Context, name: str) -> str | None:
    value = dict(context.meta or {}).get(f"foureyes/{name}")
    if not isinstance(value, str | None):
        raise InvalidCall(f"_meta's foureyes/{name} must be a string.")
    return value


def _about(action: Action) -> dict[str, str]:
    return {"foureyes/action_id": action.id, "foureyes/status": action.status}


def _error(text: str, action: Action | None = None) -> CallToolResult:
    meta = _about(action) if action else None
    return CallToolResult(content=[TextContent(text=text)], is_error=True, _meta=meta)


def _result(outcome: Outcome) -> CallToolResult:
    notices = [outcome.notice] if outcome.notice else []
    result: CallToolResult
    if outcome.ran is not None:
        result = outcome.ran.value
    else:
        notices.append("This call had already run, and did not run again. This is its result.")
        try:
            result = CallToolResult.model_validate(outcome.stored)
        except ValueError:
            return _error("This call already succeeded; do not repeat it.", outcome.action)
    own = {k: v for k, v in (result.meta or {}).items() if "modelcontextprotocol" not in k}
    content = [*result.content, *(TextContent(text=notice) for notice in notices)]
    return result.model_copy(update={"content": content, "meta": own | _about(outcome.action)})
