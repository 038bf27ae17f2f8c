"""All that foureyes asks of a chat service."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, Protocol

from foureyes.errors import Unauthenticated
from foureyes.relay.message import Message

CALL_SECONDS = 10
MAX_COMMENT_CHARACTERS = 1000


class Press(NamedTuple):
    """A press on Approve or Reject, for which the service has signed."""

    id: str
    time: float
    """In seconds since 1970."""
    account: str
    room: str
    ticket: str
    decision: Literal["approve", "reject"]
    comment: str | None


class Reply(NamedTuple):
    """The answer to the service's request, and what is left to do once that is sent."""

    body: Any = None
    afterwards: Callable[[], None] | None = None


class ChatApp(Protocol):
    """Every method may block. `post` and `update` raise `NotSent`, or one of its kinds."""

    pace_seconds: float
    """The least time between two calls for one room."""

    def post(self, room: str, message: Message, key: str) -> str:
        """Gives what `update` needs to find the message. `key` is the same for a repeat."""

    def update(self, posted: str, message: Message) -> None: ...

    def read(self, body: bytes, headers: Mapping[str, str]) -> Press | Reply:
        """A `Reply` for a request that is no press. Raises unless the service signed it."""

    def answer(self, press: Press, text: str, *, recorded: bool) -> Reply:
        """Tell the person who pressed, and nobody else."""


def unsigned(setting: str) -> Unauthenticated:
    return Unauthenticated(
        "bad_signature",
        "Nothing was recorded: the request is not signed by the chat service, or is over five "
        f"minutes old. Check {setting} and the server's clock.",
    )
