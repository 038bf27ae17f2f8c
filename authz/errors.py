"""How a policy, a token or a permission turns something down, naming the cause and the remedy."""

import difflib
from collections.abc import Iterable
from typing import Any


class Refusal(Exception):
    """`code` is stable, for programs; `detail` is for people; `extra` goes with them."""

    def __init__(self, code: str, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.extra = extra

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled by its attributes, since a subclass may take other arguments."""
        return _blank, (type(self), self.detail), vars(self)


class Invalid(Refusal):
    """The input is wrong, whatever the state of the ledger."""


class TooLarge(Refusal):
    """The input is past a stated limit of size."""


class Unauthenticated(Refusal):
    """The caller has no valid token."""


class Forbidden(Refusal):
    """The caller may not do this."""


def suggestion(word: object, choices: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence to append that names the closest choice, whatever its letter case, or nothing."""
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).casefold(), folded, n=1, cutoff=likeness)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def _blank(kind: type[Refusal], detail: str) -> Refusal:
    return kind.__new__(kind, detail)
