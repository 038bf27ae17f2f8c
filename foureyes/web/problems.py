"""Errors as RFC 9457 problems."""

from http import HTTPStatus
from typing import Any, NotRequired

from typing_extensions import TypedDict

from foureyes import errors
from foureyes.service.views import ActionView

MEDIA_TYPE = "application/problem+json"


class RateLimited(errors.Refusal):
    """The caller is sending more than its share."""


class WrongMethod(errors.Refusal):
    """The route exists, and takes another HTTP method."""


_STATUSES: dict[type[errors.Refusal], int] = {
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    WrongMethod: 405,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.Invalid: 422,
    RateLimited: 429,
    errors.Unavailable: 503,
}


class FieldError(TypedDict):
    message: str
    field: NotRequired[str]
    line: NotRequired[int]


class Problem(TypedDict):
    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: NotRequired[list[FieldError]]
    action: NotRequired[ActionView]


def problem(status: int, code: str, detail: str, **extra: Any) -> dict[str, Any]:
    title = HTTPStatus(status).phrase
    return dict(type="about:blank", title=title, status=status, code=code, detail=detail, **extra)


def problem_for(error: Exception) -> dict[str, Any]:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return problem(status, error.code, error.detail, **error.extra)
    return problem(500, "internal_error", "The server failed. Run nothing, and tell its operator.")


def problem_headers(status: int) -> dict[str, str]:
    if status == 401:
        return {"www-authenticate": "Bearer"}
    return {"retry-after": "1"} if status in (429, 503) else {}


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {
        "description": HTTPStatus(status).phrase,
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for status in sorted({400, 408, 431, *_STATUSES.values()} - {405})
}
