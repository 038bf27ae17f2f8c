"""What a person was shown of an action, and deciding only if that still holds.

A page carries a stamp of what it shows, and its forms send the stamp back. The stamp is compared
in the transaction that records the decision, so nothing can change in between.
"""

from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import NamedTuple

from approvals import commands
from approvals.action import Action
from approvals.deadlines import holds_against
from approvals.votes import require_voter
from authz.terms import APPLY_POLICY
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, Forbidden, Refusal
from foureyes.service.oversight.changes import Decide
from foureyes.service.oversight.neighbours import duplicates, intents
from foureyes.service.views import ActionView, EventView, action_view
from ledger import codec

Choice = commands.Vote | commands.Resolve | commands.Cancel


class Shown(NamedTuple):
    """All that bears on what a decision would do. Pages show this, and take its stamp.

    Other people's approvals are no part of it. Whoever approves wants these arguments to run, so
    a colleague who makes theirs the deciding vote changes nothing that they chose.
    """

    action: ActionView
    intents: list[EventView]
    duplicates: list[ActionView]
    held: bool
    """A hold would keep it from running, even if it were approved."""
    replaces: int | None
    """For a policy change, the version in force."""

    @property
    def stamp(self) -> str:
        return ".".join(self._digests().values())

    def changes_since(self, stamp: str) -> list[str]:
        """The names of the parts that differ. What is no stamp at all differs in `page`."""
        now, before = self._digests(), stamp.split(".")
        if len(before) != len(now):
            return ["page"]
        return [name for name, digest in zip(now, before, strict=True) if digest != now[name]]

    def _digests(self) -> dict[str, str]:
        action = self.action
        parts = {
            "status": action["status"],
            "revision": action["revision"],
            "arguments": action["arguments"],
            "facts": [action["facts"], action["read"]],
            "reasons": action["reasons"],
            "requirements": [
                (each["name"], each["role"], each["quorum"]) for each in action["requirements"]
            ],
            "duplicates": sorted(
                (each["id"], each["revision"], _COURSE.get(each["status"], "off"))
                for each in self.duplicates
            ),
            # Only for a vote: a user who writes "stop" must not delay a cancellation.
            "intents": action["status"] == "pending" and [each["seq"] for each in self.intents],
            "hold": self.held,
            "policy": self.replaces,
            "result": action["result"],
        }
        return {
            name: sha256(codec.dumps([action["id"], value])).hexdigest()[:16]
            for name, value in parts.items()
        }


# It matters whether a duplicate waits, goes ahead or is off, and not how far it has got.
_COURSE = {"pending": "waits"} | dict.fromkeys(
    ("approved", "running", "succeeded", "unknown"), "goes ahead"
)


def shown(reader: Reader, action: Action) -> Shown:
    view = action_view(reader, action)
    pending, control = view["status"] == "pending", reader.in_force
    held = bool(holds_against(action, control.holds, reviewed=True)) if pending else view["held"]
    replaces = control.policy_version if pending and action.tool == APPLY_POLICY else None
    return Shown(view, intents(reader, action), duplicates(reader, action), held, replaces)


def require_unchanged(now: Shown, stamp: str) -> None:
    if now.changes_since(stamp):
        raise _changed()


def decide_as_shown(
    action_id: str, choice: Choice, stamp: str
) -> Callable[[Transaction], ActionView]:
    """The command for a vote, an edit, a resolution or a cancellation that a page sent."""
    decide = Decide(action_id, choice)

    def command(transaction: Transaction) -> ActionView:
        action = transaction.visible_action(action_id)
        if isinstance(choice, commands.Vote):
            require_voter(action, transaction.caller, transaction.policy)
        require_unchanged(shown(transaction, action), stamp)
        return decide(transaction)

    return command


class Cast(NamedTuple):
    """What came of one vote among several."""

    action: ActionView
    refusal: Refusal | None


def vote_on_several(
    transaction: Transaction, votes: Mapping[str, tuple[commands.Vote, str]]
) -> list[Cast]:
    """Takes each action's vote and stamp. If one that still waits has changed, none is cast.

    All are compared before any is cast, since a vote on one of two duplicates changes the other.
    """
    actions = transaction.visible_actions(votes)
    for action in actions:
        now = shown(transaction, action)
        if now.action["status"] == "pending" or action.takes_ratings:
            require_unchanged(now, votes[action.id][1])
    return [_cast(transaction, action, votes[action.id][0]) for action in actions]


def needs_its_own_look(reader: Reader, action: Action) -> bool:
    """High risk, when it was decided or under the policy now in force."""
    tool = reader.policy.tools.get(action.tool)
    return "high" in (action.decision.risk, tool and tool.risk)


def _cast(transaction: Transaction, action: Action, vote: commands.Vote) -> Cast:
    try:
        if vote.decision == "approve" and needs_its_own_look(transaction, action):
            raise Forbidden("high_risk_in_bulk", "Approve a high-risk action on its own page.")
        return Cast(Decide(action.id, vote)(transaction), None)
    except Refusal as refusal:
        return Cast(action_view(transaction, action), refusal)


def _changed() -> Conflict:
    return Conflict(
        "changed_since_shown", "This changed after it was shown. Read it again before you decide."
    )
