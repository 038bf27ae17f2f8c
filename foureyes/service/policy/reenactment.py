"""Playing recorded history again in a sandbox, where another policy makes the decisions.

What people and tools did is taken from the record. Where the record is silent, because the call
never ran, it is supposed to be approved and to succeed: limits and guards then count the most.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from approvals import commands, events
from approvals.action import OPEN, Action, Decision, Outcome
from approvals.events import Step
from approvals.judge import judge
from approvals.recall import with_history
from authz.assess import Call, assess, identify
from authz.expressions import expression
from authz.policy import Policy
from authz.reasons import Reason
from authz.terms import BUILT_IN_TOOLS
from foureyes.service.actions.demotion import DEMOTION
from foureyes.service.policy.sandbox import Sandbox
from foureyes.service.policy.simulation_report import Trial
from ledger.envelope import Envelope
from projections import projector
from projections.events import HoldLifted, HoldPlaced, Noted
from projections.summaries import Kind

_PROPOSED_AT = Kind("proposed_at", int)
"""By action id: the seq of its proposal in the real log."""
_REFUSED = Kind("refused", bool)
"""By action id: whether a person's refusal of it has been counted."""

_OUTCOMES: dict[str | None, Outcome] = {"failed": "failed", "error": "failed", "unknown": "unknown"}


class Recorded(NamedTuple):
    envelope: Envelope
    payload: Any


class Actions:
    """Plays the events of real actions in a sandbox, whose policy decides each proposal anew."""

    TYPES = frozenset({*events.ACTION_EVENTS, HoldPlaced.TYPE, HoldLifted.TYPE})

    def __init__(self, sandbox: Sandbox, payload_of: Callable[[int], Any]) -> None:
        self._sandbox, self._payload_of = sandbox, payload_of
        self.totals: Counter[str] = Counter()
        self._demotions: dict[str, HoldPlaced] = {}

    def play(self, page: Sequence[Recorded]) -> list[Trial]:
        """Gives a trial for each proposal among the events."""
        trials = []
        page = [each for each in page if not _is_change(each.envelope)]
        calls = [self._call(*each) for each in page]
        for (envelope, _), call in zip(page, calls, strict=True):
            if envelope.action_id:
                self._sandbox.want(envelope.action_id, call)
        for (envelope, payload), call in zip(page, calls, strict=True):
            self._sandbox.advance(envelope.time)
            event = projector.event_of(envelope)
            if isinstance(event, HoldPlaced | HoldLifted):
                self._hold(envelope, event)
            elif isinstance(event, Noted):
                _hear(self._sandbox, envelope, payload)
            elif isinstance(event, events.Proposed) and call:
                trials.append(self._propose(envelope, event, call, erased=payload is None))
            elif event and (action := self._sandbox.action(envelope.action_id or "")):
                self._follow(action, event, payload)
        return trials

    def _call(self, envelope: Envelope, payload: Any) -> Call | None:
        if envelope.type != events.Proposed.TYPE:
            return None
        call = _call_of(envelope, payload or {"arguments": {}})
        return identify(self._sandbox.policy, call, envelope.time) if payload else call

    def _propose(
        self, envelope: Envelope, recorded: events.Proposed, call: Call, *, erased: bool
    ) -> Trial:
        sandbox, action_id = self._sandbox, envelope.action_id or ""
        if erased:
            sandbox.record(action_id, call, [Step(recorded)])
            return Trial(envelope, "erased")
        call = _with_history(sandbox, call, envelope)
        proposed, missing = _consider(sandbox, call, recorded.decision)
        if recorded.status == "pending":
            # Where to find its facts, should a person go on to edit it.
            sandbox.transaction.workspace.put(_PROPOSED_AT, action_id, envelope.seq)
        sandbox.begin(action_id, call, proposed)
        if recorded.status not in OPEN:
            sandbox.finish(action_id)
        return Trial(envelope, proposed.decision, missing, call.labels)

    def _follow(self, action: Action, event: events.Event, payload: Any) -> None:
        sandbox, unreviewed = (
            self._sandbox,
            action.decision.status == "approved" and not action.reviewed,
        )
        rejection = isinstance(event, events.Voted) and event.decision == "reject"
        if unreviewed and (rejection or isinstance(event, events.Edited)):
            self._count_refusal(action)
        if action.status in ("denied", "suggested"):
            return
        match event:
            case events.Edited():
                if action.status == "pending":
                    self._edit(action, event, payload)
                return
            case events.Rejected() if unreviewed:
                sandbox.finish(action.id)
                return
            case events.Reassessed():
                event = replace(event, decision=action.decision)
            case events.Claimed():
                event = replace(event, decision=None)
            case events.Reported():
                sandbox.report(action, event, payload)
                return
            case events.Voted() | events.ClaimRefused() | events.LeaseRenewed():
                return
            case events.VoteWithdrawn() | events.Taken() | events.Released():
                return
        sandbox.record(action.id, action, [Step(event)])

    def _count_refusal(self, action: Action) -> None:
        workspace = self._sandbox.transaction.workspace
        if not workspace.get(_REFUSED, action.id):
            workspace.put(_REFUSED, action.id, True)
            self.totals["refused"] += 1

    def _edit(self, action: Action, event: events.Edited, payload: Any) -> None:
        transaction = self._sandbox.transaction
        origin = transaction.workspace.get(_PROPOSED_AT, action.id)
        if payload is not None:
            facts = ((self._payload_of(origin) if origin else None) or {}).get("facts", {})
            call, context = (
                commands.call_of(action, payload["arguments"], facts),
                transaction.context(),
            )
            call = with_history(call, context, action)
            assessment = assess(context.policy, call, context.holds, context.now)
            event = replace(event, decision=judge(assessment, context, action))
        self._sandbox.record(action.id, action, [Step(event, payload)])

    def _hold(self, envelope: Envelope, event: HoldPlaced | HoldLifted) -> None:
        """Repeats people's holds. The sandbox's own demotions end when the real ones did."""
        transaction = self._sandbox.transaction
        if isinstance(event, HoldPlaced) and envelope.actor == DEMOTION:
            self._demotions[event.id] = event
        elif isinstance(event, HoldLifted) and (lifted := self._demotions.pop(event.id, None)):
            for hold in transaction.in_force.holds:
                if (hold.placed_by, hold.agent, hold.tool) == (DEMOTION, lifted.agent, lifted.tool):
                    transaction.record(HoldLifted(hold.id))
                    self.totals["demotions"] += 1
        else:
            transaction.record(replace(event, id=f"recorded_{event.id}"), actor="user:recorded")


def play_imported(sandbox: Sandbox, page: Sequence[Recorded]) -> list[Trial]:
    """Decides calls that ran with no gate. Each envelope's time is that of its call."""
    trials: list[Trial] = []
    played: list[tuple[Envelope, Any, Call | None]] = []
    for envelope, payload in page:
        body = payload.get("body") if payload else None
        if envelope.type != "tool_call":
            played.append((envelope, payload, None))
        elif payload is None and envelope.payload_hash:
            trials.append(Trial(envelope, "erased"))
        elif envelope.tool and isinstance(body, dict) and isinstance(body.get("arguments"), dict):
            call = identify(sandbox.policy, _call_of(envelope, body), envelope.time)
            sandbox.want(f"note_{envelope.seq}", call)
            played.append((envelope, payload, call))
        else:
            trials.append(Trial(envelope, "unreadable"))
    for envelope, payload, made in played:
        sandbox.advance(envelope.time)
        if made is None:
            _hear(sandbox, envelope, payload)
            continue
        action_id, call = f"note_{envelope.seq}", _with_history(sandbox, made, envelope)
        proposed, missing = _consider(sandbox, call, None)
        sandbox.begin(action_id, call, proposed)
        outcome = _OUTCOMES.get(envelope.data.get("status"), "succeeded")
        sandbox.finish(action_id, outcome, payload["body"].get("result"))
        trials.append(Trial(envelope, proposed.decision, missing, call.labels))
    return trials


def _hear(sandbox: Sandbox, note: Envelope, payload: Any) -> None:
    if payload is not None:
        sandbox.hear(note, note.data.get("conversation_id"), payload["body"])


def _with_history(sandbox: Sandbox, call: Call, envelope: Envelope) -> Call:
    """A page's calls are identified ahead of their turns, which is too soon for history."""
    if sandbox.policy.history_plan(call.tool) is None:
        return call
    return sandbox.identified(replace(call, business_id=envelope.business_id, related_ids=()))


def _consider(
    sandbox: Sandbox, call: Call, recorded: Decision | None
) -> tuple[events.Proposed, frozenset[str]]:
    """Decides a call without the checks whose facts were never recorded, and names those facts.

    A check that already lacked its fact when the call was really decided is kept.
    """
    proposed = sandbox.consider(call)
    decision = proposed.decision
    earlier = recorded.reasons if recorded else ()
    known = {(each.code, each.name, each.unevaluable) for each in earlier}
    gaps = {
        reason: missing
        for reason in decision.reasons
        if reason.code in ("rule", "limit", "duplicate", "fact")
        and (reason.code, reason.name, reason.unevaluable) not in known
        and (missing := _missing(sandbox.policy, call, reason, imported=recorded is None))
    }
    if gaps:
        kept = tuple(reason for reason in decision.reasons if reason not in gaps)
        decision = replace(
            decision, reasons=kept, requirements=decision.requirements if kept else ()
        )
        proposed = replace(proposed, status=decision.status, decision=decision)
    return proposed, frozenset().union(
        *gaps.values(), _missing_for_labels(sandbox.policy, call, decision, recorded)
    )


def _missing_for_labels(
    policy: Policy, call: Call, decision: Decision, recorded: Decision | None
) -> set[str]:
    """The facts that the record lacks, if a call is newly out of reach only for want of them."""

    def is_unlabelled(decided: Decision | None) -> bool:
        reasons = decided.reasons if decided else ()
        return any(each.code == "not_permitted" and each.unevaluable for each in reasons)

    if not is_unlabelled(decision) or is_unlabelled(recorded):
        return set()
    sources = (
        policy.tools[call.tool].labels[name] for name, value in call.labels.items() if value is None
    )
    return {
        f"facts.{field}"
        for source in sources
        for name, field in expression(source).reads
        if name == "facts" and field and field not in (*call.facts, *policy.tools[call.tool].facts)
    }


def _missing(policy: Policy, call: Call, reason: Reason, *, imported: bool) -> set[str]:
    """What the check behind a reason reads, and the record of the call lacks."""
    tool, limits = policy.tools[call.tool], policy.limits.get(call.tool, ())
    source, per = None, None
    if reason.code == "fact" and reason.unevaluable:
        return {f"facts.{reason.name}"}
    if reason.code == "rule":
        source = next(rule.when for rule in tool.rules if rule.name == reason.name)
    elif reason.code == "limit":
        source, per = next((each.sum, each.per) for each, _ in limits if each.name == reason.name)
    elif reason.name == "business_id":
        source = tool.business_id
    reads = expression(source).reads if source else []
    missing = {
        f"facts.{field}".rstrip(".")
        for name, field in reads
        if reason.unevaluable and name == "facts" and field not in tool.facts
        if (field not in call.facts if field else not call.facts)
    }
    # An agent says whom it acts for. A recording that does not say has merely left it out.
    if imported and call.on_behalf_of is None and (per == "user" or ("user", "") in reads):
        missing.add("user")
    return missing


def _call_of(envelope: Envelope, payload: dict[str, Any]) -> Call:
    facts = payload.get("facts")
    return Call(
        envelope.owner or "",
        envelope.tool or "",
        payload["arguments"],
        envelope.request_id or "",
        facts if isinstance(facts, dict) else {},
        envelope.on_behalf_of,
        envelope.business_id,
        groups=tuple(envelope.data.get("groups", ())),
        conversation_id=envelope.data.get("conversation_id"),
        model=envelope.data.get("model"),
        prompt_version=envelope.data.get("prompt_version"),
    )


def _is_change(envelope: Envelope) -> bool:
    return envelope.tool in BUILT_IN_TOOLS and (envelope.owner or "").startswith("user:")
