"""What a verification found."""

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


class Report(TypedDict):
    """`problems` start with the first bad event. `proved` is empty unless all holds."""

    ok: bool
    summary: str
    tenant: str | None
    events: int
    log_size: int
    complete: bool
    withheld: int
    problems: list[Finding]
    proved: list[str]
    not_proved: list[str]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
