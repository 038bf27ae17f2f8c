"""One pass over the conversations, which keeps counts and ids but no results."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from approvals.history.grounding import Wanted
from approvals.history.past import MAX_HISTORY_ENTRIES, Content
from approvals.history.words import Scalar, scalars
from authz.values import canonical, same
from foureyes.service.policy.proposals import names
from foureyes.service.policy.proposals.transcripts import Made, Transcript
from ledger import codec

MAX_PATHS = 200
"""For each tool. An argument may be a mapping whose keys are data."""
MAX_CODE_CHARACTERS = 60
SAME_SHAPE = 0.7

_AGREES = re.compile(r"\b(yes|confirm|proceed|go ahead)|确认|同意|好的|是的", re.IGNORECASE)
_STEP = re.compile(r"[^.,*\[\]\s]+")
_CODE = re.compile(r"\S*[0-9@]\S*")

Ids = dict[str, str | int]


class Brief(NamedTuple):
    """A call, with the ids among its arguments and the fields of its result that hold ids."""

    tool: str
    status: str | None
    arguments: Ids
    result: Ids | None
    """None unless it succeeded and gave something."""


@dataclass
class Origins:
    """Of the calls with values at one path of the arguments, how many were so."""

    calls: int = 0
    code_like: int = 0
    found: int = 0
    """All their values occurred earlier."""
    said: int = 0
    """All their values occurred in the user's words."""


@dataclass
class Habits:
    """Of one tool's calls, how many were so."""

    calls: int = 0
    failed: int = 0
    agreed: int = 0
    """The user's last message had a word of agreement."""
    changed: int = 0
    """A record that they named was different afterwards."""
    repeated: int = 0
    """An earlier call had the same arguments, and no write is known to have come between."""
    repeated_alike: int = 0
    ids: Counter[str] = field(default_factory=Counter)
    origins: dict[str, Origins] = field(default_factory=dict)
    fields: frozenset[str] = frozenset()
    """Those of its latest result."""


class Survey:
    def __init__(self, transcripts: Iterable[Transcript]) -> None:
        self.tools: dict[str, Habits] = defaultdict(Habits)
        self.chats: list[list[Brief]] = []
        for transcript in transcripts:
            if briefs := list(_Chat(self.tools).follow(transcript)):
                self.chats.append(briefs)


def have_one_shape(fields: Iterable[str], others: Iterable[str]) -> bool:
    ours, theirs = set(fields), set(others)
    return bool(ours) and len(ours & theirs) >= SAME_SHAPE * len(ours | theirs)


class _Chat:
    def __init__(self, tools: dict[str, Habits]) -> None:
        self._tools = tools
        self._said: deque[Content] = deque(maxlen=MAX_HISTORY_ENTRIES)
        self._read: deque[tuple[Content, Content]] = deque(maxlen=MAX_HISTORY_ENTRIES)
        """Each result, with the arguments of its call."""
        self._records: dict[str | int, dict[str, Any]] = {}
        """By an id, the record that the last look-up of it gave."""
        self._suspects: dict[str | int, list[str]] = defaultdict(list)
        """By an id, the tools that may have changed its record since."""
        self._answers: dict[str, Any] = {}

    def follow(self, transcript: Transcript) -> Iterator[Brief]:
        for step in transcript:
            if isinstance(step, str):
                self._said.append(_content(step))
                continue
            habits, ids = self._tools[step.tool], _ids_in(step.arguments)
            habits.calls += 1
            habits.failed += step.status == "failed"
            habits.agreed += bool(self._said and _AGREES.search(self._said[-1].text))
            habits.ids.update(ids.keys())
            self._count_origins(step, habits)
            if step.status == "succeeded":
                self._count_repeat(step, habits)
                self._count_changes(step, set(ids.values()))
                self._read.append((_content(step.result), _content(step.arguments)))
            if isinstance(step.result, dict):
                habits.fields = frozenset(step.result)
            result = None if step.result is None else _ids_in(step.result)
            yield Brief(step.tool, step.status, ids, result)

    def _count_origins(self, call: Made, habits: Habits) -> None:
        for path, values in _by_path(call.arguments).items():
            if path in habits.origins or len(habits.origins) < MAX_PATHS:
                origins = habits.origins.setdefault(path, Origins())
                unsaid = [each for each in values if not self._was_said(each)]
                origins.calls += 1
                origins.code_like += all(map(_is_code, values))
                origins.said += not unsaid
                origins.found += all(map(self._was_read, unsaid))

    def _was_said(self, value: Scalar) -> bool:
        return any(map(Wanted(value).is_in, reversed(self._said)))

    def _was_read(self, value: Scalar) -> bool:
        wanted = Wanted(value)
        return any(
            wanted.is_given_by(result, sent, is_look_up=value in _ids_in(sent.value).values())
            for result, sent in reversed(self._read)
            if wanted.is_in(result)
        )

    def _count_repeat(self, call: Made, habits: Habits) -> None:
        if (asked := canonical([call.tool, call.arguments])) in self._answers:
            habits.repeated += 1
            habits.repeated_alike += same(self._answers[asked], call.result)
        if names.sounds_like_write(call.tool):
            self._answers.clear()
        self._answers[asked] = call.result

    def _count_changes(self, call: Made, ids: set[str | int]) -> None:
        blamed = set()
        for each in ids:
            suspects, before, after = self._suspects[each], self._records.get(each), call.result
            if not names.sounds_like_read(call.tool):
                suspects.append(call.tool)
            if not (isinstance(after, dict) and each in _ids_in(after).values()):
                continue
            if before is not None and not have_one_shape(before, after):
                continue
            if before is not None and not all(same(before[k], after.get(k)) for k in before):
                # The last call before a change is to blame only if no plain write came between.
                writes = [tool for tool in suspects if names.sounds_like_write(tool)]
                blamed.update(writes[-1:] or suspects[-1:])
            self._records[each] = after
            suspects.clear()
        for tool in blamed:
            self._tools[tool].changed += 1


def _ids_in(value: Any) -> Ids:
    fields = value.items() if isinstance(value, dict) else ()
    return {
        name: each
        for name, each in fields
        if type(each) in (str, int) and each != "" and names.sounds_like_id(name)
    }


def _by_path(arguments: dict[str, Any]) -> dict[str, list[Scalar]]:
    """The values at each path, as `grounded` writes it: through lists, to a text or a number."""
    found: dict[str, list[Scalar]] = defaultdict(list)
    waiting: deque[tuple[tuple[str, ...], Any]] = deque([((), arguments)])
    while waiting:
        path, value = waiting.popleft()
        if isinstance(value, dict):
            waiting += [((*path, key), each) for key, each in value.items() if _STEP.fullmatch(key)]
        elif isinstance(value, list):
            waiting += [(path, each) for each in value]
        elif values := [each for each in scalars(value) if str(each).strip()]:
            found[".".join(path)] += values
    return found


def _is_code(value: Scalar) -> bool:
    """Whether it is one word with a digit or an `@`, as ids, dates and addresses are."""
    return type(value) is str and len(value) <= MAX_CODE_CHARACTERS and bool(_CODE.fullmatch(value))


def _content(value: Any) -> Content:
    """No budget is kept here, so its size does not matter."""
    return Content(value, 0, codec.dumps)
