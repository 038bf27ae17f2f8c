"""What every page shares: a session, protection from other sites, and errors as pages."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from hmac import compare_digest
from typing import Any, NamedTuple, TypeVar

from starlette.datastructures import QueryParams
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response

from foureyes.dashboard.settings import DashboardSettings
from foureyes.dashboard.visit import Visit, redirect
from foureyes.errors import Forbidden, Invalid, Refusal, Unauthenticated
from foureyes.service.service import Service
from foureyes.web import request_log
from foureyes.web.body import read_body
from foureyes.web.problems import problem_for
from foureyes.web.upload import upload_chunks

MAX_FORM_FIELDS = 1000
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}

View = Callable[[Visit], Response | Awaitable[Response]]
Answer = Callable[[Visit], Response]
AnyView = TypeVar("AnyView", bound=View)


def _to_login(visit: Visit) -> Response:
    return redirect("/login", next=None if visit.here == "/" else visit.here)


class Route(NamedTuple):
    method: str
    path: str
    view: View
    public: bool
    without_session: Answer = _to_login
    takes_file: bool = False


class Pages(list[Route]):
    """A view that is no coroutine runs in a thread, and may block."""

    def get(self, path: str, *, public: bool = False) -> Callable[[AnyView], AnyView]:
        return self._adder("GET", path, public, _to_login)

    def post(
        self,
        path: str,
        *,
        public: bool = False,
        without_session: Answer = _to_login,
        takes_file: bool = False,
    ) -> Callable[[AnyView], AnyView]:
        return self._adder("POST", path, public, without_session, takes_file)

    def _adder(
        self,
        method: str,
        path: str,
        public: bool,
        without_session: Answer,
        takes_file: bool = False,
    ) -> Callable[[AnyView], AnyView]:
        def add(view: AnyView) -> AnyView:
            self.append(Route(method, path, view, public, without_session, takes_file))
            return view

        return add


def endpoint(
    route: Route, service: Service, settings: DashboardSettings
) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        visit = Visit(request, service, settings)
        try:
            csrf = None if route.public else visit.csrf
            if route.method == "POST":
                visit.form = await _read_form(visit, csrf, route.takes_file)
            if inspect.iscoroutinefunction(route.view):
                response: Response = await route.view(visit)
            else:
                response = await asyncio.to_thread(route.view, visit)  # type: ignore[arg-type]
        except Unauthenticated:
            response = route.without_session(visit)
        except Exception as error:
            problem = problem_for(error)
            logged = request_log.failed(request.scope, problem, error)
            response = await asyncio.to_thread(_error_page, visit, problem)
            response.headers.update(logged)
        finally:
            if visit.file:
                await visit.file.close()
        response.headers.update(HEADERS)
        return response

    return answer


def status_of(refusal: Refusal) -> int:
    return int(problem_for(refusal)["status"])


async def _read_form(visit: Visit, csrf: str | None, takes_file: bool) -> QueryParams:
    request = visit.request
    forged = Forbidden("forged", "This form did not come from this session. Load the page again.")
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise forged
    if takes_file and request.headers.get("content-type", "").startswith("multipart/form-data"):
        form = await _read_form_with_file(visit)
    else:
        body = await read_body(request.scope, request.receive)
        if body.count(b"&") >= MAX_FORM_FIELDS:
            raise Invalid("invalid_input", "The form has too many fields. Send fewer at a time.")
        form = QueryParams(body)
    if csrf and not compare_digest(form.get("csrf", "").encode(), csrf.encode()):
        raise forged
    return form


async def _read_form_with_file(visit: Visit) -> QueryParams:
    """The file waits on disk, as `visit.file`."""
    chunks = upload_chunks(visit.request)
    parser = MultiPartParser(
        visit.request.headers, chunks, max_files=1, max_fields=50, max_part_size=64 << 10
    )
    try:
        sent = (await parser.parse()).multi_items()
    except (MultiPartException, ValueError):
        raise Invalid("invalid_input", "The form could not be read. Send it again.") from None
    visit.file = next((value for _, value in sent if not isinstance(value, str)), None)
    return QueryParams([(name, value) for name, value in sent if isinstance(value, str)])


def _error_page(visit: Visit, problem: dict[str, Any]) -> Response:
    try:
        return visit.page("error", problem["status"], problem=problem)
    except Refusal:
        return visit.open_page("error", problem["status"], problem=problem)
