"""Who may approve an action, and the actions that nobody can."""

from approvals import approvers
from approvals.action import Action
from approvals.approvers import Approver as Approver
from foureyes.engine.reader import Reader


def who_may_approve(reader: Reader, action: Action) -> list[Approver]:
    """The members of the policy in force who reach the action and may vote on it.

    Tell nobody else of the action. Those who have voted are among them.
    """
    return approvers.approvers(action, reader.policy)


def nobody_can_approve(reader: Reader, action: Action) -> bool:
    """Whether it waits for more votes than all who may approve it could give."""
    return approvers.nobody_can_approve(reader.current(action), reader.policy)
