"""Every way in which the application turns a request down. Each names its cause and the remedy."""

from approvals.errors import Conflict
from authz.errors import Forbidden, Invalid, Refusal, TooLarge, Unauthenticated, suggestion

__all__ = [
    "Conflict",
    "Forbidden",
    "Invalid",
    "NotFound",
    "Refusal",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "suggestion",
]


class NotFound(Refusal):
    """There is no such thing, or the caller may not see it."""


class Unavailable(Refusal):
    """It cannot be done now, and may be tried again."""
