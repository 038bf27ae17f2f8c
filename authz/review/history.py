"""Facts that can never be found, and grounded paths that lead to nothing."""

from collections.abc import Iterator

from authz.cel_syntax import Node, plain_path
from authz.errors import suggestion
from authz.expressions import expression
from authz.history_plan import USER, FactSource, Grounding, tools_matching
from authz.policy import Policy
from authz.policy_file import Tool
from authz.review.expressions import ExpressionReview
from authz.review.remarks import LIKELY_TYPO, Remark, mistake, warning
from authz.review.value_types import Described
from authz.yaml_document import Path


def history_remarks(policy: Policy, name: str, review: ExpressionReview) -> Iterator[Remark]:
    tool, path = policy.tools[name], ("tools", name)
    if not (tool.facts or tool.grounded) or (plan := policy.history_plan(name)) is None:
        return
    for fact in plan.facts:
        here = (*path, "facts", fact.name)
        yield from _unmatched(policy, (*here, "from"), fact.declared.sources)
        yield from _sources(policy, name, fact, here)
        if fact.where:
            yield from review.remarks((*here, "where"), fact.where, "boolean")
            yield from _where(tool, fact, (*here, "where"))
    for index, grounding in enumerate(plan.groundings):
        entry, patterns = (*path, "grounded", index), grounding.declared.sources or []
        yield from _unmatched(policy, (*entry, "from"), patterns, USER)
        yield from _grounded_path(name, tool, grounding, entry)
    for where, source in _sources_of_expressions(policy, name):
        yield from _facts_read(name, tool, source, where)


def _unmatched(policy: Policy, path: Path, patterns: list[str], *others: str) -> Iterator[Remark]:
    names = [*policy.file.tools, *others]
    for index, pattern in enumerate(patterns):
        if not tools_matching([pattern], names):
            message = f"no tool matches {pattern!r}.{suggestion(pattern, names)} Correct it."
            yield mistake((*path, index), message)


def _sources(policy: Policy, name: str, fact: FactSource, path: Path) -> Iterator[Remark]:
    if fact.declared.all:
        return
    if fact.tools == {name} and not fact.declared.optional:
        message = f"only {name} itself gives this fact, so no first call can run."
        yield mistake(path, f"{message} Add a look-up, or `optional: true`.")
    for source in sorted(fact.tools) if fact.chosen_by and policy.tools[name].business_id else ():
        if policy.tools[source].risk == "read" and not policy.tools[source].business_id:
            message = f"{source} has no `business_id`, so no later write outdates this fact."
            yield warning(path, f"{message} Add one.")


def _where(tool: Tool, fact: FactSource, path: Path) -> Iterator[Remark]:
    reads, names = fact.where.reads if fact.where else [], list(tool.facts)
    if not {"result", "arguments", "tool"}.intersection(variable for variable, _ in reads):
        message = "this reads neither `result` nor `arguments`, so it chooses no call."
        yield mistake(path, message + " Here `args` are those of the call being judged.")
    for later in names[names.index(fact.name) :]:
        if ("facts", later) in reads:
            message = f"{later!r} is not found yet when this is read. Move it above this fact."
            yield mistake(path, message)


def _grounded_path(name: str, tool: Tool, grounding: Grounding, path: Path) -> Iterator[Remark]:
    value = Described(tool.arguments_schema)
    for step in grounding.steps:
        if value.types == {"array"}:
            value = value.item()
        known, is_scalar = value.field_names, value.types and not value.types & {"object", "array"}
        if is_scalar or (known and step not in known):
            message = f"the schema of {name} has no {grounding.key}, so nothing is grounded."
            message += f"{suggestion(step, known)} Correct it, or add it to `properties`."
            is_sure = is_scalar or value.has_no_other_fields or suggestion(step, known, LIKELY_TYPO)
            yield Remark(path, message, bool(is_sure))
            return
        value = value.field(step)
    if value.types == {"boolean"}:
        message = "this is true or false, and only texts and numbers are grounded. Remove it."
        yield mistake(path, message)


def _sources_of_expressions(policy: Policy, name: str) -> Iterator[tuple[Path, str]]:
    tool, path = policy.tools[name], ("tools", name)
    yield from (((*path, "rules", n, "when"), rule.when) for n, rule in enumerate(tool.rules))
    yield from (((*path, "related_ids", n), each) for n, each in enumerate(tool.related_ids))
    yield from (((*path, "labels", label), each) for label, each in tool.labels.items())
    if tool.business_id:
        yield (*path, "business_id"), tool.business_id
    for index, limit in enumerate(policy.file.limits):
        if limit.sum and name in limit.tools:
            yield ("limits", index, "sum"), limit.sum


def _facts_read(name: str, tool: Tool, source: str, path: Path) -> Iterator[Remark]:
    nodes = list(expression(source, True).program.tree.walk())
    guarded = {node.value for node in nodes if node.kind == "has" and _is_facts(node.children[0])}
    guarded |= {node.children[0].value for node in nodes if node[:2] == ("call", "@in")}
    for node in nodes:
        if node.kind not in ("field", "has"):
            continue
        match plain_path(node.children[0]):
            case ("facts",) if node.value not in tool.facts:
                # Any other name is the runtime's to supply.
                if hint := suggestion(node.value, tool.facts, LIKELY_TYPO):
                    message = f"{name} takes no fact {node.value!r} from history.{hint} Correct it."
                    yield mistake(path, message)
            case ("facts",) if path[-1] == "when" and node.value not in guarded:
                if tool.facts[node.value].optional and not tool.facts[node.value].all:
                    fact = f"facts.{node.value}"
                    message = f"{fact} is optional, and this counts as matched without it."
                    yield warning(path, f"{message} Guard it with has({fact}).")
            case ("facts", held) if held in tool.facts and tool.facts[held].all:
                message = f"{held!r} has `all: true`, so it is a list."
                yield mistake(path, f"{message} Each item has `tool`, `arguments` and `result`.")


def _is_facts(node: Node) -> bool:
    return plain_path(node) == ("facts",)
