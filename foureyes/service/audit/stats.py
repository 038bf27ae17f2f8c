"""Rates, timings and token use, read from the rollups and never from the log."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, field_validator
from typing_extensions import TypedDict

from authz.labels import EVERYWHERE, Where, both
from foureyes.engine.reader import Reader
from foureyes.errors import Invalid
from projections import rollups
from projections.filters import MAX_PAGE, Id, LabelFilter, Time, label_filter
from projections.rollups import Grain, Split

DEFAULT_DAYS = 30

Counts = Counter[str]


class Window(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Time | None = Field(None, description="Rounded down to the hour. 30 days if absent.")
    until: Time | None = Field(None, description="Rounded up to the hour. Now if absent.")
    agent: Id | None = Field(None, description="The agent's bare name.")
    tool: Id | None = None

    @field_validator("agent")
    @classmethod
    def _bare(cls, agent: str | None) -> str | None:
        return agent and agent.removeprefix("agent:")

    def hours(self, now: datetime) -> range:
        until = self.until or now + timedelta(microseconds=1)
        if self.since and self.since >= until:
            raise Invalid("invalid_input", "since: must be before `until`, which is now if absent.")
        midnight = until.replace(hour=0, minute=0, second=0, microsecond=0)
        since = self.since or midnight - timedelta(days=DEFAULT_DAYS - 1)
        last = rollups.hour_of(until - timedelta(microseconds=1))
        return range(max(rollups.hour_of(since), 0), last + 1)


class StatsFilter(Window):
    period: Grain = Field("day", description="The step of `periods`, in UTC.")
    users: int = Field(0, ge=0, le=MAX_PAGE, description="How many users to list, by token use.")
    label: LabelFilter | None = Field(None, description="Such as `region:east`.")


class Timing(TypedDict):
    """Each percentile is within about 5% of the true one."""

    count: int
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None


class CallStats(TypedDict):
    """Rates are from 0 to 1, or null where there is nothing to divide by."""

    proposed: int
    automatic: int
    reviewed: int
    suggested: int
    denied: int
    rejected: int
    expired: int
    cancelled: int
    succeeded: int
    failed: int
    unknown: int
    success_rate: float | None
    error_rate: float | None
    requests: int
    requests_with_person: int
    person_rate: float | None
    latency: Timing
    time_to_decision: Timing


class AgentStats(CallStats):
    agent: str


class ToolStats(AgentStats):
    tool: str


class PeriodStats(CallStats):
    start: datetime


class VersionStats(TypedDict):
    """One agent's calls with one model and prompt version. Null is for calls that named none."""

    agent: str
    model: str | None
    prompt_version: str | None
    proposed: int
    automatic: int
    reviewed: int
    denied: int
    reviews: int
    agreed: int
    edited: int
    rejected: int
    hasty: int
    agreement: float | None
    succeeded: int
    failed: int
    unknown: int
    error_rate: float | None
    latency: Timing


class ReviewerStats(TypedDict):
    """Ratings count as votes. `hasty` approvals came too fast to have been read."""

    reviewer: str
    votes: int
    approved: int
    rejected: int
    hasty: int
    approval_rate: float | None
    time_to_vote: Timing


class Version(NamedTuple):
    """Empty text stands for a model or a prompt version that was not named."""

    agent: str
    tool: str
    model: str = ""
    prompt_version: str = ""


class TokenUse(TypedDict):
    name: str | None
    calls: int
    input_tokens: int
    output_tokens: int
    total_tokens: int


class TokenStats(TypedDict):
    total: TokenUse
    by_agent: list[TokenUse]
    by_model: list[TokenUse]
    by_prompt_version: list[TokenUse]
    by_user: list[TokenUse]


class Stats(TypedDict):
    since: datetime
    until: datetime
    period: Grain
    total: CallStats
    agents: list[AgentStats]
    tools: list[ToolStats]
    periods: list[PeriodStats]
    versions: list[VersionStats]
    reviewers: list[ReviewerStats]
    tokens: TokenStats


def stats(reader: Reader, wanted: StatsFilter) -> Stats:
    """Token use has no labels, so a `where` or a `label` leaves it out."""
    scope = reader.scope
    scope.require_somewhere("audit", "admin")
    reach = scope.wheres("audit") if scope.grants.isdisjoint(("audit", "admin")) else [EVERYWHERE]
    wheres = [both(where, label_filter(wanted.label)) for where in reach]
    hours = wanted.hours(reader.now)
    by_tool: dict[tuple[str, str], Counts] = defaultdict(Counter)
    by_period: dict[int, Counts] = defaultdict(Counter)
    for start, agent, tool, counts in call_counts(reader, wanted, wanted.period, wheres):
        by_tool[agent, tool].update(counts)
        by_period[start].update(counts)
    by_agent: dict[str, Counts] = defaultdict(Counter)
    total: Counts = Counter()
    for (agent, _), counts in by_tool.items():
        by_agent[agent].update(counts)
        total.update(counts)

    # A request that uses three tools is one request, so each level has a counter of its own.
    of_agent: _Requests = "tool_requests" if wanted.tool else "agent_requests"
    of_all: _Requests = of_agent if wanted.tool or wanted.agent else "requests"
    return {
        "since": rollups.start_of(hours.start),
        "until": rollups.start_of(hours.stop),
        "period": wanted.period,
        "total": _call_stats(total, of_all),
        "agents": [
            {"agent": agent, **_call_stats(counts, of_agent)}
            for agent, counts in sorted(by_agent.items())
        ],
        "tools": [
            {"agent": agent, "tool": tool, **_call_stats(counts, "tool_requests")}
            for (agent, tool), counts in sorted(by_tool.items())
        ],
        "periods": [
            {"start": rollups.start_of(start), **_call_stats(counts, of_all)}
            for start, counts in sorted(by_period.items())
        ],
        "versions": _version_stats(counts_by_version(reader, wanted, wheres)),
        "reviewers": _reviewer_stats(reader, wanted, wheres),
        "tokens": _token_stats(reader, wanted, range(0) if all(wheres) else hours),
    }


def call_counts(
    reader: Reader,
    wanted: Window,
    grain: Grain = "day",
    wheres: Sequence[Where] = (EVERYWHERE,),
    split: Split = "calls",
) -> Iterator[tuple[int, str, str, dict[str, int]]]:
    """The period's first hour, the agent, the tool and the counters of each row that is wanted."""
    hours = wanted.hours(reader.now)
    rows = rollups.read_calls(reader.workspace, wheres, hours, grain, split)
    for start, (agent, tool), counts in rows:
        if wanted.agent in (None, agent) and wanted.tool in (None, tool):
            yield start, agent, tool, counts


def counts_by_version(
    reader: Reader, wanted: Window, wheres: Sequence[Where] = (EVERYWHERE,)
) -> dict[Version, Counts]:
    """By agent and tool. Of each one's versions, the one in most recent use is the last."""
    found: dict[Version, Counts] = defaultdict(Counter)
    seqs = Counter[Version]()
    for _, agent, tool, counts in call_counts(reader, wanted, "day", wheres):
        found[Version(agent, tool)].update(counts)
    for _, agent, tool, counts in call_counts(reader, wanted, "day", wheres, "versions"):
        version = Version(agent, tool, *rollups.take_names(counts))
        seqs[version] += counts.pop(rollups.SEQS, 0)
        found[version].update(counts)
        found[Version(agent, tool)].subtract(counts)
    order = sorted(found, key=lambda v: (v[:2], seqs[v] // max(found[v]["proposed"], 1), v))
    return {
        version: found[version]
        for version in order
        # Requests are not counted by version, so all of them are left with the unnamed one.
        if any(count for name, count in found[version].items() if "requests" not in name)
    }


def reviews_in(counts: Counts) -> int:
    return counts["verdict_agreed"] + counts["verdict_edited"] + counts["verdict_rejected"]


def rate(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None


_Requests = Literal["requests", "agent_requests", "tool_requests"]


def _call_stats(counts: Counts, requests: _Requests) -> CallStats:
    outcomes = counts["succeeded"] + counts["failed"] + counts["unknown"]
    with_person = counts[f"{requests}_with_person"]
    return {
        "proposed": counts["proposed"],
        "automatic": counts["automatic"],
        "reviewed": counts["reviewed"],
        "suggested": counts["suggested"],
        "denied": counts["denied"],
        "rejected": counts["rejected"],
        "expired": counts["expired"],
        "cancelled": counts["cancelled"],
        "succeeded": counts["succeeded"],
        "failed": counts["failed"],
        "unknown": counts["unknown"],
        "success_rate": rate(counts["succeeded"], outcomes),
        "error_rate": rate(outcomes - counts["succeeded"], outcomes),
        "requests": counts[requests],
        "requests_with_person": with_person,
        "person_rate": rate(with_person, counts[requests]),
        "latency": _timing(counts, "latency"),
        "time_to_decision": _timing(counts, "decision"),
    }


def _version_stats(by_tool: dict[Version, Counts]) -> list[VersionStats]:
    totals: dict[Version, Counts] = defaultdict(Counter)
    for version, counts in by_tool.items():
        totals[version._replace(tool="")].update(counts)
    return [
        {
            "agent": version.agent,
            "model": version.model or None,
            "prompt_version": version.prompt_version or None,
            "proposed": counts["proposed"],
            "automatic": counts["automatic"],
            "reviewed": counts["reviewed"],
            "denied": counts["denied"],
            "reviews": reviews_in(counts),
            "agreed": counts["verdict_agreed"],
            "edited": counts["verdict_edited"],
            "rejected": counts["verdict_rejected"],
            "hasty": counts["hasty"],
            "agreement": rate(counts["verdict_agreed"], reviews_in(counts)),
            "succeeded": counts["succeeded"],
            "failed": counts["failed"],
            "unknown": counts["unknown"],
            "error_rate": _call_stats(counts, "requests")["error_rate"],
            "latency": _timing(+counts, "latency"),
        }
        for version, counts in sorted(totals.items())
    ]


def _reviewer_stats(reader: Reader, wanted: Window, wheres: Sequence[Where]) -> list[ReviewerStats]:
    totals: dict[str, Counts] = defaultdict(Counter)
    for *_, counts in call_counts(reader, wanted, "day", wheres, "reviewers"):
        totals[rollups.take_names(counts)[0]].update(counts)
    return [
        {
            "reviewer": f"user:{name}",
            "votes": counts["approve"] + counts["reject"],
            "approved": counts["approve"],
            "rejected": counts["reject"],
            "hasty": counts["hasty"],
            "approval_rate": rate(counts["approve"], counts["approve"] + counts["reject"]),
            "time_to_vote": _timing(counts, "vote"),
        }
        for name, counts in sorted(totals.items())
    ]


def _timing(counts: Counts, name: str) -> Timing:
    count, (p50, p95, p99) = rollups.percentiles(counts, name, (50, 95, 99))
    return {"count": count, "p50_ms": p50, "p95_ms": p95, "p99_ms": p99}


def _token_stats(reader: Reader, wanted: StatsFilter, hours: range) -> TokenStats:
    # One for each label of a row: agent, model, prompt version and, in its own series, user.
    groups: list[dict[str, Counts]] = [defaultdict(Counter) for _ in range(4)]
    total: Counts = Counter()
    series = "user_tokens" if wanted.users else "tokens"
    for _, labels, counts in rollups.read(reader.workspace, series, hours, "day"):
        if wanted.agent in (None, labels[0]):
            total.update(counts)
            for group, label in zip(groups, labels, strict=False):
                group[label].update(counts)
    agents, models, prompts, users = (
        sorted(
            (_token_use(name, counts) for name, counts in group.items()),
            key=lambda use: (-use["total_tokens"], use["name"] or ""),
        )
        for group in groups
    )
    return {
        "total": _token_use("", total),
        "by_agent": agents,
        "by_model": models,
        "by_prompt_version": prompts,
        "by_user": users[: wanted.users],
    }


def _token_use(name: str, counts: Counts) -> TokenUse:
    return {
        "name": name or None,
        "calls": counts["calls"],
        "input_tokens": counts["input_tokens"],
        "output_tokens": counts["output_tokens"],
        "total_tokens": counts["total_tokens"],
    }
