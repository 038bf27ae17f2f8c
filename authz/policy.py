"""A policy, compiled once for all the decisions made under it."""

from datetime import timedelta
from functools import cached_property
from hashlib import sha256

import msgspec

from authz.expressions import Expression, Prices, expression
from authz.history_plan import HistoryPlan, tools_matching
from authz.masks import moved, places_of_fact
from authz.permissions import Permissions
from authz.policy_file import Limit, PolicyFile, Tool
from authz.schemas import Schema
from authz.terms import BUILT_IN_TOOLS, Per, bare_name

_BUILT_IN = Tool.model_validate({"risk": "high", "expires_after": "72h", "breaker": "none"})


class Meter(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a limit totals. A limit that is renamed, or given another `max`, keeps its meter."""

    id: str
    tools: tuple[str, ...]
    per: Per
    sum: str | None = None
    window_ms: int | None = None


class IdSources:
    """Expressions that give ids or labels."""

    def __init__(self, expressions: list[Expression]) -> None:
        self.expressions, self.prices = expressions, Prices(expressions)


class CompiledTool:
    """A tool's schema and expressions, ready to run. The lists follow its rules and its limits."""

    def __init__(self, tool: Tool, limits: list[tuple[Limit, Meter]]) -> None:
        self.schema = None if tool.arguments_schema is None else Schema(tool.arguments_schema)
        self.conditions = [expression(rule.when) for rule in tool.rules]
        self.limits = [limit for limit, _ in limits]
        self.meters = [meter for _, meter in limits]
        self.sums = [expression(limit.sum) if limit.sum else None for limit in self.limits]
        self.condition_prices, self.sum_prices = Prices(self.conditions), Prices(self.sums)
        related = [expression(source, True) for source in tool.related_ids]
        self.business_id = IdSources([expression(tool.business_id)] if tool.business_id else [])
        self.labels = IdSources([expression(source) for source in tool.labels.values()])
        self.call_ids = IdSources([each for each in related if not each.uses_result])
        self.result_ids = IdSources([each for each in related if each.uses_result])
        self.expressions = [*self.conditions, *filter(None, self.sums), *related]
        self.expressions += [*self.business_id.expressions, *self.labels.expressions]


class Policy:
    def __init__(self, text: str, file: PolicyFile) -> None:
        self.text = text
        self.file = file
        self.tools = file.tools | dict.fromkeys(BUILT_IN_TOOLS, _BUILT_IN)
        self.limits: dict[str, list[tuple[Limit, Meter]]] = {}
        self.meters: dict[str, Meter] = {}
        for limit in file.limits:
            meter = _meter(limit)
            self.meters[meter.id] = meter
            for tool in meter.tools:
                self.limits.setdefault(tool, []).append((limit, meter))
        self._compiled: dict[str, CompiledTool] = {}
        self._plans: dict[str, HistoryPlan | None] = {}

    @cached_property
    def permissions(self) -> Permissions:
        return Permissions(self.file)

    @cached_property
    def agents(self) -> list[str]:
        """The agents that the policy names, without the `agent:` prefix."""
        members = (bare_name(each) for each in self.file.members if each.startswith("agent:"))
        return sorted({*members, *self.file.rollout} - {"*"})

    @cached_property
    def masks(self) -> dict[str, tuple[str, ...]]:
        """By tool, the paths that are masked. A fact and its source share their masks."""
        tools = self.file.tools
        masks = {name: dict.fromkeys(tool.mask) for name, tool in tools.items()}
        sources = [
            (name, source, places_of_fact(fact_name, is_list=fact.all))
            for name, tool in (tools.items() if any(masks.values()) else ())
            for fact_name, fact in tool.facts.items()
            for source in tools_matching(fact.sources, tools)
        ]
        for name, source, places in sources:
            for in_facts, in_source in places:
                masks[source] |= moved(tools[name].mask, in_facts, in_source)
        for name, source, places in sources:
            for in_facts, in_source in places:
                masks[name] |= moved(masks[source], in_source, in_facts)
        return {name: tuple(paths) for name, paths in masks.items() if paths}

    @cached_property
    def signs_grants(self) -> bool:
        return any(tool.grant for tool in self.file.tools.values())

    @cached_property
    def write_tools(self) -> list[str]:
        return [name for name, tool in self.file.tools.items() if tool.risk != "read"]

    @cached_property
    def reads_history(self) -> bool:
        return any(map(self.history_plan, self.file.tools))

    def history_plan(self, name: str) -> HistoryPlan | None:
        """None for a tool that takes nothing from history."""
        if name not in self._plans and name in self.tools:
            plan = HistoryPlan(self.tools[name], self.file.tools, self.compiled(name).expressions)
            self._plans[name] = plan or None
        return self._plans.get(name)

    def result_ids_read_history(self, name: str) -> bool:
        sources = self.compiled(name).result_ids.expressions if self.history_plan(name) else ()
        return any(variable in ("facts", "said") for each in sources for variable, _ in each.reads)

    def compiled(self, name: str) -> CompiledTool:
        if name not in self._compiled:
            self._compiled[name] = CompiledTool(self.tools[name], self.limits.get(name, []))
        return self._compiled[name]


def _meter(limit: Limit) -> Meter:
    window_ms = limit.window // timedelta(milliseconds=1) if limit.window else None
    shape = (tuple(sorted(set(limit.tools))), limit.per, limit.sum, window_ms)
    return Meter(sha256(msgspec.json.encode(shape)).hexdigest()[:12], *shape)


NO_POLICY = Policy("", PolicyFile())
"""In force until the first policy is applied: it lists no tool, so nothing runs."""
