"""What a person needs to know before deciding."""

from collections.abc import Collection
from itertools import pairwise
from typing import Any, NamedTuple

from approvals import votes
from approvals.action import Action
from approvals.rights import Right
from authz.ids import person
from authz.permissions import Roles
from authz.policy import Policy
from foureyes.engine.reader import Reader
from foureyes.errors import Forbidden
from foureyes.service.actions.approvers import who_may_approve
from foureyes.service.actions.queries import list_events
from foureyes.service.masks.lookup import mask_for
from foureyes.service.oversight.neighbours import neighbours
from foureyes.service.oversight.origins import Origins, origins
from foureyes.service.oversight.shown import Shown, shown
from foureyes.service.views import ActionView, action_view
from projections import queue
from projections.filters import EventFilter

QUEUES = ("pending", "unknown", "suggested")
MAX_COUNTED = 100
MAX_EDITS = 5


class Edit(NamedTuple):
    by: str | None
    """None where it stands for several older edits."""
    before: dict[str, Any]
    after: dict[str, Any]


class Review(NamedTuple):
    shown: Shown
    objection: str | None
    """The code of the reason why the caller may not decide it."""
    lender: str | None
    """Whom the caller would decide it for, as their stand-in."""
    may_turn: bool
    """The caller's vote is spent, it still waits, and they may yet withdraw or reject."""
    counts: bool
    """The caller's approval would bring it nearer to running."""
    description: str | None
    editable: dict[str, Any]
    """Each field that an edit may change, with its JSON Schema."""
    edits: list[Edit]
    first_facts: dict[str, Any] | None
    voters_left: list[str]
    """The people and groups named in the policy whose vote would still count."""
    origins: Origins
    neighbours: list[ActionView]
    """Other actions on its business ids, newest first."""
    more_neighbours: bool

    @property
    def action(self) -> ActionView:
        return self.shown.action

    @property
    def may_take(self) -> bool:
        action = self.action
        waits = not action["votes"] if action["takes_ratings"] else action["status"] in QUEUES
        return waits and not self.objection


def count_queues(reader: Reader) -> dict[str, int]:
    """No further than `MAX_COUNTED`, so that a long queue costs no more than a short one."""
    scope = reader.scope
    return {
        status: queue.count_queue(reader.workspace, scope, status, reader.now, MAX_COUNTED)
        for status in (QUEUES if scope.may_vote else ())
    }


def still_waiting(reader: Reader, action_ids: Collection[str], status: str) -> list[ActionView]:
    """Those of these actions that are still in the caller's queue for this status."""
    for action_id in action_ids:
        reader.workspace.want_action(action_id)
    found = filter(None, map(reader.workspace.action, action_ids))
    return [
        action_view(reader, action)
        for action in found
        if ("suggested" if action.takes_ratings else reader.current(action).status) == status
        and not objection(reader, action)
        and not (action.takes_ratings and action.votes)
    ]


def review(reader: Reader, action_id: str) -> Review:
    action = reader.visible_action(action_id)
    now, tool = shown(reader, action), reader.policy.tools.get(action.tool)
    schemas = (tool.arguments_schema or {}).get("properties", {}) if tool else {}
    obstacle, right = _standing(reader, action)
    roles = right.roles(action, reader.policy) if right else frozenset()
    return Review(
        now,
        obstacle,
        right.lender if right else None,
        obstacle in ("already_voted", "vote_shared") and now.action["status"] == "pending",
        _would_count(reader.policy, now.action, roles),
        tool.description if tool else None,
        {name: schemas.get(name) for name in tool.editable} if tool else {},
        _edits(reader, action),
        _as_proposed(reader, action).get("facts"),
        _voters_left(reader, action, now.action),
        origins(reader, action, now.intents),
        *neighbours(reader, action),
    )


def objection(reader: Reader, action: Action) -> str | None:
    return _standing(reader, action)[0]


def _standing(reader: Reader, action: Action) -> tuple[str | None, Right | None]:
    """The code of the reason why the caller may not decide it, or else the right that they use."""
    try:
        right = votes.require_voter(action, reader.caller, reader.policy)
    except Forbidden as refusal:
        return refusal.code, None
    if action.status != "pending" and not action.takes_ratings:
        return None, right
    if unspent := votes.right_to_vote(action, reader.caller, reader.policy):
        return None, unspent
    return "already_voted" if votes.has_voted(
        action, reader.caller.principal
    ) else "vote_shared", None


def _as_proposed(reader: Reader, action: Action) -> dict[str, Any]:
    proposal, mask = reader.payload(action.seq) or {}, mask_for(reader, action)
    return mask.payload(proposal) if mask else proposal


def _edits(reader: Reader, action: Action) -> list[Edit]:
    """Each against the arguments before it, which are what a colleague may last have seen."""
    if not action.edited or not (proposal := _as_proposed(reader, action)):
        return []
    wanted = EventFilter(action_id=action.id, type="action.edited", order="desc", limit=MAX_EDITS)
    page = list_events(reader, wanted)
    steps: list[tuple[str | None, Any]] = [(None, proposal["arguments"])]
    for event in reversed(page["items"]):
        several = len(steps) == 1 and page["next_cursor"]
        steps.append((None if several else event["actor"], (event["payload"] or {})["arguments"]))
    return [Edit(by, before, after) for (_, before), (by, after) in pairwise(steps)]


def _voters_left(reader: Reader, action: Action, view: ActionView) -> list[str]:
    barred = votes.barred_voters(action)
    return [
        each.member
        for each in (who_may_approve(reader, action) if view["status"] == "pending" else ())
        if not (each.is_one_person and person(each.member) in barred)
        and _would_count(reader.policy, view, each.roles)
    ]


def _would_count(policy: Policy, view: ActionView, roles: Roles) -> bool:
    """A role's votes count as anyone's too, so others help only if more are needed than those."""
    of_anyone = of_a_role = 0
    for need in view["requirements"]:
        missing = need["quorum"] - need["votes"]
        if need["role"] not in policy.file.roles:
            of_anyone = max(of_anyone, missing)
        elif missing > 0 and need["role"] in roles:
            return True
        else:
            of_a_role = max(of_a_role, missing)
    return of_anyone > of_a_role or not of_a_role
