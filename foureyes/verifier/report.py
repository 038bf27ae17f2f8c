"""What a verification found."""

from datetime import datetime

from typing_extensions import TypedDict


class Fault(Exception):
    """Something does not hold. `seq` is the event at fault, if one can be named."""

    def __init__(self, seq: int | None, message: str) -> None:
        super().__init__(message)
        self.seq = seq
        self.message = message


class Finding(TypedDict):
    seq: int | None
    message: str


class PeriodView(TypedDict):
    """A null `since` is the log's start, and a null `until` its end."""

    since: datetime | None
    until: datetime | None
    events: int


class Report(TypedDict):
    """`problems` start with the first bad event. `proved` is empty unless all holds.

    `complete` says that no event is left out: of the `period` if there is one, else of the log.
    """

    ok: bool
    summary: str
    tenant: str | None
    events: int
    log_size: int
    complete: bool
    period: PeriodView | None
    withheld: int
    problems: list[Finding]
    proved: list[str]
    not_proved: list[str]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
