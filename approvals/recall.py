"""Giving a call what its tool's policy takes from history. Nothing that is taken is stored."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from approvals.action import Action
from approvals.context import Context
from approvals.history.grounding import Places, values_to_ground
from approvals.history.past import Past, TooLong
from approvals.history.sources import Found, Gap, Search, find
from approvals.history.words import Scalar
from authz.assess import Call, call_variables
from authz.history_plan import PAST_THE_LIMIT, FactSource, Grounding, HistoryPlan, Recalled
from authz.policy import Policy
from authz.reasons import Reason

MAX_NAMED_VALUES = 5
MAX_QUOTED_CHARACTERS = 80

_GAPS: dict[Gap, str] = {
    "missing": "The fact {name} has not been looked up.",
    "too_old": "The fact {name} was looked up too long ago.",
    "erased": "The fact {name} was erased.",
    "outdated": "The fact {name} may have changed since it was looked up.",
}


def with_history(call: Call, context: Context, itself: Action | None = None) -> Call:
    """The call with what history holds now. `itself` is its action, if it is being edited."""
    if (plan := context.policy.history_plan(call.tool)) is None:
        return call
    return recalling(plan, call, context.past(call, None), context.now, itself)


def as_decided(policy: Policy, call: Call, action: Action, past: Past) -> Call:
    """The call with what history held when it was decided. `past` is as it stood then."""
    plan = policy.history_plan(call.tool)
    return recalling(plan, call, past, action.created_at, action) if plan else call


def for_claim(call: Call, action: Action, context: Context) -> Call:
    """The call as it was decided, and with the newer facts that history holds, if there are any."""
    if (plan := context.policy.history_plan(call.tool)) is None:
        return call
    call = recalling(plan, call, context.past(call, action.arguments_seq), context.now, action)
    if not plan.facts or (first := call.recalled) is None or first.is_past_limit:
        return call
    try:
        newer = recall_facts(plan, call, context.past(call, None), context.now, action)[0]
    except TooLong:
        return replace(call, newer_recalled=PAST_THE_LIMIT)
    if not newer.reasons and newer.read == {k: v for k, v in first.read.items() if k in plan.keys}:
        return call
    return replace(call, newer_recalled=replace(newer, said=first.said))


def recalling(
    plan: HistoryPlan, call: Call, past: Past, now: datetime, itself: Action | None
) -> Call:
    call = replace(call, facts=plan.without_own_facts(call.facts))
    try:
        recalled, sources = recall_facts(plan, call, past, now, itself)
        for grounding in plan.groundings:
            messages = _messages(past, itself) if grounding.from_user else ()
            places = Places(past, messages, grounding.tools, sources)
            _ground(grounding, call.arguments, places, recalled)
    except TooLong:
        recalled = PAST_THE_LIMIT
    return replace(call, recalled=recalled)


def recall_facts(
    plan: HistoryPlan, call: Call, past: Past, now: datetime, itself: Action | None
) -> tuple[Recalled, list[Action]]:
    """Finds `said` and the facts, and gives the calls that they came from. Raises `TooLong`."""
    if past.is_too_long:
        raise TooLong
    recalled, sources = Recalled(), list[Action]()
    if plan.reads_said:
        messages = _messages(past, itself)
        contents = list(map(past.content, messages))
        # Leaving out a message that is erased, or has no text, would make a rule take an earlier
        # one for the user's last word.
        if None not in contents:
            recalled.said = [each.value or "" for each in contents if each]
        if messages:
            recalled.read["said"] = tuple(messages)
    for fact in plan.facts:
        given = call_variables(call, now, plan, recalled).given
        asked_at, own_id = (itself.created_at, itself.id) if itself else (now, None)
        found = find(fact, Search(past, given, asked_at, own_id))
        if found.gap is None:
            recalled.facts[fact.name] = found.value
            recalled.read[fact.key] = tuple(each.result_seq or 0 for each in found.sources)
            sources += found.sources
        elif not fact.declared.optional:
            recalled.lacking.add(fact.name)
            recalled.reasons.append(_lack(fact, found))
    return recalled, sources


def _messages(past: Past, itself: Action | None) -> Sequence[int]:
    """What the user writes while a call waits is not what led to it."""
    return [seq for seq in past.messages if seq < itself.seq] if itself else past.messages


def _lack(fact: FactSource, found: Found) -> Reason:
    cause = _GAPS[found.gap or "missing"].format(name=fact.name)
    remedy = f"Call {' or '.join(fact.look_ups)} first"
    if fact.chosen_by:
        remedy += f", for this {' and '.join(fact.chosen_by)}"
    is_erased = found.gap == "erased"
    # A write that has labels may be out of reach of those who see this call.
    write_id = write.id if (write := found.outdated_by) and not write.labels else None
    message = f"{cause} {remedy}."
    return Reason("fact", "deny", message, fact.name, action_id=write_id, unevaluable=is_erased)


def _ground(
    grounding: Grounding, arguments: dict[str, Any], places: Places, recalled: Recalled
) -> None:
    entry, seqs, invented = grounding.declared, set(), []
    for value in values_to_ground(grounding, arguments):
        if origin := places.origin(value):
            seqs.add(origin.seq)
        else:
            invented.append(value)
            if len(invented) == MAX_NAMED_VALUES:
                break
    if seqs:
        recalled.read[grounding.key] = tuple(sorted({*seqs, *recalled.read.get(grounding.key, ())}))
    if invented:
        path, named = grounding.path, grounding.sources_in_words
        message = entry.message or f"The value of {path} does not come from {named}."
        recalled.reasons.append(
            Reason("grounded", entry.then, message, path, entry.approvers, entry.quorum)
        )
        recalled.details.append(f"Not found for {path}: {', '.join(map(_quoted, invented))}.")


def _quoted(value: Scalar) -> str:
    text = str(value)
    if len(text) > MAX_QUOTED_CHARACTERS:
        text = f"{text[:MAX_QUOTED_CHARACTERS]}…"
    return f'"{text}"' if isinstance(value, str) else text
