"""Showing a person an action's masked values, on the record."""

from approvals.events import Revealed, Step
from foureyes.engine.transaction import Transaction
from foureyes.errors import Forbidden
from foureyes.service.actions.lifecycle import latest, record_steps
from foureyes.service.views import ActionView, unmasked_view


def reveal(transaction: Transaction, action_id: str, reason: str) -> ActionView:
    """As with any command, the answer is given only once its event is durable."""
    if transaction.caller.is_agent:
        raise Forbidden("not_a_person", "Only a person may reveal. Use a user's token.")
    action = transaction.visible_action(action_id)
    if not transaction.scope.has("reveal", action.labels):
        raise Forbidden(
            "forbidden",
            "This needs the reveal grant, and no role of yours gives it for this action. "
            "An admin can add it to a role in the policy.",
        )
    record_steps(transaction, action.id, action, [Step(Revealed(), {"reason": reason})])
    return unmasked_view(transaction, latest(transaction, action))
