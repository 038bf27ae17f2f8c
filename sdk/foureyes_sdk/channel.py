"""Requests to the server.

The SDK's logic is written once, as coroutines over a `Channel`. The blocking channel never
suspends, so `finish` runs those same coroutines for synchronous callers without an event loop.
"""

import base64
import concurrent.futures
import random
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import httpx2
import msgspec

from foureyes_sdk import wire
from foureyes_sdk.action import Action
from foureyes_sdk.errors import ApiError, Unavailable, UsageError

T = TypeVar("T")

KEEP_ALIVE_SECONDS = 4
# It does not quote the setting, which may hold a password.
BAD_PROXY = (
    "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY holds a malformed address. "
    "Write a proxy as http://USER:PASSWORD@HOST:PORT, with the password percent-encoded."
)


class Answer(NamedTuple):
    status: int
    body: Any

    @property
    def code(self) -> str | None:
        """The problem's code, if the server refused."""
        return self.body.get("code") if self.status >= 400 and isinstance(self.body, dict) else None

    def checked(self) -> Any:
        """The body of a success. Anything else raises ApiError."""
        if 200 <= self.status < 300 and isinstance(self.body, dict):
            return self.body
        problem = self.body if isinstance(self.body, dict) else {}
        detail = problem.get("detail") or "This is not a foureyes answer. Check FOUREYES_URL."
        raise ApiError(self.status, problem.get("code", "unexpected_answer"), str(detail))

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
            self.url = httpx2.URL(url.rstrip("/"))
        except httpx2.InvalidURL:
            self.url = httpx2.URL()
        if self.url.scheme not in ("http", "https") or not self.url.host or self.url.userinfo:
            raise UsageError("Set FOUREYES_URL to an address such as https://foureyes.example.com.")
        if not (token and token.isascii() and token.isprintable()):
            raise UsageError(
                "Set FOUREYES_TOKEN to the output of `foureyes token create agent:NAME`."
            )
        self.key_salt = _key_salt(token)
        self.timeout_seconds, self.retry_seconds = timeout, retry_for
        self.base = str(self.url).rstrip("/")
        self.headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self.verify = verify
        self.trusts_environment = self.url.host not in ("127.0.0.1", "localhost", "::1")

    def answer(self, status: int, headers: Mapping[str, str], content: bytes) -> Answer:
        if is_transient(status):
            error = self.unavailable(f"it answered {status}")
            delay = headers.get("retry-after", "")
            error.retry_after_seconds = float(delay) if delay.isdecimal() else 0.0
            raise error
        try:
            return Answer(status, wire.decode(content))
        except ValueError:
            return Answer(status, None)

    def unavailable(self, cause: object) -> Unavailable:
        reason = str(cause) or type(cause).__name__
        return Unavailable(
            f"The foureyes server at {self.base} is unavailable ({reason}). "
            "Check that it is running and that FOUREYES_URL names it."
        )


def _key_salt(token: str) -> bytes:
    """The agent's secret for its idempotency keys. A token with none is the server's to refuse."""
    try:
        claims = wire.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return bytes.fromhex(claims["key_salt"])
    except (LookupError, TypeError, ValueError):
        return b""


class Channel(ABC):
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @abstractmethod
    async def exchange(self, path: str, body: bytes | None, extra_seconds: float = 0) -> Answer:
        """Try one GET, or one POST if there is a body. Raises Unavailable."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def wait_for(self, future: concurrent.futures.Future[None], seconds: float) -> None:
        """Return when the future is done or the time is up."""

    async def submit(self, path: str, body: bytes) -> Answer:
        """Try one POST that may share a request with others."""
        return await self.exchange(path, body)

    async def ask(
        self, path: str, body: bytes | None = None, extra_seconds: float = 0, *, retry: bool = True
    ) -> Answer:
        """GET or POST, and resend for a while if the server is away. Every route is repeatable."""
        deadline = time.monotonic() + self.endpoint.retry_seconds
        pauses = backoff()
        while True:
            try:
                return await (
                    self.exchange(path, None, extra_seconds)
                    if body is None
                    else self.submit(path, body)
                )
            except Unavailable as error:
                left = deadline - time.monotonic()
                if left <= 0 or not retry:
                    raise
                await self.sleep(min(left, max(next(pauses), error.retry_after_seconds)))


class BlockingChannel(Channel):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._headers = httpx2.Headers(endpoint.headers)
        # Each waiting call holds a connection, and must not keep a report from getting one.
        limits = httpx2.Limits(
            max_connections=None, max_keepalive_connections=64, keepalive_expiry=KEEP_ALIVE_SECONDS
        )
        try:
            self.http = httpx2.Client(
                verify=endpoint.verify, trust_env=endpoint.trusts_environment, limits=limits
            )
        except httpx2.InvalidURL:
            raise UsageError(BAD_PROXY) from None

    async def exchange(self, path: str, body: bytes | None, extra_seconds: float = 0) -> Answer:
        seconds = self.endpoint.timeout_seconds
        timeout = {"connect": seconds, "write": seconds, "read": seconds + extra_seconds}
        request = httpx2.Request(
            "GET" if body is None else "POST",
            self.endpoint.base + path,
            content=body,
            headers=self._headers,
            extensions={"timeout": timeout},
        )
        try:
            response = self.http.send(request)
        except httpx2.RequestError as error:
            raise self.endpoint.unavailable(error) from None
        return self.endpoint.answer(response.status_code, response.headers, response.content)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def wait_for(self, future: concurrent.futures.Future[None], seconds: float) -> None:
        concurrent.futures.wait([future], seconds)


def finish(steps: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends, such as one that uses only the blocking channel."""
    try:
        steps.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    except RuntimeError as error:
        # Python disguises a tool's StopIteration when it passes through a coroutine.
        if isinstance(error.__cause__, StopIteration) and str(error).startswith("coroutine"):
            raise error.__cause__ from None
        raise
    steps.close()
    raise UsageError("A synchronous call cannot await anything. Make the tool `async def`.")


def is_transient(status: int) -> bool:
    return status >= 500 or status in (408, 429)


def backoff() -> Iterator[float]:
    seconds = 0.02
    while True:
        yield seconds * random.uniform(0.5, 1)
        seconds = min(seconds * 2, 1.0)
