"""The connection to the MCP server behind the gateway, made again whenever it breaks."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

log = logging.getLogger("foureyes_sdk")
# Its messages quote the upstream's address, which may hold a key, and answers that it cannot parse.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)

Connect = Callable[[], AbstractAsyncContextManager[mcp.Client]]

CONNECT_SECONDS = 60.0
TRUSTED_SECONDS = 1.0
MAX_PAGES = 1000


class UpstreamDown(Exception):
    """The MCP server cannot be reached. The text, which the model sees, quotes no address."""


def over_stdio(command: list[str], environment: dict[str, str]) -> Connect:
    server = mcp.StdioServerParameters(command=command[0], args=command[1:], env=environment)
    return lambda: mcp.Client(server, cache=None, validate_tool_results=False)


def over_http(url: str, headers: dict[str, str]) -> Connect:
    @asynccontextmanager
    async def connect() -> AsyncIterator[mcp.Client]:
        timeout = httpx2.Timeout(CONNECT_SECONDS, read=None)
        async with httpx2.AsyncClient(headers=headers, timeout=timeout) as http:
            transport = streamable_http_client(url, http_client=http)
            async with mcp.Client(transport, cache=None, validate_tool_results=False) as client:
                yield client

    return connect


class Upstream:
    """The MCP server that has the tools, and their list as last fetched."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._lock = asyncio.Lock()
        self._client: mcp.Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._checked_at = 0.0
        self._calls = 0
        self.tools: dict[str, mcp.Tool] = {}

    async def ready(self) -> mcp.Client:
        """A client that answered a moment ago, so that no approval is spent on a dead one."""
        async with self._lock:
            if self._client is not None:
                # A server that is busy with a call may not answer, and must not be restarted.
                is_busy = self._calls and self._checked_at
                if is_busy or time.monotonic() - self._checked_at < TRUSTED_SECONDS:
                    return self._client
                try:
                    return await self._checked(self._client)
                except Exception as error:
                    log.warning("Reconnecting to the upstream after %s.", cause(error))
            await self.close()
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    connected: asyncio.Future[mcp.Client] = asyncio.Future()
                    self._holder = asyncio.create_task(self._hold(connected))
                    return await self._checked(await connected)
            except Exception as error:
                raise UpstreamDown(f"The tool server is unavailable ({cause(error)}).") from None

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Marks a call as under way. If it raises, the connection is checked again."""
        self._calls += 1
        try:
            yield
        except Exception:
            self._checked_at = 0.0
            raise
        finally:
            self._calls -= 1

    async def close(self) -> None:
        holder, self._holder, self._client = self._holder, None, None
        if holder is not None:
            holder.cancel()
            await asyncio.wait([holder])

    async def _checked(self, client: mcp.Client) -> mcp.Client:
        tools: dict[str, mcp.Tool] = {}
        cursor = None
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                break
        self.tools, self._client, self._checked_at = tools, client, time.monotonic()
        return client

    async def _hold(self, connected: asyncio.Future[mcp.Client]) -> None:
        # The client must be entered and left by one task.
        try:
            async with self._connect() as client:
                connected.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:
            self._checked_at = 0.0
            if not connected.done():
                connected.set_exception(error)


def cause(error: BaseException) -> str:
    """An error in words for the model and the ledger, without addresses, which may hold keys."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if type(error) is mcp.MCPError:
        return re.sub(r"https?://\S+", "an address", error.message)
    return type(error).__name__
