"""What a card in a chat shows of an action, and the vote that a press on it casts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from approvals import commands, events
from approvals.action import Action
from approvals.votes import require_voter
from authz.terms import BUILT_IN_TOOLS
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, Forbidden
from foureyes.service.actions.approvers import READ_AT_ONCE
from foureyes.service.actions.audience import Audience
from foureyes.service.actions.history_facts import history_facts
from foureyes.service.oversight.changes import Decide
from foureyes.service.oversight.shown import Shown, needs_its_own_look, require_unchanged, shown
from foureyes.service.views import ActionView
from projections.action_rows import read_actions
from projections.events import (
    DelegationEnded,
    DelegationStarted,
    HoldLifted,
    HoldPlaced,
    PayloadsErased,
    PolicyApplied,
)
from projections.queue import all_pending

CHANGES_TO_ONE = [
    kind.TYPE
    for kind in (
        *(events.Proposed, events.Voted, events.VoteWithdrawn, events.Edited),
        *(events.FactsChanged, events.Reassessed, events.Expired, events.Cancelled),
    )
]
"""The events after which an action's card may look different. Its last vote decides it."""
WIDEN_REACH = [PolicyApplied.TYPE, DelegationStarted.TYPE]
"""The events after which a channel may hear of actions that were already waiting."""
CHANGES_TO_ALL = [
    *WIDEN_REACH,
    *(kind.TYPE for kind in (HoldPlaced, HoldLifted, PayloadsErased, DelegationEnded)),
]


def pending_actions(reader: Reader) -> Iterator[Action]:
    outlines = [row[-1] for row in all_pending(reader.workspace, reader.now, -1)]
    for first in range(0, len(outlines), READ_AT_ONCE):
        yield from read_actions(reader.log, outlines[first : first + READ_AT_ONCE])


def actions_by_id(reader: Reader, action_ids: Iterable[str]) -> list[Action]:
    wanted = set(action_ids)
    for action_id in wanted:
        reader.workspace.want_action(action_id)
    return [reader.current(each) for each in map(reader.workspace.action, wanted) if each]


def action_proposed_at(reader: Reader, seq: int) -> Action:
    return actions_by_id(reader, [reader.log.envelopes([seq])[seq].action_id or ""])[0]


def shown_to(reader: Reader, audience: Audience, action: Action) -> Shown:
    """As a person sees it, with only the duplicates that the audience may hear of."""
    now = _on_a_card(reader, action)
    others = actions_by_id(reader, (each["id"] for each in now.duplicates))
    heard = {each.id for each in others if audience.reaches(reader, each)}
    return now._replace(duplicates=[each for each in now.duplicates if each["id"] in heard])


def _on_a_card(reader: Reader, action: Action) -> Shown:
    """A card quotes no message. One that came after the call may take it back, so it counts."""
    now = shown(reader, action)
    return now._replace(intents=[each for each in now.intents if each["seq"] > action.seq])


def facts_for(
    reader: Reader, audience: Audience, action: Action, view: ActionView
) -> dict[str, Any] | None:
    """The runtime's and those from history. None if one is erased, or has labels out of reach."""

    def may_show(source: Action) -> bool:
        return audience.reaches(reader, replace(action, labels=source.labels))

    taken = history_facts(reader, view, may_show, with_lists=True)
    return None if None in taken.values() else (view["facts"] or {}) | taken


def is_for_a_card(reader: Reader, action: Action) -> bool:
    return not needs_its_own_look(reader, action) and action.tool not in BUILT_IN_TOOLS


def vote_on_card(
    action_id: str, vote: commands.Vote, stamp: str
) -> Callable[[Transaction], ActionView]:
    def command(transaction: Transaction) -> ActionView:
        action = transaction.visible_action(action_id)
        require_voter(action, transaction.caller, transaction.policy)
        if (status := transaction.current(action).status) != "pending":
            raise Conflict("not_pending", f"The action is {status}, and takes no more votes.")
        if not is_for_a_card(transaction, action):
            raise Forbidden("high_risk_in_chat", "Decide a high-risk action on its own page.")
        require_unchanged(_on_a_card(transaction, action), stamp)
        return Decide(action_id, vote)(transaction)

    return command
