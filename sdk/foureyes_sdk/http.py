"""One HTTP request to the server. This is the only module that knows the HTTP library."""

import atexit
import base64
import os
import ssl
import sys
import weakref
from collections.abc import AsyncGenerator
from functools import cached_property
from typing import Any, NamedTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec
from yarl import URL

from foureyes_sdk import wire
from foureyes_sdk.action import Action
from foureyes_sdk.errors import ApiError, Unavailable, UsageError

KEEP_ALIVE_SECONDS = 4
# It does not quote the setting, which may hold a password.
BAD_PROXY = (
    "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY holds a malformed address. "
    "Write a proxy as http://USER:PASSWORD@HOST:PORT, with the password percent-encoded."
)

_sessions: weakref.WeakSet[aiohttp.ClientSession] = weakref.WeakSet()


@atexit.register  # Before the outbox's last flush is registered, and so it runs after that.
def _detach_sessions() -> None:
    for session in list(_sessions):
        session.detach()


class Answer(NamedTuple):
    status: int
    body: Any

    @property
    def is_transient(self) -> bool:
        """Whether the same request may fare better later."""
        return self.status >= 500 or self.status in (408, 429)

    @property
    def code(self) -> str | None:
        """The problem's code, if the server refused."""
        return self.body.get("code") if self.status >= 400 and isinstance(self.body, dict) else None

    def checked(self) -> Any:
        """The body of a success. Anything else raises ApiError."""
        if 200 <= self.status < 300 and isinstance(self.body, dict):
            return self.body
        detail = self.code and self.body.get("detail")
        detail = detail or "This is not a foureyes answer. Check FOUREYES_URL."
        raise ApiError(self.status, self.code or "unexpected_answer", str(detail))

    def action(self) -> Action:
        try:
            return msgspec.convert(self.checked(), Action)
        except msgspec.ValidationError as error:
            detail = f"This is not an action ({error}). Check FOUREYES_URL."
            raise ApiError(self.status, "unexpected_answer", detail) from None


class Endpoint:
    """Where the server is, and how to speak to it."""

    def __init__(
        self, url: str, token: str, timeout: float, retry_for: float, verify: ssl.SSLContext | bool
    ) -> None:
        try:
            self._url = URL(url)
        except ValueError:
            self._url = URL()
        if (
            self._url.scheme not in ("http", "https")
            or not self._url.host
            or "@" in self._url.raw_authority
        ):
            raise UsageError("Set FOUREYES_URL to an address such as https://foureyes.example.com.")
        if not (token and token.isascii() and token.isprintable()):
            raise UsageError(
                "Set FOUREYES_TOKEN to the output of `foureyes token create agent:NAME`."
            )
        self.base = str(self._url).rstrip("/")
        self.headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self.timeout_seconds, self.retry_seconds = timeout, retry_for
        self._verify = verify
        try:
            claims = wire.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
            self._key_salt = bytes.fromhex(claims["key_salt"])
        except (LookupError, TypeError, ValueError):
            self._key_salt = b""  # Such a token is the server's to refuse.

    def key(self, *parts: Any) -> str:
        """An id made from these values and the agent's secret, the same in every process."""
        return wire.digest(*parts, secret=self._key_salt)

    def unavailable(self, cause: object) -> Unavailable:
        return Unavailable(
            f"The foureyes server at {self.base} is unavailable "
            f"({str(cause) or type(cause).__name__}). "
            "Check that it is running and that FOUREYES_URL names it."
        )

    @cached_property
    def tls(self) -> ssl.SSLContext | bool:
        if self._verify is not True or self._url.scheme == "http":
            return self._verify
        if sys.platform == "darwin" and os.environ.keys().isdisjoint(
            ("SSL_CERT_FILE", "SSL_CERT_DIR")
        ):
            import truststore  # Python does not read the keychain by itself.

            return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return ssl.create_default_context()

    @cached_property
    def proxy(self) -> str | None:
        """aiohttp's `trust_env` would look this up in a thread each time, and read .netrc."""
        url = self._url
        if url.host in ("127.0.0.1", "localhost", "::1") or proxy_bypass(url.raw_authority):
            return None
        proxy = getproxies().get(url.scheme) or getproxies().get("all")
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy


class Http:
    """The connections of one event loop. They close when it ends, or when this is dropped."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._lifetime: AsyncGenerator[aiohttp.ClientSession] | None = None
        self._session: aiohttp.ClientSession | None = None

    async def exchange(self, path: str, body: bytes | None, extra_seconds: float = 0) -> Answer:
        """Try one GET, or one POST if there is a body. Raises Unavailable."""
        endpoint = self.endpoint
        if self._session is None or self._session.closed:
            self._lifetime = _open_until_the_loop_ends(endpoint)
            self._session = await anext(self._lifetime)
            # If its loop is never shut down, a session complains unless it is detached.
            weakref.finalize(self, self._session.detach).atexit = False
            _sessions.add(self._session)
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                URL(endpoint.base + path, encoded=True),
                data=body,
                # Not on the session: aiohttp shows a session's headers to a proxy, outside TLS.
                headers=endpoint.headers,
                proxy=endpoint.proxy,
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
        try:
            answer = Answer(response.status, wire.decode(content))
        except ValueError:
            answer = Answer(response.status, None)
        if answer.is_transient:
            away = endpoint.unavailable(f"it answered {answer.status}")
            delay = response.headers.get("retry-after", "")
            away.retry_after_seconds = float(delay) if delay.isdecimal() else 0.0
            raise away
        return answer

    async def close(self) -> None:
        if self._lifetime is not None:
            await self._lifetime.aclose()


class _Pool(aiohttp.TCPConnector):
    def __del__(self, *_: object) -> None:
        """aiohttp's would complain and, in a forked child, unregister the parent's sockets."""


async def _open_until_the_loop_ends(endpoint: Endpoint) -> AsyncGenerator[aiohttp.ClientSession]:
    # A loop closes its open async generators as it ends; asyncio has no other such hook.
    pid = os.getpid()
    # No limit: each waiting call holds a connection, and must not keep a report from getting one.
    pool = _Pool(ssl=endpoint.tls, limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)
    try:
        yield aiohttp.ClientSession(connector=pool, cookie_jar=aiohttp.DummyCookieJar())
    finally:
        if os.getpid() == pid:
            await pool.close()
