"""Where a value came from: the user's words, an earlier result, or nowhere."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from approvals.action import Action
from approvals.history.past import Content, Past
from approvals.history.words import Scalar, occurrences, scalars, searchable
from authz.history_plan import Grounding

CHARACTERS_PER_STEP = 200
MAX_DIGITS = 100

_PLAIN_WORD = re.compile("[a-z0-9]+")


class Origin(NamedTuple):
    seq: int
    """The event that holds the value."""
    action: Action | None = None
    """The call whose result it is. None if the user said it."""


class Places:
    """The messages and results in which a value may be found, in the order they are searched."""

    def __init__(
        self,
        past: Past,
        messages: Sequence[int],
        tools: frozenset[str] | None = None,
        likely: Sequence[Action] = (),
    ) -> None:
        self._past, self._messages, self._tools = past, messages, tools
        self._calls = [*likely, *past.succeeded]

    def origin(self, value: Scalar) -> Origin | None:
        """Raises `TooLong` if the search takes more than a decision may."""
        wanted, content_of = _Wanted(value, self._past), self._past.content
        for seq in reversed(self._messages):
            if wanted.is_in(content_of(seq)):
                return Origin(seq)
        for action in self._calls:
            is_source = self._tools is None or action.tool in self._tools
            if is_source and wanted.is_in(content_of(action.result_seq)):
                return Origin(action.result_seq or 0, action)
        return None


def origin_of(value: Scalar, past: Past) -> Origin | None:
    """The user's latest message that has the value whole, or else the latest such result."""
    return Places(past, past.messages).origin(value)


def values_to_ground(grounding: Grounding, arguments: dict[str, Any]) -> list[Scalar]:
    found = (each for value in _at(grounding.steps, arguments) for each in scalars(value))
    return [each for each in dict.fromkeys(found) if not isinstance(each, str) or each.strip()]


def _at(steps: Sequence[str], value: Any) -> Iterator[Any]:
    """A text where an object should be is given whole, so that no other shape escapes the check."""
    if not steps or not isinstance(value, dict | list):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _at(steps, item)
    elif steps[0] in value:
        yield from _at(steps[1:], value[steps[0]])


class _Wanted:
    """A value that is being searched for."""

    def __init__(self, value: Scalar, past: Past) -> None:
        self._spend = past.spend
        self._number = None if isinstance(value, str) else Decimal(value)
        if self._number is None:
            self._text = searchable(value)
            self._word = max(_PLAIN_WORD.findall(self._text[:200]), key=len, default="").encode()
        else:
            # However it is written, the digits after its last comma stay together.
            is_short = self._number.adjusted() < MAX_DIGITS
            self._word = str(abs(int(self._number)))[-3:].encode() if is_short else b""

    def is_in(self, content: Content | None) -> bool:
        if content is None:
            return False
        self._spend(3 + content.size_bytes // CHARACTERS_PER_STEP)
        if not content.may_hold(self._word):
            return False
        if self._number is not None:
            return self._number in content.numbers
        for is_whole in occurrences(self._text, content.text):
            if is_whole:
                return True
            self._spend(5 + len(self._text) // CHARACTERS_PER_STEP)
        return False
