"""The calls and the user's messages that came before a call, and the limits on reading them."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from operator import attrgetter
from typing import Any, Protocol

import msgspec

from approvals.action import Action
from approvals.history.words import numbers, searchable_lines

MAX_HISTORY_ENTRIES = 1000
"""Calls and messages, in one request or conversation."""
MAX_HISTORY_BYTES = 4 << 20
"""Of the stored results, arguments and messages that one decision reads."""
MAX_HISTORY_STEPS = 500_000
"""For choosing facts and searching for values. A step is as in `authz.cel_cost`."""


class TooLong(Exception):
    """The history is past one of its limits."""


class Content(msgspec.Struct, dict=True, eq=False):
    """A result, a call's arguments or a user's words. It is kept, and must not be changed.

    `value` is None where nothing usable was recorded. `size_bytes` is that of all that was stored.
    """

    value: Any
    size_bytes: int
    to_json: Callable[[Any], bytes]

    @cached_property
    def _spelled(self) -> bytes | None:
        spelled = self.to_json(self.value)
        return spelled.lower() if spelled.isascii() else None

    def may_hold(self, word: bytes) -> bool:
        """A quick test, for a `searchable` run of letters and digits. It errs toward True."""
        return self._spelled is None or word in self._spelled

    @cached_property
    def text(self) -> str:
        return searchable_lines(self.value)

    @cached_property
    def numbers(self) -> frozenset[Decimal]:
        return numbers(self.text)


class Records(Protocol):
    """Where a history's contents are kept. What was erased is None."""

    def content(self, seq: int) -> Content | None: ...

    def writes(self, business_id: str, since: datetime) -> Iterable[Action]:
        """Anyone's writes on a folded id: the open ones, and each tool's last success `since`."""


class Past:
    """A call's history, for one decision. With `before`, as it stood before that event."""

    def __init__(
        self,
        calls: Sequence[Action],
        messages: Sequence[int],
        records: Records,
        before: int | None = None,
        *,
        is_too_long: bool = False,
    ) -> None:
        self.calls, self.records = calls, records
        self.messages = messages
        """The seqs of the end user's messages, oldest first."""
        self.before, self.is_too_long = before, is_too_long
        self._bytes_left, self._steps_left = MAX_HISTORY_BYTES, MAX_HISTORY_STEPS
        self._read: dict[int, Content | None] = {}

    @cached_property
    def succeeded(self) -> list[Action]:
        """The calls that were reported to have succeeded, the latest report first."""
        found = [each for each in self.calls if each.reported == "succeeded"]
        if self.before is not None:
            found = [each for each in found if (each.result_seq or 0) < self.before]
        return sorted(found, key=attrgetter("result_seq"), reverse=True)

    @cached_property
    def writes(self) -> list[Action]:
        return [each for each in self.calls if each.decision.risk != "read" and each.claim_seq]

    def content(self, seq: int | None) -> Content | None:
        """The result, arguments or words that an event holds. None if they were erased."""
        if seq is None:
            return None
        if seq not in self._read:
            self._read[seq] = content = self.records.content(seq)
            self._bytes_left -= content.size_bytes if content else 0
            if self._bytes_left < 0:
                raise TooLong
        return self._read[seq]

    def arguments(self, action: Action) -> dict[str, Any] | None:
        content = self.content(action.arguments_seq)
        return content.value if content else None

    def spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise TooLong
