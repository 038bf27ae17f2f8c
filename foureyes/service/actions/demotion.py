"""Holding an agent at `supervised` when its calls keep failing, or people keep rejecting them."""

from collections.abc import Callable
from decimal import Decimal

from approvals.action import Action
from authz.policy_file import Demotion
from authz.terms import bare_name
from foureyes.engine.transaction import Transaction
from projections.control import OUTCOMES, hold_id, outcomes_key, ratings_key
from projections.events import HoldPlaced

DEMOTION = "system:demotion"
FOR_SPOT_CHECKS = Demotion(failure_rate=Decimal("0.1"), last=20)
"""Where the rollout has no `demote`."""

_Rules = list[tuple[str | None, Demotion]]


def demote_if_failing(transaction: Transaction, action: Action) -> None:
    """After a failed or lost outcome, hold the agent at `supervised` if its rollout says so."""
    rules = _rules(transaction, action)
    _demote(transaction, action, rules, outcomes_key, "outcomes failed or were lost")


def demote_if_rejected(transaction: Transaction, action: Action) -> None:
    """The same, after a spot check was rated."""
    rules = _rules(transaction, action) or [(action.tool, FOR_SPOT_CHECKS)]
    _demote(transaction, action, rules, ratings_key, "spot checks were rejected")


def _rules(transaction: Transaction, action: Action) -> _Rules:
    """Each `demote` that applies, with its tool, or with None if it is the whole agent's."""
    rollout = transaction.policy.file.rollout.get(bare_name(action.owner))
    entries = [(None, rollout), (action.tool, rollout.tools.get(action.tool) if rollout else None)]
    return [(tool, entry.demote) for tool, entry in entries if entry and entry.demote]


def _demote(
    transaction: Transaction,
    action: Action,
    rules: _Rules,
    key: Callable[[str, str | None], str],
    went_wrong: str,
) -> None:
    agent = bare_name(action.owner)
    for tool, rule in rules:
        held = any(
            (hold.placed_by, hold.agent, hold.tool) == (DEMOTION, agent, tool)
            for hold in transaction.in_force.holds
        )
        if held:
            continue
        recent = transaction.workspace.get(OUTCOMES, key(agent, tool)).recent
        if (failures := recent[-rule.last :].count("x")) > rule.failure_rate * rule.last:
            reason = (
                f"{failures} of the last {rule.last} {went_wrong}, "
                f"which is over the allowed rate of {rule.failure_rate}."
            )
            placed = HoldPlaced(hold_id(transaction.head.tree.size), "supervised", agent, tool)
            transaction.record(placed, {"reason": reason}, actor=DEMOTION)
