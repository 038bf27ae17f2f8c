"""Where a value came from: the user's words, an earlier result, or nowhere."""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from approvals.action import Action
from approvals.history.past import Content, Past
from approvals.history.words import Scalar, occurrences, scalars, searchable
from approvals.same_call import business_ids
from authz.history_plan import Grounding
from authz.ids import folded

CHARACTERS_PER_STEP = 200
MAX_DIGITS = 100

_PLAIN_WORD = re.compile("[a-z0-9]+")


class Origin(NamedTuple):
    seq: int
    """The event that holds the value."""
    action: Action | None = None
    """The call whose result it is. None if the user said it."""


class Places:
    """The messages and results in which a value may be found, in the order they are searched.

    `tools` are the only ones whose results count. `relied_on` are calls that facts came from.
    """

    def __init__(
        self,
        past: Past,
        messages: Sequence[int],
        tools: frozenset[str] | None = None,
        relied_on: Sequence[Action] = (),
    ) -> None:
        self._past, self._messages = past, messages
        self._calls = [*relied_on, *past.succeeded]
        if tools is not None:
            self._calls = [each for each in self._calls if each.tool in tools]
        self._trusted = {each.id for each in (relied_on if tools is None else self._calls)}

    def origin(self, value: Scalar) -> Origin | None:
        """Raises `TooLong` if the search takes more than a decision may."""
        wanted, content_of = Wanted(value, self._past.spend), self._past.content
        for seq in reversed(self._messages):
            if wanted.is_in(content_of(seq)):
                return Origin(seq)
        for action in self._calls:
            if not wanted.is_in(result := content_of(action.result_seq)):
                continue
            sent = content_of(action.arguments_seq)
            is_look_up = action.id in self._trusted or folded(str(value)) in business_ids(action)
            if result and sent and wanted.is_given_by(result, sent, is_look_up=is_look_up):
                return Origin(action.result_seq or 0, action)
        return None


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


class Wanted:
    """A value that is being searched for. `spend` is told the steps that the search takes."""

    def __init__(self, value: Scalar, spend: Callable[[int], None] = lambda steps: None) -> None:
        self._spend, self._text = spend, searchable(value)
        self._number = None if isinstance(value, str) else Decimal(value)
        if self._number is None:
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

    def is_given_by(self, result: Content, sent: Content, *, is_look_up: bool) -> bool:
        """Whether a result that holds the value does more than repeat the call's arguments.

        If the call sent the value, the result must hold a record of it: in a list of what was
        found, or anywhere if the call is known to be a look-up of it.
        """
        if not self.is_in(sent):
            return True
        self._spend(result.size_bytes // 20 + sent.size_bytes // 20)
        asked = set(sent.text.split("\n"))
        return any(
            self._is_described_by(record, asked)
            for record, is_listed in _records(result.value)
            if is_listed or is_look_up
        )

    def _is_described_by(self, record: dict[str, Any], asked: set[str]) -> bool:
        """One field is the value, and another says something that the call did not."""
        if not any(map(self._equals, record.values())):
            return False
        others = (each for each in record.values() if not self._equals(each))
        return any(_is_news(each, asked) for each in others)

    def _equals(self, field: Any) -> bool:
        if type(field) not in (str, int, float, Decimal):
            return False
        return bool(field == self._number) or searchable(field) == self._text


def _records(result: Any) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each object that is no part of an error, and whether it is within a list."""
    waiting = [(result, False)]
    while waiting:
        value, is_listed = waiting.pop()
        if type(value) is list:
            waiting += [(each, True) for each in value]
        elif type(value) is dict and not _is_error(value):
            yield value, is_listed
            waiting += [(each, is_listed) for each in value.values()]


def _is_error(record: dict[str, Any]) -> bool:
    return (
        any(record.get(name) for name in ("error", "errors", "errcode"))
        or any(record.get(name) is False for name in ("found", "exists", "ok", "success"))
        or str(record.get("status")).lower() in ("error", "not_found", "not found", "404")
    )


def _is_news(field: Any, asked: set[str]) -> bool:
    return any(each and searchable(each) not in asked for each in scalars(field))
