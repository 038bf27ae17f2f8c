"""Tools, rules, limits and tiers that do not restrict what they seem to."""

from collections.abc import Iterator

from authz.errors import suggestion
from authz.expressions import expression
from authz.policy import Policy
from authz.policy_file import AgentRollout, Tool
from authz.review.expressions import ExpressionReview, value_without_a_call
from authz.review.history import history_remarks
from authz.review.remarks import LIKELY_TYPO, Remark, mistake, warning
from authz.review.value_types import Described
from authz.terms import TIERS
from authz.yaml_document import Path

_ID_TYPES = ("string", "number", "array")


def tool_remarks(policy: Policy) -> Iterator[Remark]:
    agents = [] if "agent:*" in policy.file.members else policy.agents
    reviews = {
        name: ExpressionReview(name, tool.arguments_schema, agents)
        for name, tool in policy.file.tools.items()
    }
    for name, tool in policy.file.tools.items():
        yield from _expressions(("tools", name), tool, reviews[name])
        yield from _settings(policy, name, tool)
        yield from history_remarks(policy, name, reviews[name])
    for index, limit in enumerate(policy.file.limits):
        if limit.sum:
            path, summed = ("limits", index, "sum"), expression(limit.sum)
            for name in limit.tools:
                yield from reviews[name].remarks(path, summed, "number")
            if not summed.reads and not value_without_a_call(expression(f"({limit.sum}\n) > 0")):
                yield mistake(
                    path, "this adds up nothing. Name a field, or remove it to count calls."
                )
    for agent, rollout in policy.file.rollout.items():
        yield from _rollout(policy, agent, rollout)


def missing_business_ids(policy: Policy) -> Iterator[Remark]:
    for name, tool in policy.file.tools.items():
        guarded_by_id = tool.risk in ("medium", "high") and tool.duplicates == "business_id"
        if guarded_by_id and not tool.business_id:
            yield warning(
                ("tools", name),
                "has no `business_id`, so unless the caller sends one, a reworded repeat is not "
                "seen as a duplicate. Add one, or accept that with `duplicates: arguments`.",
            )


def _expressions(path: Path, tool: Tool, review: ExpressionReview) -> Iterator[Remark]:
    for index, rule in enumerate(tool.rules):
        where, when = (*path, "rules", index, "when"), expression(rule.when)
        yield from review.remarks(where, when, "boolean")
        if not when.reads and not value_without_a_call(when):
            yield mistake(where, "this is never true. Correct the rule, or comment it out.")
    if tool.business_id:
        yield from review.remarks((*path, "business_id"), expression(tool.business_id), *_ID_TYPES)
    for name, source in tool.labels.items():
        where = (*path, "labels", name)
        yield from review.remarks(where, expression(source), *_ID_TYPES, "boolean")
    for index, source in enumerate(tool.related_ids):
        where = (*path, "related_ids", index)
        yield from review.remarks(where, expression(source, True), *_ID_TYPES)


def _settings(policy: Policy, name: str, tool: Tool) -> Iterator[Remark]:
    checks = [*tool.rules, *(limit for limit, _ in policy.limits.get(name, ()))]
    if tool.risk == "read" and tool.quorum > 1 and all(each.then != "review" for each in checks):
        message = "a read runs with no review, so nobody votes. Raise the `risk`, or add a rule."
        yield mistake(("tools", name, "quorum"), message)
    known = Described(tool.arguments_schema).field_names
    for index, field in enumerate(tool.editable):
        if known and field not in known:
            message = f"the schema has no {field!r}.{suggestion(field, known)}"
            yield warning(("tools", name, "editable", index), message)


def _rollout(policy: Policy, agent: str, rollout: AgentRollout) -> Iterator[Remark]:
    if f"agent:{agent}" not in policy.file.members:
        unlisted = [each for each in policy.agents if each not in policy.file.rollout]
        if hint := suggestion(agent, unlisted, LIKELY_TYPO):
            message = (
                f"`members` has no such agent.{hint} Correct it, or add `agent:{agent}` there."
            )
            yield mistake(("rollout", agent), message)
            return
    if not policy.permissions.roles(f"agent:{agent}"):
        yield warning(("rollout", agent), f"has no role. Add `agent:{agent}` to `members`.")
    for name, entry in rollout.tools.items():
        path = ("rollout", agent, "tools", name)
        lowers = TIERS.index(entry.tier) < TIERS.index(rollout.tier)
        if policy.tools[name].risk == "read" and (lowers or entry.demote):
            yield mistake(path, "a read runs at every tier. Raise its `risk`, or add a rule.")
        elif lowers and entry.percent < 100:
            yield Remark(
                (*path, "percent"),
                f"the other {100 - entry.percent:f}% of its calls get the agent's higher tier, "
                f"{rollout.tier}. Remove `percent` to lower them all.",
                is_mistake=entry.percent == 0,
            )
