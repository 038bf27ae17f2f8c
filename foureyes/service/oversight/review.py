"""What a person needs to know before deciding."""

from collections.abc import Collection
from itertools import pairwise
from typing import Any, NamedTuple

from approvals import votes
from approvals.action import Action
from authz.ids import person
from authz.policy import Policy
from foureyes.engine.reader import Reader
from foureyes.service.actions.queries import list_events
from foureyes.service.oversight.neighbours import neighbours
from foureyes.service.oversight.shown import Shown, shown
from foureyes.service.views import ActionView, EventView, action_view
from projections import search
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
    may_turn: bool
    """The caller has approved, it still waits, and they may yet reject it."""
    counts: bool
    """The caller's approval would bring it nearer to running."""
    description: str | None
    editable: dict[str, Any]
    """Each field that an edit may change, with its JSON Schema."""
    edits: list[Edit]
    first_facts: dict[str, Any] | None
    voters_left: list[str]
    """The people and groups named in the policy whose vote would still count."""
    neighbours: list[ActionView]
    """Other actions on its business ids, newest first."""
    more_neighbours: bool

    @property
    def action(self) -> ActionView:
        return self.shown.action

    @property
    def intents(self) -> list[EventView]:
        return self.shown.intents


def count_queues(reader: Reader) -> dict[str, int]:
    """No further than `MAX_COUNTED`, so that a long queue costs no more than a short one."""
    scope = reader.scope
    return {
        status: search.count_queue(reader.workspace, scope, status, reader.now, MAX_COUNTED)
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
        if reader.current(action).status == status
        and not objection(reader, action)
        and not (status == "suggested" and action.votes)
    ]


def review(reader: Reader, action_id: str) -> Review:
    action, caller = reader.visible_action(action_id), reader.caller
    now, tool = shown(reader, action), reader.policy.tools.get(action.tool)
    schemas = (tool.arguments_schema or {}).get("properties", {}) if tool else {}
    obstacle = objection(reader, action)
    return Review(
        now,
        obstacle,
        obstacle == "already_voted" and now.action["status"] == "pending",
        _would_count(reader.policy, now.action, caller.principal, caller.groups),
        tool.description if tool else None,
        {name: schemas.get(name) for name in tool.editable} if tool else {},
        _edits(reader, action),
        (reader.payload(action.seq) or {}).get("facts"),
        _voters_left(reader.policy, action, now.action),
        *neighbours(reader, action),
    )


def objection(reader: Reader, action: Action) -> str | None:
    caller = reader.caller
    if refusal := votes.objection(action, caller.principal, caller.groups, reader.policy):
        return refusal.code
    voted = any(person(ballot.voter) == person(caller.principal) for ballot in action.votes)
    return "already_voted" if voted and action.status in ("pending", "suggested") else None


def _edits(reader: Reader, action: Action) -> list[Edit]:
    """Each against the arguments before it, which are what a colleague may last have seen."""
    if not action.edited or (proposal := reader.payload(action.seq)) is None:
        return []
    wanted = EventFilter(action_id=action.id, type="action.edited", order="desc", limit=MAX_EDITS)
    page = list_events(reader, wanted)
    steps: list[tuple[str | None, Any]] = [(None, proposal["arguments"])]
    for event in reversed(page["items"]):
        several = len(steps) == 1 and page["next_cursor"]
        steps.append((None if several else event["actor"], (event["payload"] or {})["arguments"]))
    return [Edit(by, before, after) for (_, before), (by, after) in pairwise(steps)]


def _voters_left(policy: Policy, action: Action, view: ActionView) -> list[str]:
    barred, left = votes.barred_voters(action), []
    for member in policy.file.members if view["status"] == "pending" else ():
        kind, _, name = member.partition(":")
        if kind == "agent" or (kind == "user" and person(member) in barred):
            continue
        principal, groups = (member, ()) if kind == "user" else ("user:*", (name,))
        may_approve = policy.permissions.may_approve(principal, action.tool, groups)
        if may_approve and _would_count(policy, view, principal, groups):
            left.append(member)
    return left


def _would_count(policy: Policy, view: ActionView, voter: str, groups: tuple[str, ...]) -> bool:
    """A role's votes count as anyone's too, so others help only if more are needed than those."""
    of_anyone = of_a_role = 0
    for need in view["requirements"]:
        missing = need["quorum"] - need["votes"]
        if need["role"] not in policy.file.roles:
            of_anyone = max(of_anyone, missing)
        elif missing > 0 and need["role"] in policy.permissions.roles(voter, groups):
            return True
        else:
            of_a_role = max(of_a_role, missing)
    return of_anyone > of_a_role or not of_a_role
