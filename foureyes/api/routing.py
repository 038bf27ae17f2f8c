"""What every route under /v1 shares: a bearer token, exact JSON both ways, and problems."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute

from foureyes.api.reading import bearer, parse_body, single_values
from foureyes.service.service import Service
from foureyes.service.terms import ID_PATTERN, Caller, Paging, codec
from foureyes.web import problems
from foureyes.web.body import read_body

_LISTS_BESIDE_A_FILE = ("match", "compare", "only")


class Json(Response):
    """Routes return this themselves: FastAPI's own encoder would round decimals."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return codec.dumps(content)


def problem_response(body: dict[str, Any], headers: dict[str, str] | None = None) -> Json:
    headers = problems.problem_headers(body["status"]) | (headers or {})
    return Json(body, body["status"], headers, problems.MEDIA_TYPE)


class _ReadRequest(Request):
    """Gives FastAPI a body that we have read and parsed."""

    def __init__(self, request: Request, body: bytes) -> None:
        # The body is JSON whatever `curl -d` calls it. A bearer token leaves no room for CSRF.
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._text, self._parsed = body or b"{}", parse_body(body)

    async def body(self) -> bytes:
        return self._text

    async def json(self) -> Any:
        return self._parsed


class ApiRoute(APIRoute):
    takes_file = False

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def admit(request: Request) -> Response:
            state = request.app.state
            request.state.caller = bearer(state.service, dict(reversed(request.scope["headers"])))
            state.rate_limit.count(request.state.caller)
            given = request.query_params.multi_items()
            if self.takes_file:
                single_values([pair for pair in given if pair[0] not in _LISTS_BESIDE_A_FILE])
                return await handle(request)
            single_values(given)
            if request.method in ("POST", "PUT"):
                request = _ReadRequest(request, await read_body(request.scope, request.receive))
            return await handle(request)

        return admit


class UploadRoute(ApiRoute):
    """Its body is a file, which it reads itself. So its options are in the query."""

    takes_file = True


async def unless_abandoned(request: Request, work: Coroutine[Any, Any, object]) -> Response:
    """Answer with the work's result, or cancel it if the client hangs up. It must not write."""

    async def disconnected() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, gone = asyncio.create_task(work), asyncio.create_task(disconnected())
    try:
        await asyncio.wait([working, gone], return_when=asyncio.FIRST_COMPLETED)
        return Json(working.result()) if working.done() else Response(status_code=204)
    finally:
        working.cancel()
        gone.cancel()


def v1_router(tag: str, route_class: type[ApiRoute] = ApiRoute) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=route_class,
        responses=problems.DOCUMENTED,
        generate_unique_id_function=lambda route: route.name,
    )


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


TheService = Annotated[Service, Depends(_service)]
TheCaller = Annotated[Caller, Depends(_caller)]
Paged = Annotated[Paging, Query()]
PathId = Annotated[str, Path(max_length=256, pattern=ID_PATTERN)]
