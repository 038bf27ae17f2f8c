"""One request for a page: who asks, what they sent, and how to answer them."""

import asyncio
import hmac
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from starlette.datastructures import QueryParams, UploadFile
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse

from foureyes.dashboard.rendering import environment, url
from foureyes.dashboard.settings import DashboardSettings
from foureyes.errors import Invalid, Unauthenticated
from foureyes.service.audit.jobs import Download
from foureyes.service.oversight.review import count_queues
from foureyes.service.rollout.holds import HoldView, list_holds
from foureyes.service.service import Reader, Service, Transaction
from foureyes.service.terms import Caller, Scope
from foureyes.words.language import negotiate

THEMES = ("auto", "light", "dark")
_ORIGIN = re.compile(r"^https?://[^/]*")

Result = TypeVar("Result")


class Frame(NamedTuple):
    """What surrounds every page of someone who is signed in."""

    scope: Scope
    policy_version: int
    counts: dict[str, int]
    held: bool
    holds: list[HoldView]
    """Empty for someone who may know only that a hold is on."""


class Visit:
    def __init__(self, request: Request, service: Service, settings: DashboardSettings) -> None:
        self.request, self.service, self.settings = request, service, settings
        self.query, self.form = request.query_params, QueryParams()
        self.file: UploadFile | None = None
        self.base_url = (service.settings.public_url or str(request.base_url)).rstrip("/")
        self.secure = self.base_url.startswith("https://") or request.url.scheme == "https"
        self.language = negotiate(
            self.cookie("language"), request.headers.get("accept-language", "")
        )
        self.theme = theme if (theme := self.cookie("theme")) in THEMES else "auto"
        # Taken before any read, so that the page hears of whatever it may have missed.
        self.log_sizes = service.feed.sizes
        self._loop = asyncio.get_running_loop()

    @property
    def caller(self) -> Caller:
        """From the session's cookie. Each read and write also asks the ledger about its token."""
        caller = self.service.authenticate(self.cookie("session") or "", "session")
        if not caller.is_person:
            raise Unauthenticated("not_a_person", "Only people sign in.")
        return caller

    @property
    def csrf(self) -> str:
        subject = f"csrf {self.caller.token_id}".encode()
        return hmac.new(self.service.token_secret, subject, "sha256").hexdigest()

    @property
    def zone(self) -> tzinfo:
        try:
            return ZoneInfo(unquote(self.request.cookies["foureyes_zone"]))
        except (KeyError, ValueError, OSError):
            return UTC

    @property
    def here(self) -> str:
        """Where to come back to. For the answer to a form, that is the page that had the form."""
        scope = self.request.scope
        if self.request.method == "POST":
            return local_path(_ORIGIN.sub("", self.request.headers.get("referer", "")))
        target: bytes = scope["raw_path"] + b"?" + scope["query_string"]
        return target.decode("latin-1").rstrip("?")

    def given(self, *names: str) -> dict[str, str]:
        """The fields of a search form that are filled in."""
        return {name: value for name in names if (value := self.query.get(name, "").strip())}

    def text(self, name: str) -> str:
        """A posted field, with the line ends that were typed."""
        return self.form.get(name, "").replace("\r\n", "\n")

    def read(self) -> AbstractContextManager[Reader]:
        return self.service.read(self.caller)

    def write(self, command: Callable[[Transaction], Result]) -> Result:
        return self.service.write(self.caller, command)

    def decide(self, action_ids: Iterable[str], command: Callable[[Transaction], Result]) -> Result:
        """As `write`, for a vote. As in the API, claims that wait for it share its commit."""

        async def submit(caller: Caller) -> Result:
            for action_id in action_ids:
                self.service.feed.wake_claims(caller.tenant, action_id)
            return await self.service.submit(caller, command)

        return asyncio.run_coroutine_threadsafe(submit(self.caller), self._loop).result()

    def page(self, template: str, status: int = 200, **context: Any) -> Response:
        with self.read() as reader:
            scope, control = reader.scope, reader.in_force
            holds = list_holds(reader) if scope.may_vote or scope.grants else []
            frame = Frame(
                scope, control.policy_version, count_queues(reader), bool(control.holds), holds
            )
        return self.open_page(template, status, frame=frame, **context)

    def open_page(self, template: str, status: int = 200, **context: Any) -> Response:
        page = environment(self.language).get_template(f"{template}.html")
        return HTMLResponse(page.render({"visit": self, "frame": None, **context}), status)

    def download(self, file: Download) -> Response:
        headers = {"content-disposition": f'attachment; filename="{file.filename}"'}
        response = StreamingResponse(file.chunks, headers=headers, media_type=file.media_type)
        # The page's script cannot see a download, so it learns from this that one has begun.
        response.set_cookie("foureyes_download", "begun", 60, secure=self.secure, samesite="lax")
        return response

    def cookie(self, name: str) -> str | None:
        return self.request.cookies.get(self._cookie_name(name))

    def set_cookie(self, response: Response, name: str, value: str, lifetime: timedelta) -> None:
        # Lax, so that a link in a notification opens its page. No GET changes anything.
        response.set_cookie(
            self._cookie_name(name),
            value,
            int(lifetime.total_seconds()),
            secure=self.secure,
            httponly=True,
            samesite="lax",
        )

    def _cookie_name(self, name: str) -> str:
        # With this prefix, a browser lets no sibling domain plant the cookie.
        return f"{'__Host-' * self.secure}foureyes_{name}"


def redirect(path: str, **query: object) -> Response:
    return RedirectResponse(url(path, **query), 303)


def local_path(path: str | None) -> str:
    """A place to return to, which can be no other site."""
    if path and path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable():
        return path
    return "/"


def day_in(text: str, zone: tzinfo) -> datetime | None:
    """The midnight at which a form's date begins. None if the field is empty."""
    if not text:
        return None
    try:
        if 1970 < (day := datetime.strptime(text, "%Y-%m-%d").replace(tzinfo=zone)).year < 9000:
            return day
    except ValueError:
        pass
    raise Invalid("invalid_input", "Write a date as 2030-01-31.")


def whole_number(text: str | None, name: str) -> int:
    if not (text and text.isascii() and text.isdigit() and len(text) < 10):
        raise Invalid("invalid_input", f"{name}: should be a whole number. Load the page again.")
    return int(text)
