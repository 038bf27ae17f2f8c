"""HTTP for one event loop, by aiohttp: a call costs half the CPU that it does by httpx."""

import asyncio
import os
import weakref
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING
from urllib.request import getproxies, proxy_bypass

import httpx2

from foureyes_sdk.channel import BAD_PROXY, KEEP_ALIVE_SECONDS, Answer, Endpoint, finish
from foureyes_sdk.errors import UsageError

if TYPE_CHECKING:
    from aiohttp import ClientSession


class AsyncHttp:
    """Imports aiohttp when first used, which spares synchronous programs a tenth of a second."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session: ClientSession | None = None
        self._lifetime: AsyncGenerator[ClientSession] | None = None

    async def exchange(self, path: str, body: bytes | None, extra_seconds: float) -> Answer:
        import aiohttp
        import yarl

        endpoint = self._endpoint
        if self._session is None or self._session.closed:
            self._lifetime = _open_until_the_loop_ends(endpoint)
            self._session = await anext(self._lifetime)
            loop = asyncio.get_running_loop()
            weakref.finalize(self, _let_go, self._lifetime, self._session, loop)
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                yarl.URL(endpoint.base + path, encoded=True),
                data=body,
                # Not on the session: aiohttp shows a session's headers to a proxy, outside TLS.
                headers=endpoint.headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(endpoint.timeout_seconds + extra_seconds),
            ) as response:
                content = await response.read()
        except aiohttp.InvalidURL:
            raise UsageError(BAD_PROXY) from None
        except aiohttp.ClientResponseError as error:
            # Its own text would show a proxy's password.
            raise endpoint.unavailable(error.message) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise endpoint.unavailable(error) from None
        return endpoint.answer(response.status, response.headers, content)

    async def close(self) -> None:
        if self._lifetime is not None:
            await self._lifetime.aclose()


async def _open_until_the_loop_ends(endpoint: Endpoint) -> "AsyncGenerator[ClientSession]":
    # A loop closes its open async generators as it ends; asyncio has no other such hook.
    import aiohttp

    # The blocking client's own rules, so that both trust the same authorities.
    tls = endpoint.url.scheme == "http" or httpx2.create_ssl_context(
        endpoint.verify, trust_env=endpoint.trusts_environment
    )

    pid = os.getpid()

    class Connector(aiohttp.TCPConnector):
        def __del__(self, _warnings: object = None) -> None:
            """aiohttp's would complain and, in a forked child, unregister the parent's sockets."""
            if os.getpid() == pid:
                self._close()

    # Each waiting call holds a connection, and must not keep a report from getting one.
    connector = Connector(ssl=tls, limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)
    async with aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), proxy=_proxy(endpoint)
    ) as session:
        yield session


def _let_go(
    lifetime: "AsyncGenerator[ClientSession]",
    session: "ClientSession",
    loop: asyncio.AbstractEventLoop,
) -> None:
    """When the client is collected, or at exit. A running loop closes the session itself.

    `run_sync` and the like leave their loop idle for good. To run it again could start a tool.
    """
    if not (loop.is_running() or session.closed):
        session.detach()
        finish(lifetime.aclose())


def _proxy(endpoint: Endpoint) -> str | None:
    """aiohttp's `trust_env` would look this up in a thread for each request, and read .netrc."""
    if not endpoint.trusts_environment or proxy_bypass(endpoint.url.netloc.decode()):
        return None
    proxies = getproxies()
    proxy = proxies.get(endpoint.url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
