"""From what the conversations show to lines of a policy, each with how often it held."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from authz.terms import BUILT_IN_PREFIX, Risk, is_name
from foureyes.errors import Invalid
from foureyes.service.policy.personal_fields import personal_among
from foureyes.service.policy.proposals import names
from foureyes.service.policy.proposals.facts import Argument, Source, count_held, find_sources
from foureyes.service.policy.proposals.survey import Habits, Survey
from foureyes.service.policy.proposals.transcripts import Transcript

NEARLY_ALL, MOST = 0.95, 0.75
FEW_REPEATS = 3

_CEL_WORDS = frozenset({"in", "true", "false", "null"})


class Proposed(NamedTuple):
    value: Any
    evidence: str


class ToolProposals(NamedTuple):
    risk: Proposed
    business_id: Proposed | None
    facts: dict[str, Proposed]
    grounded: list[Proposed]
    masks: list[str]


class Proposals(NamedTuple):
    tools: dict[str, ToolProposals]
    conversations: int
    calls: int
    left_out: list[str]
    """Tools that were called and may not exist: a model invents names too."""


def propose(transcripts: Iterable[Transcript], defined: Collection[str] | None) -> Proposals:
    """`defined` are the tools that are known to exist, if there is such a list."""
    survey = Survey(transcripts)
    if not survey.chats:
        raise Invalid("bad_file", "These conversations hold no tool call, so they suggest nothing.")
    tools = {
        tool: habits
        for tool, habits in sorted(survey.tools.items())
        if (_may_exist(tool, habits) if defined is None else tool in defined)
    }
    calls, left_out = sum(map(len, survey.chats)), sorted(survey.tools.keys() - tools.keys())
    survey.tools = tools
    survey.chats = [[call for call in chat if call.tool in tools] for chat in survey.chats]

    risks = {tool: _risk(tool, habits) for tool, habits in tools.items()}
    reads = {tool for tool, risk in risks.items() if risk.value == "read"}
    sources = find_sources(survey, reads)
    subjects = {tool: name for tool in tools if (name := _subject(tool, tools[tool], sources))}
    held = count_held(survey, sources, subjects, reads)
    proposals = {}
    for tool, habits in tools.items():
        masks = personal_among(("args", *path.split(".")) for path in habits.origins)
        masks += personal_among(("result", name) for name in sorted(habits.fields))
        business_id = None
        if (name := subjects.get(tool)) and f"args.{name}" not in masks:
            given = f"Given in {habits.ids[name]:,} of {habits.calls:,} calls."
            business_id = Proposed(_field("args", name), given)
        facts: dict[str, Proposed] = {}
        for name in habits.ids:
            if (source := sources.get((tool, name))) and held[tool, name] >= habits.calls / 2:
                evidence = f"At hand for {held[tool, name]:,} of {habits.calls:,} calls."
                facts[_fact_name(name, facts)] = Proposed(_fact(name, source), evidence)
        grounded = [] if tool in reads else list(_grounded(habits))
        proposals[tool] = ToolProposals(risks[tool], business_id, facts, grounded, masks)
    return Proposals(proposals, len(survey.chats), calls, left_out)


def _may_exist(tool: str, habits: Habits) -> bool:
    return habits.failed < habits.calls and is_name(tool) and not tool.startswith(BUILT_IN_PREFIX)


def _risk(tool: str, habits: Habits) -> Proposed:
    """A recording shows some changes, and never how hard one is to undo. The name must help."""
    seen = f"A record was seen to change after {habits.changed:,} of {habits.calls:,} calls"
    if habits.repeated:
        seen += (
            f", and {habits.repeated_alike:,} of {habits.repeated:,} repeats got the same answer"
        )
    is_steady = habits.repeated_alike >= MOST * habits.repeated
    is_unasked = habits.agreed < habits.calls / 2
    verdict: tuple[Risk, str]
    if names.hands_over(tool) and not habits.changed:
        verdict = "read", "It is named like a hand-over to a person."
    elif names.sounds_like_write(tool) and names.sounds_grave(tool):
        verdict = "high", "It is named like a write that cannot be undone."
    elif habits.changed or names.sounds_like_write(tool):
        verdict = "medium", "It writes." if habits.changed else "It is named like a write."
    elif names.sounds_like_read(tool) and is_steady:
        verdict = "read", "It is named like a look-up."
    elif habits.repeated_alike == habits.repeated >= FEW_REPEATS and is_unasked:
        verdict = "read", "It behaves like a look-up."
    else:
        verdict = "high", "Too little shows what it does."
    return Proposed(verdict[0], f"{verdict[1]} {seen}.")


def _subject(tool: str, habits: Habits, sources: Collection[Argument]) -> str | None:
    """The id of what the tool acts on: a thing before its owner, and one that is looked up."""
    # A business id is never erased, so nothing personal may be one.
    usual = [
        name
        for name, calls in habits.ids.items()
        if calls >= MOST * habits.calls and not names.is_personal(name)
    ]

    def rank(name: str) -> tuple[bool, bool]:
        return not names.names_a_party(name), (tool, name) in sources

    return max(usual, key=rank, default=None)


def _fact(argument: str, source: Source) -> dict[str, Any]:
    where = f"{_field(source.part, source.field)} == {_field('args', argument)}"
    return {"from": list(source.tools), "where": where}


def _fact_name(argument: str, taken: Collection[str]) -> str:
    name = names.stem(argument)
    return name if name and name not in {*taken, *_CEL_WORDS} else f"record_{len(taken) + 1}"


def _grounded(habits: Habits) -> Iterator[Proposed]:
    for path, origins in habits.origins.items():
        is_id = names.sounds_like_id(path.rpartition(".")[2])
        is_usual = origins.calls >= min(habits.calls, max(2, habits.calls / 4))
        if not (is_usual and (is_id or origins.code_like >= MOST * origins.calls)):
            continue
        evidence = f"Held in {origins.found:,} of {origins.calls:,} calls"
        evidence += f", in {origins.said:,} by the user's words alone."
        if origins.found >= NEARLY_ALL * origins.calls:
            yield Proposed(path, evidence)
        elif origins.found >= MOST * origins.calls:
            yield Proposed({"path": path, "then": "review"}, evidence)


def _field(variable: str, name: str) -> str:
    if name.isascii() and name.isidentifier() and name not in _CEL_WORDS:
        return f"{variable}.{name}"
    return f"{variable}[{json.dumps(name, ensure_ascii=False)}]"
