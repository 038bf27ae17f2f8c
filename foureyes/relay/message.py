"""A message to reviewers, in a form that every service can draw. Nothing in it is markup."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from foureyes.errors import Unavailable

MAX_LINES = 40
MAX_CHARACTERS = 3000
"""With `MAX_LINES`, within Slack's 13,000 or so characters of blocks, and Feishu's 30 KB."""

Tone = Literal["waiting", "warning", "good", "over"]


class Line(NamedTuple):
    text: str
    is_heading: bool = False
    url: str | None = None
    """Always one of our own pages."""


class Buttons(NamedTuple):
    ticket: str
    """Comes back with a press, and says what it was a press on."""
    approve: str
    reject: str
    comment: str
    cancel: str
    subject: str
    """Named when a press is confirmed, as cards move when their neighbours change."""


class Message(NamedTuple):
    title: str
    lines: Sequence[Line]
    link_text: str = ""
    tone: Tone = "waiting"
    buttons: Buttons | None = None

    @property
    def body(self) -> str:
        return "\n\n".join("\n".join(filter(None, (each.text, each.url))) for each in self.lines)

    @property
    def fits(self) -> bool:
        characters = sum(len(each.text) for each in self.lines)
        return len(self.lines) <= MAX_LINES and characters <= MAX_CHARACTERS


class NotSent(Unavailable):
    """The service is down, or does not let us write there. The cause quotes no secret."""

    def __init__(self, cause: str) -> None:
        super().__init__("not_sent", cause)


class SlowDown(NotSent):
    def __init__(self, seconds: str | None) -> None:
        """`seconds` is the header in which the service says how long to wait."""
        super().__init__("The service asks for fewer messages.")
        self.seconds = min(int(seconds), 3600) if seconds and seconds.isdecimal() else 60


class Unfit(NotSent):
    """The service refuses what this message says, and may take another."""


class Gone(NotSent):
    """The message was deleted, or is too old to change."""
