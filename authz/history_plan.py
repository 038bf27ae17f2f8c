"""What a tool's policy takes from history, compiled, and what one call got from it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from authz.cel_syntax import Node, plain_path, terms
from authz.expressions import Expression, Prices, expression
from authz.permissions import matches
from authz.policy_file import Fact, Grounded, Tool
from authz.reasons import Reason

USER = "user"
"""Among the sources of a grounded value: the end user's words."""
MAX_NAMED_TOOLS = 3

_OF_EARLIER_CALL = ("result", "arguments", "tool")
_Path = tuple[str, ...]


class Recalled(msgspec.Struct, gc=False):
    """What history gave one call."""

    facts: dict[str, Any] = {}
    said: list[str] | None = None
    """None if no expression reads it, or a message was erased."""
    read: dict[str, tuple[int, ...]] = {}
    """As `Decision.read`."""
    reasons: list[Reason] = []
    details: list[str] = []
    lacking: set[str] = set()
    """The facts that it needs and lacks."""
    is_past_limit: bool = False


PAST_THE_LIMIT = Recalled(
    reasons=[Reason("history", "review", "The history of this call is too long to read in full.")],
    is_past_limit=True,
)


def tools_matching(patterns: Iterable[str], tools: Iterable[str]) -> list[str]:
    """In the order of the patterns."""
    found = (tool for pattern in patterns for tool in tools if matches(tool, pattern))
    return list(dict.fromkeys(found))


class FactSource:
    def __init__(self, name: str, declared: Fact, tools: Mapping[str, Tool]) -> None:
        self.name, self.key, self.declared = name, f"facts.{name}", declared
        named = tools_matching(declared.sources, tools)
        self.tools = frozenset(named)
        reads = [each for each in named if tools[each].risk == "read"]
        self.look_ups = (reads or named or declared.sources)[:MAX_NAMED_TOOLS]
        """What to tell the model to call. It must not book a flight to learn of a booking."""
        self.where = expression(declared.where, in_where=True) if declared.where else None
        self.where_prices = Prices([self.where])
        inputs = self.where.reads if self.where else []
        self.reads_arguments = any(variable == "arguments" for variable, _ in inputs)
        self.chosen_by = [field for variable, field in inputs if variable == "args" and field]
        self._equalities = list(_equalities(self.where.program.tree)) if self.where else []

    def required_texts(self, given: dict[str, Any]) -> list[tuple[_Path, str]]:
        """What `where` requires an earlier call to hold, so that it need not be run on the rest."""
        pairs = ((theirs, value_at(ours, given)) for theirs, ours in self._equalities)
        return [(path, text) for path, text in pairs if type(text) is str]


class Grounding:
    def __init__(self, declared: Grounded, tools: Mapping[str, Tool]) -> None:
        self.declared, self.path = declared, declared.path
        self.steps, self.key = declared.path.split("."), f"args.{declared.path}"
        self.from_user = declared.sources is None or USER in declared.sources
        self.tools: frozenset[str] | None = None
        """Those whose results count. None if all do."""
        words = ["the user's words"] if self.from_user else []
        if declared.sources is None:
            words.append("an earlier result")
        else:
            named = tools_matching([each for each in declared.sources if each != USER], tools)
            self.tools = frozenset(named)
            named.sort(key=lambda each: tools[each].risk != "read")
            words += [f"a result of {' or '.join(named[:MAX_NAMED_TOOLS])}"] if named else []
        self.sources_in_words = " or ".join(words)


class HistoryPlan:
    """`expressions` are all that are evaluated for a call of the tool."""

    def __init__(
        self, tool: Tool, tools: Mapping[str, Tool], expressions: Sequence[Expression]
    ) -> None:
        self.facts = [FactSource(name, fact, tools) for name, fact in tool.facts.items()]
        self.names = frozenset(tool.facts)
        self.keys = frozenset(fact.key for fact in self.facts)
        self.groundings = [Grounding(entry, tools) for entry in tool.grounded]
        wheres = [fact.where for fact in self.facts if fact.where]
        self.reads_said = any(("said", "") in each.reads for each in (*expressions, *wheres))
        self.reads_messages = self.reads_said or any(each.from_user for each in self.groundings)
        sources = [*(each.tools for each in self.facts), *(each.tools for each in self.groundings)]
        self.source_tools = None if None in sources else set[str]().union(*filter(None, sources))
        """The tools whose results it may read. None if it may read all."""

    def __bool__(self) -> bool:
        return bool(self.facts or self.groundings or self.reads_said)

    def without_own_facts(self, stated: dict[str, Any]) -> dict[str, Any]:
        """The runtime's facts, but for those that only history may give."""
        return {name: value for name, value in stated.items() if name not in self.names}

    def unanswerable(
        self, checks: Sequence[Expression | None], recalled: Recalled
    ) -> frozenset[int]:
        """The indexes of the checks that read what the call needed from history and did not get."""
        lacking = self.names if recalled.is_past_limit else recalled.lacking
        absent = {("facts", name) for name in (*lacking, "") if lacking}
        if recalled.is_past_limit:
            absent.add(("said", ""))
        return frozenset(
            index
            for index, check in enumerate(checks if absent else ())
            if check and not absent.isdisjoint(check.reads)
        )


def _equalities(condition: Node) -> Iterator[tuple[_Path, _Path]]:
    """Each field of the earlier call that the condition requires to equal one of this call."""
    for term in terms(condition):
        if (term.kind, term.value) == ("call", "_==_"):
            left, right = map(plain_path, term.children)
            if left and right and (left[0] in _OF_EARLIER_CALL) != (right[0] in _OF_EARLIER_CALL):
                yield (left, right) if left[0] in _OF_EARLIER_CALL else (right, left)


def value_at(path: _Path, value: Any) -> Any:
    for name in path:
        value = value.get(name) if type(value) is dict else None
    return value
