"""What a simulation found, added up in memory that does not grow with the history."""

from collections import Counter, defaultdict
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from approvals.action import Decision, Status
from approvals.approvers import approvers_of, are_enough, without_requester
from authz.labels import Labels
from authz.policy import Policy
from authz.terms import Effect, bare_name
from foureyes.service.audit.stats import rate
from ledger.envelope import Envelope
from projections.rollups import UNLISTED_TOOL

MAX_NAMED_UNLISTED_TOOLS = 200
MAX_LABEL_VALUES = 200

Ruling = Literal["run", "review", "suggest", "deny"]
Apart = Literal["lack_facts", "erased", "unreadable"]
Source = Literal["actions", "imported"]

RULINGS: dict[Status, Ruling] = {
    "approved": "run",
    "pending": "review",
    "suggested": "suggest",
    "denied": "deny",
}


class Trial(NamedTuple):
    """What one policy made of one recorded call: its decision, or why there is none."""

    envelope: Envelope
    outcome: Decision | Apart
    missing_facts: frozenset[str] = frozenset()
    labels: Labels | None = None


class Tally(TypedDict):
    """`calls` is the sum of four rulings and three kinds of call that got none.

    `unevaluable` counts the rulings in which a rule or limit matched only for being unevaluable.
    """

    calls: int
    run: int
    review: int
    suggest: int
    deny: int
    lack_facts: int
    erased: int
    unreadable: int
    unevaluable: int


class ToolTally(Tally):
    agent: str
    tool: str


class ReasonCount(TypedDict):
    code: str
    name: str | None
    effect: Effect
    unevaluable: bool
    calls: int


class LabelCount(TypedDict):
    name: str
    value: str | None
    calls: int
    reviews: int
    nobody_can_approve: int


class Example(TypedDict):
    seq: int
    action_id: str | None
    request_id: str | None
    business_id: str | None
    reasons: list[str]


class Change(TypedDict):
    """`before` is what the policy in force makes of the calls, and `after` the candidate."""

    source: Source
    agent: str
    tool: str
    before: Ruling
    after: Ruling
    votes_before: str | None
    votes_after: str | None
    unevaluable: bool
    """A rule or limit of the candidate could not be evaluated on them."""
    calls: int
    examples: list[Example]


class Simulation(TypedDict):
    base_version: int
    actions: int
    imported: int
    undated: int
    """Imported calls with no time of their own. They share every window, which overcounts."""
    total: Tally
    requests: int
    requests_with_person: int
    person_rate: float | None
    changed: int
    would_run_though_refused: int
    """Actions that a person rejected or edited, and that would now run with no review."""
    demotions: int
    unlabelled: int
    """Calls with a label that could not be evaluated."""
    nobody_can_approve: int
    """Reviews that need more votes than the members in reach could give."""
    labels: list[LabelCount]
    missing_facts: list[str]
    agents_without_role: list[str]
    tools: list[ToolTally]
    reasons: list[ReasonCount]
    changes: list[Change]
    examples: dict[Ruling, list[Example]]
    """The first calls with each ruling of the candidate, whether or not it is a change."""
    abridged: bool


class Findings:
    def __init__(self, policy: Policy, base_version: int, examples: int) -> None:
        self.totals: Counter[str] = Counter()
        self._missing_facts: set[str] = set()
        self._policy, self._base_version, self._examples = policy, base_version, examples
        self._unlisted: set[str] = set()
        self._tools: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._reasons: Counter[tuple[str, str | None, Effect, bool]] = Counter()
        self._changes: dict[tuple[object, ...], Change] = {}
        self._ruled: dict[Ruling, list[Example]] = defaultdict(list)
        self._labels: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)

    def add(self, in_force: Trial, candidate: Trial) -> None:
        envelope, before, after = candidate.envelope, in_force.outcome, candidate.outcome
        if isinstance(after, str):
            self._count(envelope, after)
        elif candidate.missing_facts:
            self._count(envelope, "lack_facts")
            self._missing_facts |= candidate.missing_facts
        elif isinstance(before, Decision):
            self._decided(envelope, before, after)
            self._count_reach(envelope, after, candidate.labels or {})

    def _count_reach(self, envelope: Envelope, decision: Decision, labels: Labels) -> None:
        policy, tool = self._policy, envelope.tool or ""
        reviewed = stranded = decision.status == "pending"
        if reviewed:
            members = approvers_of(policy, tool, labels)
            able = without_requester(members, policy, tool, envelope.on_behalf_of)
            stranded = not are_enough(able, decision.requirements, policy)
        self.totals["nobody_can_approve"] += stranded
        self.totals["unlabelled"] += None in labels.values()
        for label in labels.items():
            if label in self._labels or len(self._labels) < MAX_LABEL_VALUES:
                self._labels[label].update(calls=1, reviews=int(reviewed), stranded=int(stranded))

    def _decided(self, envelope: Envelope, before: Decision, after: Decision) -> None:
        ruling, unevaluable = RULINGS[after.status], bool(unevaluable_checks(after))
        agent, tool = self._count(envelope, ruling)
        self._tools[agent, tool]["unevaluable"] += unevaluable
        for reason in after.reasons:
            # A hold's name is its id, and there is no end to those.
            name = None if reason.code == "hold" else reason.name
            self._reasons[reason.code, name, reason.effect, reason.unevaluable] += 1
        if len(self._ruled[ruling]) < self._examples:
            self._ruled[ruling].append(_example(envelope, after))
        was, votes = RULINGS[before.status], (_votes(before), _votes(after))
        if was == ruling and votes[0] == votes[1]:
            return
        source = _source(envelope)
        change = self._changes.setdefault(
            (source, agent, tool, was, ruling, votes, unevaluable),
            Change(
                source=source,
                agent=agent,
                tool=tool,
                before=was,
                after=ruling,
                votes_before=votes[0],
                votes_after=votes[1],
                unevaluable=unevaluable,
                calls=0,
                examples=[],
            ),
        )
        change["calls"] += 1
        if len(change["examples"]) < self._examples:
            change["examples"].append(_example(envelope, after))

    def report(self) -> Simulation:
        totals, roles = self.totals, self._policy.permissions.roles
        agents = sorted({agent for agent, _ in self._tools})
        return {
            "base_version": self._base_version,
            "actions": totals["actions"],
            "imported": totals["imported"],
            "undated": totals["undated"],
            "total": _tally(sum(self._tools.values(), Counter())),
            "requests": totals["requests"],
            "requests_with_person": totals["requests_with_person"],
            "person_rate": rate(totals["requests_with_person"], totals["requests"]),
            "changed": sum(change["calls"] for change in self._changes.values()),
            "would_run_though_refused": totals["refused"],
            "demotions": totals["demotions"],
            "unlabelled": totals["unlabelled"],
            "nobody_can_approve": totals["nobody_can_approve"],
            "labels": [
                LabelCount(
                    name=name,
                    value=value,
                    calls=counts["calls"],
                    reviews=counts["reviews"],
                    nobody_can_approve=counts["stranded"],
                )
                for (name, value), counts in sorted(
                    self._labels.items(), key=lambda each: str(each[0])
                )
            ],
            "missing_facts": sorted(self._missing_facts),
            "agents_without_role": [agent for agent in agents if not roles(f"agent:{agent}")],
            "tools": [
                {"agent": agent, "tool": tool, **_tally(counts)}
                for (agent, tool), counts in sorted(self._tools.items())
            ],
            "reasons": [
                ReasonCount(code=code, name=name, effect=effect, unevaluable=failed, calls=calls)
                for (code, name, effect, failed), calls in self._reasons.most_common()
            ],
            "changes": sorted(self._changes.values(), key=lambda each: -each["calls"]),
            "examples": dict(self._ruled),
            "abridged": False,
        }

    def _count(self, envelope: Envelope, column: Ruling | Apart) -> tuple[str, str]:
        agent, tool = bare_name(envelope.owner or ""), envelope.tool or UNLISTED_TOOL
        if tool not in self._policy.tools:
            if len(self._unlisted) < MAX_NAMED_UNLISTED_TOOLS:
                self._unlisted.add(tool)
            tool = tool if tool in self._unlisted else UNLISTED_TOOL
        self._tools[agent, tool][column] += 1
        self.totals[source := _source(envelope)] += 1
        self.totals["undated"] += source == "imported" and "occurred_at" not in envelope.data
        return agent, tool


def unevaluable_checks(decision: Decision) -> list[str]:
    """The rules and limits that could not be evaluated, unless the schema refused the call too."""
    reasons = decision.reasons
    if any(reason.code == "schema" for reason in reasons):
        return []
    return [each.label for each in reasons if each.unevaluable and each.code in ("rule", "limit")]


def _example(envelope: Envelope, decision: Decision) -> Example:
    return {
        "seq": envelope.seq,
        "action_id": envelope.action_id,
        "request_id": envelope.request_id,
        "business_id": envelope.business_id,
        "reasons": [reason.message for reason in decision.reasons],
    }


def _source(envelope: Envelope) -> Source:
    return "actions" if envelope.action_id else "imported"


def _votes(decision: Decision) -> str | None:
    """What a review needs, such as `2` or `3, 1 finance`."""
    most: dict[str, int] = {}
    for each in decision.requirements:
        most[each.role or ""] = max(each.quorum, most.get(each.role or "", 0))
    if any(role and quorum >= most.get("", 0) for role, quorum in most.items()):
        most.pop("", None)
    return ", ".join(f"{quorum} {role}".strip() for role, quorum in sorted(most.items())) or None


def _tally(counts: Counter[str]) -> Tally:
    return {
        "calls": counts.total() - counts["unevaluable"],
        "run": counts["run"],
        "review": counts["review"],
        "suggest": counts["suggest"],
        "deny": counts["deny"],
        "lack_facts": counts["lack_facts"],
        "erased": counts["erased"],
        "unreadable": counts["unreadable"],
        "unevaluable": counts["unevaluable"],
    }
