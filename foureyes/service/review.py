"""What a person needs to know before deciding, and deciding several actions at once."""

from typing import Any, NamedTuple

from approvals import commands, votes
from approvals.action import OPEN, Action
from authz.errors import Forbidden, NotFound
from authz.ids import person
from authz.terms import BUILT_IN_TOOLS
from foureyes.service.changes import Decide
from foureyes.service.queries import list_actions, list_events
from foureyes.service.session import Reader, Transaction
from foureyes.service.views import ActionView, EventView, action_view
from projections import search
from projections.filters import ActionFilter, EventFilter

QUEUES = ("pending", "unknown", "suggested")
MAX_COUNTED = 100
MAX_NEIGHBOURS = 20
MAX_INTENTS = 5


class Review(NamedTuple):
    action: ActionView
    objection: str | None
    """The code of the reason why the caller may not decide it."""
    description: str | None
    editable: dict[str, Any]
    """Each field that an edit may change, with its JSON Schema."""
    first_arguments: dict[str, Any] | None
    voters_left: list[str]
    """The people and groups named in the policy whose vote would still count."""
    intents: list[EventView]
    neighbours: list[ActionView]
    """Other actions on the business id, newest first."""
    more_neighbours: bool
    duplicates: list[ActionView]


def count_queues(reader: Reader) -> dict[str, int]:
    """No further than `MAX_COUNTED`, so that a long queue costs no more than a short one."""
    scope = reader.scope
    return {
        status: search.count_queue(reader.workspace, scope, status, reader.now, MAX_COUNTED)
        for status in (QUEUES if scope.may_vote else ())
    }


def review(reader: Reader, action_id: str) -> Review:
    action = reader.visible_action(action_id)
    view, tool = action_view(reader, action), reader.policy.tools.get(action.tool)
    schemas = (tool.arguments_schema or {}).get("properties", {}) if tool else {}
    intents = EventFilter(
        request_id=action.request_id, type="intent", order="desc", limit=MAX_INTENTS
    )
    neighbours, more = [], False
    if action.business_id:
        wanted = ActionFilter(business_id=action.business_id, order="desc", limit=MAX_NEIGHBOURS)
        page = list_actions(reader, wanted)
        neighbours = [each for each in page["items"] if each["id"] != action.id]
        more = page["next_cursor"] is not None
    return Review(
        view,
        objection(reader, action),
        tool.description if tool else None,
        {name: schemas.get(name) for name in tool.editable} if tool else {},
        (reader.payload(action.seq) or {}).get("arguments"),
        _voters_left(reader, action, view),
        list_events(reader, intents)["items"][::-1],
        neighbours,
        more,
        duplicates(reader, action),
    )


def objection(reader: Reader, action: Action) -> str | None:
    caller = reader.caller
    if refusal := votes.objection(action, caller.principal, caller.groups, reader.policy):
        return refusal.code
    voted = any(person(ballot.voter) == person(caller.principal) for ballot in action.votes)
    return "already_voted" if voted and action.status in ("pending", "suggested") else None


def needs_its_own_look(reader: Reader, action: Action) -> bool:
    """High risk, when it was decided or under the policy now in force."""
    tool = reader.policy.tools.get(action.tool)
    return "high" in (action.decision.risk, tool and tool.risk)


def vote_among_several(transaction: Transaction, action_id: str, vote: commands.Vote) -> ActionView:
    action = transaction.visible_action(action_id)
    if vote.decision == "approve" and needs_its_own_look(transaction, action):
        raise Forbidden("high_risk_in_bulk", "Approve a high-risk action on its own page.")
    return Decide(action_id, vote)(transaction)


def _voters_left(reader: Reader, action: Action, view: ActionView) -> list[str]:
    unmet = [each["role"] for each in view["requirements"] if each["votes"] < each["quorum"]]
    policy, barred = reader.policy, votes.barred_voters(action)
    left = []
    for member in policy.file.members if view["status"] == "pending" else ():
        kind, _, name = member.partition(":")
        if kind == "agent" or (kind == "user" and person(member) in barred):
            continue
        principal, groups = (member, ()) if kind == "user" else ("user:*", (name,))
        roles = policy.permissions.roles(principal, groups)
        if policy.permissions.may_approve(principal, action.tool, groups) and any(
            role is None or role in roles for role in unmet
        ):
            left.append(member)
    return left


def duplicates(reader: Reader, action: Action) -> list[ActionView]:
    """Those that a guard named, and any live use of the tool on this business id, however old."""
    found: dict[str, ActionView] = {}
    if action.business_id and action.decision.risk != "read" and action.tool not in BUILT_IN_TOOLS:
        wanted = ActionFilter(
            business_id=action.business_id, tool=action.tool, order="desc", limit=MAX_NEIGHBOURS
        )
        for each in list_actions(reader, wanted)["items"]:
            live = each["status"] in OPEN or each["status"] == "succeeded"
            if live and each["id"] != action.id and each["business_id"] == action.business_id:
                found[each["id"]] = each
    for reason in action.decision.reasons:
        if reason.code in ("duplicate", "pending_copy") and reason.action_id:
            try:
                found[reason.action_id] = action_view(
                    reader, reader.visible_action(reason.action_id)
                )
            except NotFound:
                continue
    return list(found.values())
