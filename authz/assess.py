"""Judging one call by the policy alone. `approvals.judge` then adds what depends on history."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

from authz.autonomy import Hold, binding_hold, earned_tier, tier_effect, untested_tier
from authz.budget import MAX_ID_STEPS, Budget
from authz.errors import Invalid
from authz.expressions import Expression, Unevaluable, Variables
from authz.history_plan import PAST_THE_LIMIT, HistoryPlan, Recalled
from authz.labels import Labels
from authz.policy import IdSources, Meter, Policy
from authz.policy_file import Limit, Tool
from authz.reasons import Reason, matched
from authz.terms import BUILT_IN_TOOLS, MAX_IDS_IN_CALL, Cap, Effect, bare_name
from authz.values import in_pieces

_NONE: frozenset[int] = frozenset()
_UNTESTED = "The agent earned its tier with another model or prompt version."
_TIER_MESSAGES: dict[Effect, str] = {
    "review": "At tier {tier}, a {risk}-risk call needs a person.",
    "suggest": "At tier {tier}, a {risk}-risk call is only recorded as a suggestion.",
    "deny": "An operator has stopped these calls.",
}


class Call(msgspec.Struct, gc=False):
    owner: str
    tool: str
    arguments: dict[str, Any]
    request_id: str
    facts: dict[str, Any] = {}
    on_behalf_of: str | None = None
    business_id: str | None = None
    related_ids: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    more_business_ids: int = 0
    """How many of the first related ids are business ids too, as when one call names two orders."""
    newer_facts: dict[str, Any] | None = None
    """The facts as the runtime last stated them, if they have changed since the proposal."""
    conversation_id: str | None = None
    """The chat that the request is a turn of."""
    recalled: Recalled | None = None
    """What its tool's policy takes from history. It is never stored."""
    newer_recalled: Recalled | None = None
    """At a claim, if history has other facts than at the decision."""
    labels: Labels = {}
    model: str | None = None
    prompt_version: str | None = None


class Charge(msgspec.Struct, gc=False):
    """What a call would add to a limit's total. None if that cannot be worked out."""

    limit: Limit
    meter: Meter
    amount: Decimal | None


class Assessment(msgspec.Struct, gc=False):
    call: Call
    tool: Tool | None
    tier: Cap
    reasons: list[Reason]
    charges: list[Charge] = []
    details: list[str] = []
    """What the model should correct. It quotes the arguments, so it belongs in the payload."""
    read: dict[str, tuple[int, ...]] | None = None
    """As `Decision.read`."""
    out_of_reach: bool = False
    """It has labels, and is not the caller's to make. So no reason may tell of other calls."""


def identify(policy: Policy, call: Call, now: datetime) -> Call:
    """The call with the labels and ids that the policy takes from it. These ids win."""
    tool = policy.tools.get(call.tool)
    if tool is None or not (tool.business_id or tool.related_ids or tool.labels):
        return call
    compiled, variables = policy.compiled(call.tool), _variables(policy, call, now)
    found = _ids(compiled.business_id, variables)
    related = [*found, *filter(None, [call.business_id]), *call.related_ids]
    related += _ids(compiled.call_ids, variables)
    business_id = found[0] if found else call.business_id
    return msgspec.structs.replace(
        call,
        business_id=business_id,
        related_ids=_distinct(related, {business_id}),
        more_business_ids=len(set(found[1:]) - {business_id}),
        labels=_labels(tool, compiled.labels, variables) if tool.labels else call.labels,
    )


def require_few_ids(call: Call) -> None:
    """Refuses a call with too many ids. Dropping some would hide it from traces and erasures."""
    if (count := len(call.related_ids) + bool(call.business_id)) > MAX_IDS_IN_CALL:
        raise Invalid(
            "too_many_ids",
            f"The call names {count:,} ids, and the most is {MAX_IDS_IN_CALL:,}. Split it.",
        )


def ids_in_result(
    policy: Policy, call: Call, result: Any, now: datetime
) -> tuple[tuple[str, ...], bool]:
    """The related ids that only a result can give, and whether the budget skipped any."""
    tool = policy.tools.get(call.tool)
    if tool is None or not tool.related_ids:
        return (), False
    sources, skipped = policy.compiled(call.tool).result_ids, list[Expression]()
    found = _ids(sources, _variables(policy, call, now, result=result), skipped)
    return _distinct(found, {call.business_id, *call.related_ids}), bool(skipped)


def every_id(policy: Policy, call: Call, result: Any, now: datetime) -> list[str]:
    """All the ids of a call and its result, with no cap and no budget. It is not for decisions."""
    if call.tool not in policy.tools:
        return []
    compiled, ids, skipped = policy.compiled(call.tool), [], list[Expression]()
    variables = _variables(policy, call, now, result=result)
    for sources in (compiled.business_id, compiled.call_ids, compiled.result_ids):
        ids += _ids(sources, variables, skipped)
    # `map` and `filter` take quadratic time, so they are given long lists a piece at a time.
    for arguments, facts, part in (
        in_pieces([call.arguments, variables.given["facts"], result]) if skipped else ()
    ):
        piece = msgspec.structs.replace(call, arguments=arguments, facts=facts)
        variables = call_variables(piece, now, None, call.recalled, result=part)
        ids += [each for source in skipped for each in source.ids(variables)]
    return ids


def assess(policy: Policy, call: Call, holds: Sequence[Hold], now: datetime) -> Assessment:
    """Every reason that the policy and the holds give against an identified call."""
    agent, tool = bare_name(call.owner), policy.tools.get(call.tool)
    if call.tool in BUILT_IN_TOOLS:
        if call.owner.startswith("user:"):
            return _assess_change(policy, call)
        tool = None
    rollout = policy.file.rollout.get(agent)
    tier = earned = earned_tier(rollout, call.tool, call.business_id or call.request_id)
    if rollout and not rollout.is_tested(call.tool, call.model, call.prompt_version):
        tier = untested_tier(tier)
    if tool is None:
        message = "There is no such tool. Use only the tools that you were given."
        if not policy.text:
            message = "No policy is in force yet. An operator must run `foureyes policy apply`."
        return Assessment(call, None, tier, [Reason("unknown_tool", "deny", message)])

    found = Assessment(call, tool, tier, _permission_reasons(policy, call))
    reasons = found.reasons
    if reasons and call.labels:
        reasons = _reach_reasons(policy, call) or reasons
        if call.recalled and call.recalled.lacking and all(each.unevaluable for each in reasons):
            # The label waits for a fact, so the model must hear what to look up.
            lacks = (each for each in call.recalled.reasons if each.code == "fact")
            reasons = [msgspec.structs.replace(each, action_id=None) for each in lacks]
        return Assessment(call, tool, tier, reasons, out_of_reach=True)
    if effect := tier_effect(tier, tool.risk):
        message = _TIER_MESSAGES[effect].format(tier=tier, risk=tool.risk)
        if tier_effect(earned, tool.risk):
            reasons.append(Reason("tier", effect, message))
        else:
            reasons.append(Reason("tier", effect, f"{_UNTESTED} {message}", "tested_with"))
    if holds and (hold := binding_hold(holds, agent, call.tool, tier)):
        found.tier = hold.cap
        if (held := tier_effect(hold.cap, tool.risk)) and held != effect:
            message = _TIER_MESSAGES[held].format(tier=hold.cap, risk=tool.risk)
            reasons.append(Reason("hold", held, f"A hold is on. {message}", hold.id))

    _run_checks(policy, tool, found, now)
    return found


def _run_checks(policy: Policy, tool: Tool, found: Assessment, now: datetime) -> None:
    """Adds what the schema, the limits and the rules say, as far as the budget allows."""
    call, reasons, budget = found.call, found.reasons, Budget()
    compiled, variables = policy.compiled(call.tool), _variables(policy, call, now)
    for part, ids in (("business_id", compiled.business_id), ("related_ids", compiled.call_ids)):
        if sum(ids.prices(variables)) > MAX_ID_STEPS:
            budget.skip(part)

    if compiled.schema and budget.allows("schema", compiled.schema.steps(call.arguments)):
        found.details = compiled.schema.errors(call.arguments)
    if found.details:
        reasons.append(Reason("schema", "deny", "The arguments do not fit the tool's schema."))

    sum_prices, rule_prices = compiled.sum_prices(variables), compiled.condition_prices(variables)
    unread_sums = unread_rules = _NONE
    if plan := policy.history_plan(call.tool):
        recalled = call.recalled or PAST_THE_LIMIT
        reasons += recalled.reasons
        found.details += recalled.details
        found.read = recalled.read
        unread_sums = plan.unanswerable(compiled.sums, recalled)
        unread_rules = plan.unanswerable(compiled.conditions, recalled)
        if recalled.is_past_limit:
            budget.skip_checks(compiled.limits[index] for index in sorted(unread_sums))
            budget.skip_checks(tool.rules[index] for index in sorted(unread_rules))

    # Before the rules, because an amount that is skipped fills its limit for later calls too.
    amounts = [None if summed else Decimal(1) for summed in compiled.sums]
    for index in budget.choose(compiled.limits, sum_prices):
        if index in unread_sums:
            # A call that lacks a fact is denied for that, and may be made again after a look-up.
            amounts[index] = Decimal(0) if call.recalled and call.recalled.lacking else None
            continue
        try:
            if summed := compiled.sums[index]:
                amounts[index] = summed.amount(variables)
        except Unevaluable:
            continue
    found.charges += map(Charge, compiled.limits, compiled.meters, amounts)

    for index in budget.choose(tool.rules, rule_prices):
        if index in unread_rules:
            continue
        rule = tool.rules[index]
        try:
            if compiled.conditions[index].is_true(variables):
                reasons.append(matched("rule", rule, f"The rule {rule.name} applies."))
        except Unevaluable:
            reasons.append(matched("rule", rule, "", unevaluable=True))
    reasons += budget.reasons()


def _assess_change(policy: Policy, call: Call) -> Assessment:
    # No hold applies: a stopped tenant must still be able to mend its policy.
    reasons = [Reason("second_admin", "review", "A change needs a second admin.")]
    if not policy.permissions.may_call(call.owner, call.tool, call.groups):
        reasons.append(Reason("not_permitted", "deny", "Only an admin may propose this."))
    return Assessment(call, policy.tools[call.tool], "supervised", reasons)


def _permission_reasons(policy: Policy, call: Call) -> list[Reason]:
    reasons = []
    if not policy.permissions.may_call(call.owner, call.tool, (), call.labels):
        reasons.append(Reason("not_permitted", "deny", "This agent may not call this tool."))
    if call.on_behalf_of and not policy.permissions.may_call(
        f"user:{call.on_behalf_of}", call.tool, (), call.labels
    ):
        message = "The person that the agent acts for may not call this tool."
        reasons.append(Reason("not_permitted", "deny", message, "on_behalf_of"))
    return reasons


def _reach_reasons(policy: Policy, call: Call) -> list[Reason]:
    """For each caller who may call the tool, but not with these labels."""
    permissions, reasons = policy.permissions, []
    callers: list[tuple[str, str | None]] = [(call.owner, None)]
    if call.on_behalf_of:
        callers.append((f"user:{call.on_behalf_of}", "on_behalf_of"))
    for principal, name in callers:
        if permissions.may_call(principal, call.tool, (), call.labels):
            continue
        if not permissions.may_call_somewhere(principal, call.tool):
            continue
        bounding = {label for _, where in permissions.holdings(principal) for label, _ in where}
        unknown = sorted(each for each in bounding if call.labels.get(each, "") is None)
        if unknown:
            message = (
                f"The label {', '.join(unknown)} cannot be evaluated, so only a role with no "
                "`where` may make this call."
            )
        elif name:
            message = "This call is out of reach of the person that the agent acts for."
        else:
            message = "This call is out of this agent's reach."
        reasons.append(Reason("not_permitted", "deny", message, name, unevaluable=bool(unknown)))
    return reasons


def _labels(tool: Tool, sources: IdSources, variables: Variables) -> Labels:
    affordable = sum(sources.prices(variables)) <= MAX_ID_STEPS
    return {
        name: source.label(variables) if affordable else None
        for name, source in zip(tool.labels, sources.expressions, strict=True)
    }


def call_variables(
    call: Call, now: datetime, plan: HistoryPlan | None, recalled: Recalled | None, **more: Any
) -> Variables:
    user, agent, facts = call.on_behalf_of or "", bare_name(call.owner), call.facts
    if plan:
        facts = plan.without_own_facts(facts) | (recalled.facts if recalled else {})
    if recalled and recalled.said is not None:
        more["said"] = recalled.said
    return Variables(args=call.arguments, facts=facts, user=user, agent=agent, now=now, **more)


def _variables(policy: Policy, call: Call, now: datetime, **more: Any) -> Variables:
    return call_variables(call, now, policy.history_plan(call.tool), call.recalled, **more)


def _ids(
    sources: IdSources, variables: Variables, skipped: list[Expression] | None = None
) -> list[str]:
    """The ids that the expressions give, but for any expression that the budget has no room for."""
    ids, steps_left = [], MAX_ID_STEPS
    for source, steps in zip(sources.expressions, sources.prices(variables), strict=True):
        if steps <= steps_left:
            steps_left -= steps
            ids += source.ids(variables)
        elif skipped is not None:
            skipped.append(source)
    return ids


def _distinct(ids: Iterable[str], known: set[str | None]) -> tuple[str, ...]:
    return tuple(each for each in dict.fromkeys(ids) if each not in known)
