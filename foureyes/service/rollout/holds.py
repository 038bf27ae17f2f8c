"""The kill switch: placing, lifting and listing holds."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from typing_extensions import TypedDict

from approvals.action import Action
from approvals.commands import Lapse
from authz.autonomy import Hold
from authz.policy_file import AgentRollout
from authz.terms import BUILT_IN_PREFIX, CAPS, TIERS, Cap, is_name
from foureyes.engine import restores
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, Forbidden, Invalid, NotFound, suggestion
from foureyes.service.access.tokens import agents_with_tokens
from foureyes.service.actions.lifecycle import act, latest
from foureyes.service.inputs import HoldInput
from projections.control import hold_id
from projections.events import HoldLifted, HoldPlaced
from projections.search import approved_past_deadline

MAX_HOLDS = 500


class HoldView(TypedDict):
    """`warning` says why it lowers nothing now, such as a name that no policy has yet."""

    id: str
    cap: Cap
    agent: str | None
    tool: str | None
    reason: str | None
    placed_by: str
    placed_at: datetime
    warning: str | None


def place_hold(transaction: Transaction, wanted: HoldInput) -> HoldView:
    transaction.scope.require("halt", "admin")
    if wanted.agent:
        wanted = wanted.model_copy(update={"agent": wanted.agent.removeprefix("agent:")})
    _require_possible_names(wanted)
    unknown = _unknown_name(transaction, wanted, _agents(transaction, [wanted.agent]))
    if unknown and not wanted.ahead:
        raise Invalid(
            "nothing_to_hold",
            f"No hold was placed: {unknown} To hold a name before a policy brings it, "
            "give `ahead` (--ahead).",
        )
    holds = transaction.in_force.holds
    if len(holds) >= MAX_HOLDS and (unknown or not _is_new_stop(transaction, wanted)):
        raise Conflict(
            "too_many_holds",
            f"{len(holds)} holds are on. Lift some, or stop something that is not stopped yet.",
        )
    return record_hold(transaction, wanted, transaction.caller.principal)


def lift_hold(transaction: Transaction, lifted_id: str) -> HoldView:
    transaction.scope.require("halt", "admin")
    if transaction.caller.is_agent:
        raise Forbidden("not_a_person", "Only a person may lift a hold. Use a user's token.")
    for hold in transaction.in_force.holds:
        if hold.id == lifted_id:
            if hold.placed_by == restores.ACTOR:
                restores.require_accepted(transaction.log)
            late = approved_past_deadline(transaction.workspace, transaction.now)
            # First, so that a deadline that has only just passed is still judged under the hold.
            _apply_deadlines(transaction, late)
            transaction.record(HoldLifted(lifted_id))
            _apply_deadlines(transaction, late)
            return _views(transaction, [hold])[0]
    raise NotFound("not_found", "No such hold is on. It may have been lifted already.")


def list_holds(reader: Reader) -> list[HoldView]:
    if not reader.scope.may_vote:
        reader.scope.require("halt", "admin", "audit")
    reader.want_payloads(hold.seq for hold in reader.in_force.holds)
    return _views(reader, reader.in_force.holds)


def record_hold(transaction: Transaction, wanted: HoldInput, actor: str) -> HoldView:
    """For holds that foureyes places itself, which nothing may refuse."""
    event = HoldPlaced(hold_id(transaction.head.tree.size), wanted.cap, wanted.agent, wanted.tool)
    transaction.record(event, {"reason": wanted.reason}, actor=actor)
    return _views(transaction, transaction.in_force.holds[-1:])[0]


def _apply_deadlines(transaction: Transaction, actions: Iterable[Action]) -> None:
    for action in actions:
        act(transaction, latest(transaction, action), Lapse())


def _require_possible_names(wanted: HoldInput) -> None:
    for field, name in (("agent", wanted.agent), ("tool", wanted.tool)):
        if name is None:
            continue
        if not is_name(name) or (field == "tool" and name.startswith(BUILT_IN_PREFIX)):
            raise Invalid(
                "nothing_to_hold",
                f"No hold was placed: no policy can have the {field} {name!r}. "
                f"Give one exact name, or leave it out to hold every {field}.",
            )


def _is_new_stop(reader: Reader, wanted: HoldInput) -> bool:
    on = {(hold.cap, hold.agent, hold.tool) for hold in reader.in_force.holds}
    return wanted.cap == "stopped" and ("stopped", wanted.agent, wanted.tool) not in on


def _agents(reader: Reader, held: Iterable[str | None]) -> set[str]:
    named = set(reader.policy.agents)
    # Under `agent:*`, or before it joins the policy, an agent is known only by its token.
    return named if named.issuperset(filter(None, held)) else named | agents_with_tokens(reader)


def _unknown_name(reader: Reader, hold: Hold | HoldInput, agents: set[str]) -> str | None:
    """Without this, a hold on a misspelt name would look like a kill switch."""
    tools = reader.policy.file.tools
    if not reader.in_force.policy_version:
        return f"the tenant {reader.tenant} has no policy. Check --tenant and FOUREYES_HOME."
    if hold.tool is not None and hold.tool not in tools:
        return f"the policy lists no tool {hold.tool!r}.{suggestion(hold.tool, tools)}"
    if hold.agent is not None and hold.agent not in agents:
        hint = suggestion(hold.agent, agents)
        return f"neither the policy nor a token names the agent {hold.agent!r}.{hint}"
    return None


def _warning(reader: Reader, hold: Hold, agents: set[str]) -> str | None:
    if hold.cap == TIERS[-1]:
        return f"It lowers nothing: {hold.cap} is the highest tier. Place one with a lower cap."
    if cause := _unknown_name(reader, hold, agents):
        return f"It stops nothing yet: {cause} If that is a mistake, place another and lift this."
    if CAPS.index(hold.cap) >= max(map(CAPS.index, _tiers_under(reader, hold))):
        return f"It lowers nothing now: nothing that it covers is above {hold.cap}."
    return None


def _tiers_under(reader: Reader, hold: Hold) -> Iterator[Cap]:
    """The tiers that the policy gives the calls which a hold covers."""
    yield AgentRollout().tier
    for agent, rollout in reader.policy.file.rollout.items():
        if hold.agent in (None, agent):
            for tool in [hold.tool] if hold.tool else reader.policy.file.tools:
                tier, percent = rollout.share(tool)
                yield from (tier, rollout.tier) if percent < 100 else (tier,)


def _views(reader: Reader, holds: Sequence[Hold]) -> list[HoldView]:
    agents = _agents(reader, (hold.agent for hold in holds))
    return [
        {
            "id": hold.id,
            "cap": hold.cap,
            "agent": hold.agent,
            "tool": hold.tool,
            "reason": (reader.payload(hold.seq) or {}).get("reason"),
            "placed_by": hold.placed_by,
            "placed_at": hold.placed_at,
            "warning": _warning(reader, hold, agents),
        }
        for hold in holds
    ]
