"""The evidence for giving an agent more autonomy, and a draft of the policy that would give it.

Nothing here changes anything: a draft is text, which a person must propose or apply.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import product
from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema
from typing_extensions import TypedDict

from authz.autonomy import binding_hold, tier_effect, untested_tier
from authz.policy_file import AgentRollout
from authz.policy_reader import stored_policy
from authz.terms import Risk, Tier
from foureyes.engine.reader import Reader
from foureyes.errors import Conflict, NotFound, suggestion
from foureyes.service.audit.stats import (
    Counts,
    Version,
    Window,
    counts_by_version,
    rate,
    reviews_in,
)
from foureyes.service.inputs import Input
from foureyes.service.policy.yaml_edit import set_value
from foureyes.service.rollout.policy_changes import diff, tier_outside_canary
from projections.filters import Id

AGREEMENT_BARS: dict[Tier, float] = {"supervised": 0.7, "low_risk": 0.9, "medium_risk": 0.95}
MAX_FAILURE_RATE = 0.05
CANARY_STEPS = (10, 25, 50, 100)
RUNS_PER_PERCENT = 2
Z_95 = 1.96

VerdictCode = Literal[
    "ready",
    "ready_to_widen",
    "needs_reviews",
    "needs_runs",
    "low_agreement",
    "too_many_failures",
    "held",
    "always_reviewed",
    "automatic",
]


class Verdict(TypedDict):
    """`tier` and `percent` are the next step, and `needed` is how many reviews or runs it lacks."""

    code: VerdictCode
    message: str
    tier: Tier | None
    percent: int | None
    needed: int | None
    bar: float | None


class Evidence(TypedDict):
    """`reviews` are decided actions and ratings, less the `hasty`. An edit is disagreement."""

    agent: str
    tool: str
    model: str | None
    prompt_version: str | None
    risk: Risk
    tier: Tier
    percent: Annotated[Decimal, WithJsonSchema({"type": "number"})]
    proposed: int
    reviews: int
    agreed: int
    edited: int
    rejected: int
    suggestions_rated: int
    spot_checks_rated: int
    hasty: int
    agreement: float | None
    agreement_lower_bound: float | None
    automatic: int
    outcomes: int
    failures: int
    failure_rate: float | None
    verdict: Verdict


class Promotion(Input):
    agent: Id = Field(description="The agent's bare name.")
    tool: Id | None = Field(None, description="If absent, the agent's own tier changes.")
    tier: Tier
    percent: int = Field(100, ge=0, le=100, description="The canary's share. Needs a `tool`.")
    model: Id | None = Field(None, description="For `tested_with`. From the evidence if absent.")
    prompt_version: Id | None = None


class Draft(TypedDict):
    text: str
    diff: str
    base_version: int
    others_fall_to: Tier | None
    """Set if the calls outside the canary would get a lower tier than they have now."""


def promotion_evidence(reader: Reader, wanted: Window) -> list[Evidence]:
    """The evidence and a verdict, for each agent, listed tool, model and prompt version."""
    reader.scope.require("audit", "admin")
    return [
        _evidence(reader, version, counts)
        for version, counts in counts_by_version(reader, wanted).items()
        if version.tool in reader.policy.file.tools
    ]


def draft_promotion(reader: Reader, wanted: Promotion) -> Draft:
    reader.scope.require("audit", "admin")
    policy, agent, tool = reader.policy, wanted.agent.removeprefix("agent:"), wanted.tool
    if not policy.permissions.roles(f"agent:{agent}"):
        hint = suggestion(agent, policy.agents)
        raise NotFound("not_found", f"agent:{agent} has no role.{hint} List it under `members`.")
    rollout = policy.file.rollout.get(agent, AgentRollout())
    others_fall_to = None
    if tool is None:
        if wanted.percent != 100:
            raise Conflict("not_draftable", "A canary is for one tool. Name the tool.")
        text = set_value(policy.text, ("rollout", agent, "tier"), wanted.tier)
    elif tool not in policy.file.tools:
        hint = suggestion(tool, policy.file.tools)
        raise NotFound(
            "not_found", f"The policy lists no tool {tool!r}.{hint} Name one that it lists."
        )
    else:
        path, entry = ("rollout", agent, "tools", tool), rollout.tools.get(tool)
        text = set_value(policy.text, (*path, "tier"), wanted.tier)
        if wanted.percent != (entry.percent if entry else 100):
            text = set_value(text, (*path, "percent"), wanted.percent)
        others_fall_to = tier_outside_canary(policy, stored_policy(text), agent, tool)
    if wanted.tier != untested_tier(wanted.tier) and (tested := _tested_with(reader, wanted)):
        place = ("rollout", agent, *(("tools", tool) if tool else ()), "tested_with")
        text = set_value(text, place, tested)
    version = reader.in_force.policy_version
    return {
        "text": text,
        "diff": diff(policy.text, text, f"version {version}", "draft"),
        "base_version": version,
        "others_fall_to": others_fall_to,
    }


def _tested_with(reader: Reader, wanted: Promotion) -> dict[str, list[str]]:
    """The versions that have earned the tier or, if none has, the one that is nearest to it."""
    totals: dict[tuple[str, str], Counts] = defaultdict(Counter)
    window = Window(agent=wanted.agent, tool=wanted.tool)
    for version, counts in counts_by_version(reader, window).items():
        totals[version.model, version.prompt_version].update(counts)
    bounds = {
        names: lower_bound(counts["verdict_agreed"], reviews_in(counts))
        for names, counts in totals.items()
    }
    earned = {names for names, bound in bounds.items() if bound >= AGREEMENT_BARS[wanted.tier]}
    rollout = reader.policy.file.rollout.get(window.agent or "", AgentRollout())

    def rank(names: tuple[str, str]) -> tuple[bool, bool, bool, float]:
        is_new = not rollout.is_tested(wanted.tool or "", *names)
        return names in earned, any(names), is_new and names in earned, bounds[names]

    ranked = sorted(bounds, key=rank, reverse=True)
    named = (wanted.model or "", wanted.prompt_version or "")
    first = named if any(named) or not ranked else ranked[0]
    models, prompts = {first[0]}, {first[1]}
    for model, prompt in ranked:
        # The two lists allow every pair, so a version is added only if each pair has earned it.
        pairs = set(product(models | {model}, prompts | {prompt})) - {first}
        if pairs <= earned and (bool(model), bool(prompt)) == (bool(first[0]), bool(first[1])):
            models, prompts = models | {model}, prompts | {prompt}
    lists = {"models": sorted(models), "prompt_versions": sorted(prompts)}
    return {key: names for key, names in lists.items() if names != [""]}


def lower_bound(agreed: int, reviews: int) -> float:
    """The low end of Wilson's 95% interval for the true rate of agreement."""
    if not reviews:
        return 0.0
    spread = Z_95 * math.sqrt(agreed * (reviews - agreed) / reviews + Z_95**2 / 4)
    return max((agreed + Z_95**2 / 2 - spread) / (reviews + Z_95**2), 0.0)


def reviews_needed(agreed: int, reviews: int, bar: float) -> int:
    """How many more reviews, all in agreement, would lift the lower bound to `bar`."""
    more = range(100 * (reviews + 10))
    return bisect_left(more, bar, key=lambda count: lower_bound(agreed + count, reviews + count))


def _evidence(reader: Reader, version: Version, counts: Counts) -> Evidence:
    agent, tool, model, prompt_version = version
    rollout = reader.policy.file.rollout.get(agent, AgentRollout())
    tier, percent = rollout.share(tool)
    if not rollout.is_tested(tool, model, prompt_version) and tier != untested_tier(tier):
        tier, percent = untested_tier(tier), Decimal(100)
    agreed, failures = counts["verdict_agreed"], counts["failed"] + counts["unknown"]
    reviews = reviews_in(counts)
    evidence: Evidence = {
        "agent": agent,
        "tool": tool,
        "model": model or None,
        "prompt_version": prompt_version or None,
        "risk": reader.policy.tools[tool].risk,
        "tier": tier,
        "percent": percent,
        "proposed": counts["proposed"],
        "reviews": reviews,
        "agreed": agreed,
        "edited": counts["verdict_edited"],
        "rejected": counts["verdict_rejected"],
        "suggestions_rated": counts["suggestions_rated"],
        "spot_checks_rated": counts["spot_checks_rated"],
        "hasty": counts["hasty"],
        "agreement": rate(agreed, reviews),
        "agreement_lower_bound": round(lower_bound(agreed, reviews), 4) if reviews else None,
        "automatic": counts["automatic"],
        "outcomes": counts["succeeded"] + failures,
        "failures": failures,
        "failure_rate": rate(failures, counts["succeeded"] + failures),
        "verdict": _verdict("automatic", "runs without a person"),
    }
    step = _next_step(evidence)
    if binding_hold(reader.in_force.holds, agent, tool, step[0] if step else tier):
        evidence["verdict"] = _verdict("held", "a hold is on, which a person must lift first")
    elif step:
        evidence["verdict"] = _weigh(evidence, *step)
    elif evidence["risk"] == "high":
        evidence["verdict"] = _verdict("always_reviewed", "high risk: it always needs a person")
    return evidence


def _next_step(evidence: Evidence) -> tuple[Tier, int] | None:
    risk, tier = evidence["risk"], evidence["tier"]
    effect = tier_effect(tier, risk)
    if effect is None:
        wider = [step for step in CANARY_STEPS if step > evidence["percent"]]
        return (tier, wider[0]) if wider and risk != "read" else None
    bound = lower_bound(evidence["agreed"], evidence["reviews"])
    if risk == "low" and (effect == "review" or bound >= AGREEMENT_BARS["low_risk"]):
        return "low_risk", 100
    if effect == "suggest":
        return "supervised", 100
    return ("medium_risk", CANARY_STEPS[0]) if risk == "medium" else None


def _weigh(evidence: Evidence, tier: Tier, percent: int) -> Verdict:
    bar, agreement = AGREEMENT_BARS[tier], evidence["agreement"]
    if (failure_rate := evidence["failure_rate"] or 0) > MAX_FAILURE_RATE:
        message = f"{failure_rate:.1%} of its runs failed, and {tier} allows {MAX_FAILURE_RATE:.0%}"
        return _verdict("too_many_failures", message, tier, percent, bar=MAX_FAILURE_RATE)
    if needed := reviews_needed(evidence["agreed"], evidence["reviews"], bar):
        if agreement is not None and agreement < bar:
            message = f"people agreed with {agreement:.1%}, and {tier} needs {bar:.0%}"
            return _verdict("low_agreement", message, tier, percent, needed, bar)
        message = f"needs {needed} more review{'s' * (needed > 1)} for {tier}"
        return _verdict("needs_reviews", message, tier, percent, needed, bar)
    if tier != evidence["tier"]:
        canary = f", as a canary of {percent}%" * (percent < 100)
        return _verdict("ready", f"ready for {tier}{canary}", tier, percent, bar=bar)
    runs = min(evidence["automatic"], evidence["outcomes"])
    if (needed := math.ceil(evidence["percent"] * RUNS_PER_PERCENT) - runs) > 0:
        message = f"needs {needed} more run{'s' * (needed > 1)} in the canary"
        return _verdict("needs_runs", message, tier, percent, needed, bar)
    message = f"ready to widen the canary to {percent}%"
    return _verdict("ready_to_widen", message, tier, percent, bar=bar)


def _verdict(
    code: VerdictCode,
    message: str,
    tier: Tier | None = None,
    percent: int | None = None,
    needed: int | None = None,
    bar: float | None = None,
) -> Verdict:
    return Verdict(code=code, message=message, tier=tier, percent=percent, needed=needed, bar=bar)
