"""The kill switch, and the demotion that throws it when an agent keeps failing."""

from datetime import datetime

from typing_extensions import TypedDict

from approvals.action import Action
from authz.autonomy import Hold
from authz.errors import Conflict, Forbidden, Invalid, NotFound
from authz.terms import Cap, bare_name
from authz.yaml_document import suggestion
from foureyes.service.inputs import HoldInput
from foureyes.service.session import Reader, Transaction
from projections.control import HoldLifted, HoldPlaced, Outcomes, outcomes_key

MAX_HOLDS = 500
DEMOTION = "system:demotion"


class HoldView(TypedDict):
    id: str
    cap: Cap
    agent: str | None
    tool: str | None
    reason: str | None
    placed_by: str
    placed_at: datetime


def place_hold(transaction: Transaction, wanted: HoldInput) -> HoldView:
    transaction.scope.require("halt", "admin")
    for field, name in (("agent", wanted.agent), ("tool", wanted.tool)):
        # No policy admits such a name, so the hold would look like a kill switch and stop nothing.
        if name and ("*" in name or name != name.strip()):
            raise Invalid(
                "invalid_input",
                f"{field}: give one exact name, with no `*` or outer space. Leave it out to hold "
                f"every {field}.",
            )
    everything = wanted.cap == "stopped" and not (wanted.agent or wanted.tool)
    holds = transaction.control.holds
    if len(holds) >= MAX_HOLDS + everything:
        raise Conflict(
            "too_many_holds", f"{len(holds)} holds are on. Lift some, or stop everything."
        )
    return _place(transaction, wanted, transaction.caller.principal)


def lift_hold(transaction: Transaction, hold_id: str) -> HoldView:
    transaction.scope.require("halt", "admin")
    if transaction.caller.is_agent:
        raise Forbidden("not_a_person", "Only a person may lift a hold. Use a user's token.")
    for hold in transaction.control.holds:
        if hold.id == hold_id:
            transaction.record(HoldLifted(hold_id))
            return _view(transaction, hold)
    raise NotFound("not_found", "No such hold is on. It may have been lifted already.")


def list_holds(reader: Reader) -> list[HoldView]:
    if not reader.scope.may_vote:
        reader.scope.require("halt", "admin", "audit")
    reader.want_payloads(hold.seq for hold in reader.control.holds)
    return [_view(reader, hold) for hold in reader.control.holds]


def hold_warnings(reader: Reader, hold: HoldView) -> list[str]:
    """Why a hold may stop nothing. It stands all the same, since a later policy may add a name."""
    if not reader.control.policy_version:
        return [f"the tenant {reader.tenant} has no policy. Check its name."]
    file, agent, tool = reader.policy.file, hold["agent"], hold["tool"]
    agents = [bare_name(each) for each in file.members if each.startswith("agent:")]
    return [
        f"the policy names no {kind} {name!r}, so this may hold nothing.{suggestion(name, known)}"
        for kind, name, known in (
            ("agent", agent, [*agents, *file.rollout]),
            ("tool", tool, [*file.tools]),
        )
        if name and name not in known
    ]


def demote_if_failing(transaction: Transaction, action: Action) -> None:
    """After a failed or lost outcome, hold the agent at `supervised` if its rollout says so."""
    agent = bare_name(action.owner)
    rollout = transaction.policy.file.rollout.get(agent)
    if rollout is None:
        return
    entry = rollout.tools.get(action.tool)
    for tool, rule in ((None, rollout.demote), (action.tool, entry.demote if entry else None)):
        held = any(
            (hold.placed_by, hold.agent, hold.tool) == (DEMOTION, agent, tool)
            for hold in transaction.control.holds
        )
        if rule is None or held:
            continue
        recent = transaction.workspace.tally(outcomes_key(agent, tool), Outcomes).recent
        if (failures := recent[-rule.last :].count("x")) > rule.failure_rate * rule.last:
            reason = (
                f"{failures} of the last {rule.last} outcomes failed or were lost, "
                f"which is over the allowed rate of {rule.failure_rate}."
            )
            hold = HoldInput(cap="supervised", reason=reason, agent=agent, tool=tool)
            _place(transaction, hold, DEMOTION)


def _place(transaction: Transaction, wanted: HoldInput, actor: str) -> HoldView:
    # A hold on "agent:bot" that silently held nobody would be a kill switch that does not kill.
    agent = wanted.agent and wanted.agent.removeprefix("agent:")
    event = HoldPlaced(f"hold_{transaction.head.tree.size}", wanted.cap, agent or None, wanted.tool)
    transaction.record(event, {"reason": wanted.reason}, actor=actor)
    return _view(transaction, transaction.control.holds[-1])


def _view(reader: Reader, hold: Hold) -> HoldView:
    return {
        "id": hold.id,
        "cap": hold.cap,
        "agent": hold.agent,
        "tool": hold.tool,
        "reason": (reader.payload(hold.seq) or {}).get("reason"),
        "placed_by": hold.placed_by,
        "placed_at": hold.placed_at,
    }
