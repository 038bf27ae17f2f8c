"""A policy, compiled once for all the decisions made under it."""

from datetime import timedelta
from functools import cached_property
from hashlib import sha256

import jsonschema_rs
import msgspec

from authz.permissions import Permissions
from authz.policy_file import Limit, PolicyFile, Tool
from authz.schemas import compile_schema
from authz.terms import BUILT_IN_TOOLS, Per, bare_name

_BUILT_IN = Tool.model_validate({"risk": "high", "expires_after": "72h", "breaker": "none"})


class Meter(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a limit totals. A limit that is renamed, or given another `max`, keeps its meter."""

    id: str
    tools: tuple[str, ...]
    per: Per
    sum: str | None = None
    window_ms: int | None = None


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
        self._validators: dict[str, jsonschema_rs.Validator] = {}

    @cached_property
    def permissions(self) -> Permissions:
        return Permissions(self.file)

    @cached_property
    def agents(self) -> list[str]:
        """The bare names of those that it names."""
        members = (bare_name(each) for each in self.file.members if each.startswith("agent:"))
        return sorted({*members, *self.file.rollout} - {"*"})

    def validator(self, tool: str) -> jsonschema_rs.Validator | None:
        if tool not in self._validators:
            if (schema := self.tools[tool].arguments_schema) is None:
                return None
            self._validators[tool] = compile_schema(schema)
        return self._validators[tool]


def _meter(limit: Limit) -> Meter:
    window_ms = limit.window // timedelta(milliseconds=1) if limit.window else None
    shape = (tuple(sorted(set(limit.tools))), limit.per, limit.sum, window_ms)
    return Meter(sha256(msgspec.json.encode(shape)).hexdigest()[:12], *shape)


NO_POLICY = Policy("", PolicyFile())
"""In force until the first policy is applied: it lists no tool, so nothing runs."""
