"""Changes to foureyes itself. One admin proposes, another approves, and the server acts."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from approvals import commands, events
from approvals.action import Action
from approvals.votes import require_voter
from authz.assess import Call
from authz.terms import APPLY_POLICY, ERASE, bare_name
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict
from foureyes.service.actions.lifecycle import (
    Act,
    Propose,
    act,
    current_call,
    latest,
    new_claim_id,
    record_steps,
)
from foureyes.service.addresses import without_addresses
from foureyes.service.inputs import Proposal
from foureyes.service.policy import versions as policies
from foureyes.service.privacy import erasure
from foureyes.service.service import system
from foureyes.service.views import ActionView

Arguments = dict[str, Any]
Facts = dict[str, Any]


class Change(NamedTuple):
    """How one built-in tool is checked and carried out."""

    check: Callable[[Transaction, Arguments], None]
    """Raises `Conflict`, having recorded nothing, if the change can no longer be made."""
    apply: Callable[[Transaction, Arguments, str], Any]
    """Makes the change for the action with that id, and gives the action's result."""
    conflicts_pass: bool = False
    """If so, a conflict refuses the vote and leaves the change pending. Else it cancels it."""
    newer_facts: Callable[[Transaction, Arguments, Facts], Facts | None] | None = None
    """Given the facts that were shown. Gives new ones if the change would now do something else."""


CHANGES: dict[str, Change] = {
    APPLY_POLICY: Change(policies.check_change, policies.apply_change),
    ERASE: Change(
        erasure.check_change,
        erasure.apply_change,
        conflicts_pass=True,
        newer_facts=erasure.newer_dry_run,
    ),
}


def propose_change(
    transaction: Transaction,
    tool: str,
    arguments: Arguments,
    reason: str | None,
    facts: Facts | None = None,
) -> ActionView:
    """`facts` are what the second admin should see, such as a diff."""
    transaction.scope.require("admin")
    CHANGES[tool].check(transaction, arguments)
    key = f"change_{secrets.token_hex(12)}"
    proposal = Proposal(
        tool=tool,
        arguments=arguments,
        request_id=key,
        idempotency_key=key,
        on_behalf_of=bare_name(transaction.caller.principal),
        facts=facts,
        reason=reason,
    )
    return Propose(transaction.caller, proposal)(transaction)[0]


def propose_erasure(transaction: Transaction, wanted: erasure.ErasureInput) -> ActionView:
    """The proposal outlasts the erasure, so it holds only ids, counts and the reason."""
    transaction.scope.require("admin")
    facts = dict(erasure.as_shown(transaction, wanted).plan)
    return propose_change(transaction, ERASE, wanted.arguments(), wanted.reason, facts)


class Decide(Act):
    """A vote. If it approves a change, the change is made in the same transaction."""

    def perform(self, transaction: Transaction, action: Action, command: commands.Command) -> None:
        change = CHANGES.get(action.tool) if action.owner.startswith("user:") else None
        call = current_call(transaction, action)
        if action.tool == ERASE and isinstance(
            command, commands.Vote | commands.Withdraw | commands.Cancel
        ):
            # Like its reason, a comment on an erasure outlasts it.
            comment = command.comment and without_addresses(command.comment)
            command = replace(command, comment=comment)
        if change is None or call is None or not isinstance(command, commands.Vote):
            act(transaction, action, command)
            return
        voter, server = transaction.caller, system(transaction.tenant, "changes")
        if command.decision == "approve" and transaction.current(action).status == "pending":
            require_voter(action, voter, transaction.policy)
            try:
                change.check(transaction, call.arguments)
            except Conflict as conflict:
                if not change.conflicts_pass:
                    transaction.caller = server
                    act(transaction, action, commands.Cancel(server, conflict.detail))
                raise
            _require_as_shown(transaction, change, action, call)
        act(transaction, action, command)
        if latest(transaction, action).status == "approved":
            transaction.caller, claim_id = server, new_claim_id()
            act(transaction, latest(transaction, action), commands.Claim(call.arguments, claim_id))
            result = change.apply(transaction, call.arguments, action.id)
            report = commands.Report(claim_id, "succeeded", result)
            act(transaction, latest(transaction, action), report)


def _require_as_shown(transaction: Transaction, change: Change, action: Action, call: Call) -> None:
    """If the change would now do something else, start a revision that shows it, and refuse."""
    shown = call.newer_facts or call.facts
    facts = change.newer_facts and change.newer_facts(transaction, call.arguments, shown)
    if facts:
        transaction.caller, voter = system(transaction.tenant, "changes"), transaction.caller
        step = events.Step(events.FactsChanged(action.revision + 1), {"facts": facts})
        record_steps(transaction, action.id, action, [step])
        transaction.caller = voter
        raise Conflict(
            "dry_run_changed",
            "Nothing was erased: what would go has changed since the dry run. Read the new one "
            f"in the action's facts, then vote on revision {action.revision + 1}.",
        )
