"""Changes to foureyes itself. One admin proposes, another approves, and the server acts."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from approvals import commands
from approvals.action import Action
from approvals.votes import require_voter
from authz.errors import Conflict
from authz.terms import APPLY_POLICY, ERASE, bare_name
from foureyes.service import policies
from foureyes.service.actions import Act, Propose, act, current_call, latest, new_claim_id
from foureyes.service.inputs import Proposal
from foureyes.service.privacy import erasure
from foureyes.service.service import system
from foureyes.service.session import Transaction
from foureyes.service.views import ActionView

Arguments = dict[str, Any]


class Change(NamedTuple):
    check: Callable[[Transaction, Arguments], None]
    """Raises `Conflict`, having recorded nothing, if the change can no longer be made."""
    apply: Callable[[Transaction, Arguments, str], Any]
    """Given the action's id. Gives its result."""
    conflicts_pass: bool = False
    """If so, a conflict refuses the vote and leaves the change pending. Else it cancels it."""


CHANGES: dict[str, Change] = {
    APPLY_POLICY: Change(policies.check_change, policies.apply_change),
    ERASE: Change(erasure.check_change, erasure.apply_change, conflicts_pass=True),
}


def propose_change(
    transaction: Transaction,
    tool: str,
    arguments: Arguments,
    reason: str | None,
    facts: dict[str, Any] | None = None,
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
    """The proposal outlasts the erasure, so it holds only a permanent id, counts and the reason."""
    transaction.scope.require("admin")
    facts = dict(erasure.dry_run(transaction, wanted))
    return propose_change(transaction, ERASE, wanted.arguments(), wanted.kept_reason, facts)


class Decide(Act):
    """A vote. If it approves a change, the change is made in the same transaction."""

    def perform(self, transaction: Transaction, action: Action, command: commands.Command) -> None:
        change = CHANGES.get(action.tool) if action.owner.startswith("user:") else None
        call = current_call(transaction, action)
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
        act(transaction, action, command)
        if latest(transaction, action).status == "approved":
            transaction.caller, claim_id = server, new_claim_id()
            act(transaction, latest(transaction, action), commands.Claim(call.arguments, claim_id))
            result = change.apply(transaction, call.arguments, action.id)
            report = commands.Report(claim_id, "succeeded", result)
            act(transaction, latest(transaction, action), report)
