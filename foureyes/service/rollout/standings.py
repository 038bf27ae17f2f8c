"""Where each agent stands with each tool, and what each role may do."""

from decimal import Decimal
from typing import NamedTuple

from authz.autonomy import binding_hold, tier_effect
from authz.policy import Policy
from authz.policy_file import AgentRollout
from authz.terms import Cap, Effect, Risk, Tier
from foureyes.engine.reader import Reader
from foureyes.service.audit.stats import Window
from foureyes.service.rollout.promotion import Evidence, promotion_evidence


class Standing(NamedTuple):
    """Where one agent stands with one tool."""

    tool: str
    risk: Risk
    tier: Tier
    percent: Decimal | None
    """The canary's share, if there is one."""
    held_at: Cap | None
    effect: Effect | None
    effect_outside: Effect | None
    """On the calls outside the canary."""
    evidence: Evidence | None


def standings_by_agent(reader: Reader, agents: list[str]) -> dict[str, list[Standing]]:
    policy = reader.policy
    evidence = {
        (each["agent"], each["tool"]): each for each in promotion_evidence(reader, Window())
    }
    standings: dict[str, list[Standing]] = {}
    for agent in sorted({*agents, *(agent for agent, _ in evidence)}):
        rollout = policy.file.rollout.get(agent, AgentRollout())
        rows = standings[agent] = []
        for name, tool in policy.file.tools.items():
            if not policy.permissions.may_call_somewhere(f"agent:{agent}", name):
                continue
            tier, percent = rollout.share(name)
            canary = percent if percent < 100 else None
            hold = binding_hold(reader.in_force.holds, agent, name, tier)
            cap = hold.cap if hold else None
            effect = tier_effect(cap or tier, tool.risk)
            other = binding_hold(reader.in_force.holds, agent, name, rollout.tier)
            outside = tier_effect(other.cap if other else rollout.tier, tool.risk)
            seen = evidence.get((agent, name))
            rows.append(Standing(name, tool.risk, tier, canary, cap, effect, outside, seen))
    return standings


def permissions_by_role(policy: Policy) -> dict[str, dict[str, tuple[bool, bool]]]:
    """By tool and role: whether it may call, and whether it may approve."""
    allows = policy.permissions.allows_somewhere
    held = {role: policy.permissions.with_inherited([role]) for role in policy.file.roles}
    return {
        tool: {
            role: (allows(roles, tool, "call"), allows(roles, tool, "approve"))
            for role, roles in held.items()
        }
        for tool in policy.file.tools
    }
