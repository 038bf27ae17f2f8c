"""Who may do what, how far each agent is trusted and on what evidence, and the kill switch."""

from decimal import Decimal
from typing import NamedTuple

from starlette.responses import Response

from authz.autonomy import binding_hold, tier_effect
from authz.policy import Policy
from authz.policy_file import AgentRollout
from authz.terms import Cap, Effect, Risk, Tier
from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import Visit, redirect
from foureyes.engine.session import Reader
from foureyes.service import holds
from foureyes.service.inputs import HoldInput, validate
from foureyes.service.rollout.promotion import Evidence, promotion_evidence
from foureyes.service.rollout.stats import Window
from foureyes.service.tokens import agents_with_tokens

pages = Pages()


class Standing(NamedTuple):
    """Where one agent stands with one tool."""

    tool: str
    risk: Risk
    tier: Tier
    percent: Decimal | None
    """The canary's share, if there is one."""
    held_at: Cap | None
    effect: Effect | None
    evidence: Evidence | None


@pages.get("/rollout")
def rollout(visit: Visit) -> Response:
    standings = permissions = None
    with visit.read() as reader:
        policy, on = reader.policy, holds.list_holds(reader)
        unnamed = agents_with_tokens(reader) if "agent:*" in policy.file.members else ()
        agents = sorted({*policy.agents, *unnamed})
        if not reader.scope.grants.isdisjoint(("admin", "audit")):
            standings, permissions = _standings(reader, agents), _permissions(policy)
    return visit.page(
        "rollout",
        holds=on,
        policy=policy.file,
        agents=agents,
        standings=standings,
        permissions=permissions,
        tier_effect=tier_effect,
    )


@pages.post("/holds")
def place_hold(visit: Visit) -> Response:
    target = {name: visit.text(name) or None for name in ("agent", "tool")}
    hold = validate(HoldInput, {"cap": visit.text("cap"), "reason": visit.text("reason"), **target})
    visit.write(lambda transaction: holds.place_hold(transaction, hold))
    return redirect("/rollout#recorded")


@pages.post("/holds/lift")
def lift_hold(visit: Visit) -> Response:
    visit.write(lambda transaction: holds.lift_hold(transaction, visit.text("id")))
    return redirect("/rollout#recorded")


def _standings(reader: Reader, agents: list[str]) -> dict[str, list[Standing]]:
    policy = reader.policy
    evidence = {
        (each["agent"], each["tool"]): each for each in promotion_evidence(reader, Window())
    }
    standings: dict[str, list[Standing]] = {}
    for agent in sorted({*agents, *(agent for agent, _ in evidence)}):
        rollout = policy.file.rollout.get(agent, AgentRollout())
        rows = standings[agent] = []
        for name, tool in policy.file.tools.items():
            if not policy.permissions.may_call(f"agent:{agent}", name):
                continue
            tier, percent = rollout.share(name)
            canary = percent if percent < 100 else None
            hold = binding_hold(reader.in_force.holds, agent, name, tier)
            cap = hold.cap if hold else None
            effect = tier_effect(cap or tier, tool.risk)
            seen = evidence.get((agent, name))
            rows.append(Standing(name, tool.risk, tier, canary, cap, effect, seen))
    return standings


def _permissions(policy: Policy) -> dict[str, dict[str, tuple[bool, bool]]]:
    """By tool and role: whether it may call, and whether it may approve."""
    allows = policy.permissions.allows
    held = {role: policy.permissions.with_inherited([role]) for role in policy.file.roles}
    return {
        tool: {
            role: (allows(roles, tool, "call"), allows(roles, tool, "approve"))
            for role, roles in held.items()
        }
        for tool in policy.file.tools
    }
