"""The second Casbin matrix, tier by risk, and what moves a tier: canaries and holds."""

from collections.abc import Iterable
from datetime import datetime
from functools import cache
from hashlib import sha256
from typing import Any

import msgspec

from authz.permissions import enforcer
from authz.policy_file import AgentRollout
from authz.terms import CAPS, RISKS, TIERS, Cap, Effect, Risk, Tier

_MODEL = """
[request_definition]
r = tier, risk, act
[policy_definition]
p = tier, risk, act
[policy_effect]
e = some(where (p_eft == allow))
[matchers]
m = r.tier == p.tier && r.risk == p.risk && r.act == p.act
"""
# Fixed here, not in the policy file: no setting lets a high-risk action run without a person.
_MATRIX: dict[Tier, tuple[str, ...]] = {
    "read_only": ("run", "suggest", "suggest", "suggest"),
    "supervised": ("run", "review", "review", "review"),
    "low_risk": ("run", "run", "review", "review"),
    "medium_risk": ("run", "run", "run", "review"),
}


class Hold(msgspec.Struct, frozen=True, omit_defaults=True):
    """A cap on the tier of a whole tenant, or of one agent, one tool, or both."""

    id: str
    seq: int
    cap: Cap
    placed_by: str
    placed_at: datetime
    agent: str | None = None
    tool: str | None = None


@cache
def tier_effect(tier: Cap, risk: Risk) -> Effect | None:
    """What the tier does to a call of this risk. None lets it run."""
    enforce = _enforcer().enforce
    if enforce(tier, risk, "run"):
        return None
    if enforce(tier, risk, "review"):
        return "review"
    return "suggest" if enforce(tier, risk, "suggest") else "deny"


def earned_tier(rollout: AgentRollout | None, tool: str, subject: str) -> Tier:
    """The agent's tier for one call. `subject` is its business id, else its request id."""
    if rollout is None:
        return "read_only"
    entry = rollout.tools.get(tool)
    if entry is not None and (entry.percent == 100 or _bucket(subject) < entry.percent * 100):
        return entry.tier
    return rollout.tier


def untested_tier(tier: Tier) -> Tier:
    """What is left of a tier for a model or a prompt that did not earn it."""
    return tier if tier == "read_only" else "supervised"


def is_spot_checked(rollout: AgentRollout | None, tool: str, idempotency_key: str) -> bool:
    """The same on every server and every retry, and unrelated to the canary's share."""
    percent = rollout.spot_check_percent(tool) if rollout else None
    return percent is not None and _bucket(f"spot check {idempotency_key}") < percent * 100


def binding_hold(holds: Iterable[Hold], agent: str, tool: str, tier: Tier) -> Hold | None:
    """The hold that lowers `tier` the most, if any does."""
    binding, rank = None, CAPS.index(tier)
    for hold in holds:
        if (
            hold.agent in (None, agent)
            and hold.tool in (None, tool)
            and CAPS.index(hold.cap) < rank
        ):
            binding, rank = hold, CAPS.index(hold.cap)
    return binding


@cache
def _enforcer() -> Any:
    rows = ((tier, zip(RISKS, _MATRIX[tier], strict=True)) for tier in TIERS)
    return enforcer(_MODEL, [[tier, risk, act] for tier, row in rows for risk, act in row])


def _bucket(subject: str) -> int:
    return int.from_bytes(sha256(subject.encode()).digest()[:8]) % 10_000
