"""Holding an agent at `supervised` when its calls keep failing."""

from approvals.action import Action
from authz.terms import bare_name
from foureyes.engine.transaction import Transaction
from projections.control import OUTCOMES, hold_id, outcomes_key
from projections.events import HoldPlaced

DEMOTION = "system:demotion"


def demote_if_failing(transaction: Transaction, action: Action) -> None:
    """After a failed or lost outcome, hold the agent at `supervised` if its rollout says so."""
    agent = bare_name(action.owner)
    rollout = transaction.policy.file.rollout.get(agent)
    if rollout is None:
        return
    entry = rollout.tools.get(action.tool)
    for tool, rule in ((None, rollout.demote), (action.tool, entry.demote if entry else None)):
        held = any(
            (hold.placed_by, hold.agent, hold.tool) == (DEMOTION, agent, tool)
            for hold in transaction.in_force.holds
        )
        if rule is None or held:
            continue
        recent = transaction.workspace.get(OUTCOMES, outcomes_key(agent, tool)).recent
        if (failures := recent[-rule.last :].count("x")) > rule.failure_rate * rule.last:
            reason = (
                f"{failures} of the last {rule.last} outcomes failed or were lost, "
                f"which is over the allowed rate of {rule.failure_rate}."
            )
            placed = HoldPlaced(hold_id(transaction.head.tree.size), "supervised", agent, tool)
            transaction.record(placed, {"reason": reason}, actor=DEMOTION)
