"""POSTing to a receiver, and saying why it failed without quoting its URL."""

import asyncio
import logging
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import NamedTuple

import httpx2

ANSWER_SECONDS = 10
MAX_ANSWER_BYTES = 64 << 10
_AWAY = (408, 429, 502, 503, 504)

# At level INFO it logs each URL, and a resume URL is a secret.
logging.getLogger("httpx2").setLevel(logging.WARNING)
logging.getLogger("httpcore2").setLevel(logging.WARNING)


class Failure(NamedTuple):
    reason: str
    status: int | None = None

    @property
    def is_away(self) -> bool:
        """The receiver as a whole is down or busy, as against refusing this one notice."""
        return self.status is None or self.status in _AWAY


class Poster:
    def __init__(self) -> None:
        self._client = httpx2.AsyncClient(
            follow_redirects=False,
            timeout=None,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            headers={"content-type": "application/json", "user-agent": "foureyes"},
        )

    async def post(self, url: str, body: bytes, headers: dict[str, str]) -> Failure | None:
        status = None
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),
                self._client.stream("POST", url, content=body, headers=headers) as response,
            ):
                status = response.status_code
                # Read only so that the connection can be used again. The answer is never kept.
                async for _ in response.aiter_raw():
                    if response.num_bytes_downloaded > MAX_ANSWER_BYTES:
                        break
        except (TimeoutError, httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            if status is None:
                return Failure(_explain(error))
        if status is not None and 200 <= status < 300:
            return None
        remedy = " Redirects are not followed." if status in range(300, 400) else ""
        return Failure(f"The receiver answered {status}.{remedy}", status)

    async def close(self) -> None:
        await self._client.aclose()


def _explain(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"The receiver gave no answer within {ANSWER_SECONDS} seconds."
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "The receiver's certificate is not trusted. Renew it, or set SSL_CERT_FILE."
    return f"The receiver could not be reached ({type(error).__name__})."
