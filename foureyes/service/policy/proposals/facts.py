"""Which earlier call gives the record that an argument names, and how often it was at hand."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from approvals.history.past import MAX_HISTORY_ENTRIES
from foureyes.service.policy.proposals.survey import Brief, Survey, have_one_shape


class Source(NamedTuple):
    """A fact: the latest call of `tools` whose `part` has the argument's value in its `field`."""

    tools: tuple[str, ...]
    part: str
    field: str

    def gave(self, earlier: Brief, value: object) -> bool:
        fields = earlier.result if self.part == "result" else earlier.arguments
        is_source = earlier.tool in self.tools and earlier.result is not None
        return is_source and (fields or {}).get(self.field) == value


Argument = tuple[str, str]
"""A tool, and the name of one of its arguments."""


def find_sources(survey: Survey, reads: Set[str]) -> dict[Argument, Source]:
    """For the ids that writes take, the look-up that most often came before."""
    seen: dict[Argument, Counter[tuple[Source, bool]]] = defaultdict(Counter)
    for call, earlier in _with_earlier(survey):
        for name, value in () if call.tool in reads else call.arguments.items():
            look_ups = (each for each in earlier if each.tool in reads)
            seen[call.tool, name].update({s for each in look_ups for s in _ways(each, value)})
    sources = {}
    for (tool, name), counts in seen.items():
        half = survey.tools[tool].ids[name] / 2
        # An order names its customer too, but the customer's record is what was asked for by id.
        ranked = [
            (s.part == "result", asked, count, s)
            for (s, asked), count in counts.items()
            if count >= half
        ]
        if ranked:
            sources[tool, name] = _with_writes(survey, max(ranked)[-1], reads)
    return sources


def count_held(
    survey: Survey,
    sources: Mapping[Argument, Source],
    business_ids: Mapping[str, str],
    reads: Set[str],
) -> Counter[Argument]:
    """How many calls had their fact, with no later write on the business id of its source."""

    def subject(call: Brief) -> object:
        return call.arguments.get(business_ids.get(call.tool, ""))

    held = Counter[Argument]()
    for call, earlier in _with_earlier(survey):
        for name, value in call.arguments.items():
            if (source := sources.get((call.tool, name))) is None:
                continue
            written = set[object]()
            for each in reversed(earlier):
                if source.gave(each, value):
                    held[call.tool, name] += subject(each) not in written - {None}
                    break
                if each.tool not in reads and each.status != "failed":
                    written.add(subject(each))
    return held


def _with_earlier(survey: Survey) -> Iterator[tuple[Brief, list[Brief]]]:
    for chat in survey.chats:
        for place, call in enumerate(chat):
            if call.arguments:
                yield call, chat[max(place - MAX_HISTORY_ENTRIES, 0) : place]


def _ways(look_up: Brief, value: object) -> Iterator[tuple[Source, bool]]:
    """How a fact could choose this look-up, and whether it was made with the value."""
    if look_up.result is None:
        return
    asked_as = [name for name, each in look_up.arguments.items() if each == value]
    given_as = [name for name, each in look_up.result.items() if each == value]
    for name in given_as or asked_as:
        yield Source((look_up.tool,), "result" if given_as else "arguments", name), bool(asked_as)


def _with_writes(survey: Survey, source: Source, reads: Set[str]) -> Source:
    """A write that returns the same record is a source too, so the next one needs no look-up."""
    shape = survey.tools[source.tools[0]].fields
    writes = [
        tool
        for tool, habits in survey.tools.items()
        if tool not in reads and source.field in habits.fields
        if source.part == "result" and have_one_shape(shape, habits.fields)
    ]
    return source._replace(tools=(*source.tools, *sorted(writes)))
