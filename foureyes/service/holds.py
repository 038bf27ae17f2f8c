"""The kill switch, and the demotion that throws it when an agent keeps failing."""

from collections.abc import Iterable
from datetime import datetime

from typing_extensions import TypedDict

from approvals.action import Action
from authz.autonomy import Hold
from authz.errors import Conflict, Forbidden, Invalid, NotFound, suggestion
from authz.terms import Cap, bare_name
from foureyes.service.inputs import HoldInput
from foureyes.service.session import Reader, Transaction
from foureyes.service.tokens import agents_with_tokens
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
    if wanted.agent:
        wanted = wanted.model_copy(update={"agent": wanted.agent.removeprefix("agent:")})
    _require_something_to_hold(transaction, wanted)
    everything = wanted.cap == "stopped" and not (wanted.agent or wanted.tool)
    holds = transaction.control.holds
    if len(holds) >= MAX_HOLDS + everything:
        raise Conflict(
            "too_many_holds", f"{len(holds)} holds are on. Lift some, or stop everything."
        )
    return record_hold(transaction, wanted, transaction.caller.principal)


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
            record_hold(transaction, hold, DEMOTION)


def record_hold(transaction: Transaction, wanted: HoldInput, actor: str) -> HoldView:
    """For holds that foureyes places itself, which nothing may refuse."""
    event = HoldPlaced(f"hold_{transaction.head.tree.size}", wanted.cap, wanted.agent, wanted.tool)
    transaction.record(event, {"reason": wanted.reason}, actor=actor)
    return _view(transaction, transaction.control.holds[-1])


def _require_something_to_hold(reader: Reader, wanted: HoldInput) -> None:
    """A hold on a misspelt name would look like a kill switch, and stop nothing."""
    policy = reader.policy
    if not reader.control.policy_version:
        raise Invalid(
            "nothing_to_hold",
            f"No hold was placed: the tenant {reader.tenant} has no policy, so nothing runs in it. "
            "Check --tenant and FOUREYES_HOME.",
        )
    if wanted.tool is not None and wanted.tool not in policy.file.tools:
        raise _no_such("tool", wanted.tool, "the policy does not list it", policy.file.tools)
    if wanted.agent is not None and wanted.agent not in policy.agents:
        # Under `agent:*`, or before it joins the policy, an agent is known only by its token.
        known = {*policy.agents, *agents_with_tokens(reader)}
        if wanted.agent not in known:
            cause = "the policy does not name it, and it never had a token"
            raise _no_such("agent", wanted.agent, cause, known)


def _no_such(field: str, name: str, cause: str, known: Iterable[str]) -> Invalid:
    return Invalid(
        "nothing_to_hold",
        f"No hold was placed. There is no {field} {name!r}: {cause}.{suggestion(name, known)} "
        f"Give one exact name, or leave it out to hold every {field}.",
    )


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
