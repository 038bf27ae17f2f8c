"""The first Casbin matrix: which roles may call or approve which tools."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any, Literal

from authz.ids import person
from authz.policy_file import PolicyFile
from authz.terms import BUILT_IN_PREFIX, Grant, bare_name

Roles = frozenset[str]
Act = Literal["call", "approve"]

_MODEL = """
[request_definition]
r = roles, tool, act
[policy_definition]
p = role, patterns, act, eft
[policy_effect]
e = some(where (p_eft == allow)) && !some(where (p_eft == deny))
[matchers]
m = r.act == p.act && holds(r.roles, p.role) && matches(r.tool, p.patterns)
"""


def enforcer(model: str, lines: Iterable[list[str]]) -> Any:
    import casbin  # Slow to import, and most commands decide nothing.

    made = casbin.Enforcer(casbin.Enforcer.new_model(text=model))
    for line in lines:
        made.add_policy(*line)
    return made


def matches(tool: str, patterns: str) -> bool:
    """Whether any pattern, one a line, fits the whole name. `*` is the only wildcard."""
    return _matcher(patterns)(tool)


@lru_cache(maxsize=4096)
def _matcher(patterns: str) -> Callable[[str], bool]:
    names = set(patterns.split("\n"))
    wild = [fnmatch.translate(re.sub(r"[?[]", r"[\g<0>]", name)) for name in names if "*" in name]
    fits = re.compile("|".join(wild) or "(?!)").match
    return lambda tool: tool in names or fits(tool) is not None


class Permissions:
    def __init__(self, file: PolicyFile) -> None:
        self._file = file
        self._inherited: dict[str, Roles] = {}
        self._by_person: dict[str, list[str]] = {}
        for member, roles in file.members.items():
            if member.startswith("user:"):
                self._by_person.setdefault(person(member), []).extend(roles)
        self.allows = lru_cache(maxsize=65536)(self._allows)
        self.may_call = lru_cache(maxsize=65536)(self._may_call)
        self.roles = lru_cache(maxsize=65536)(self._roles)

    @cached_property
    def _enforcer(self) -> Any:
        # Casbin's time grows with its lines, so a role has one line an act, and answers are kept.
        lines = (
            [name, "\n".join(patterns), act, effect]
            for name, role in self._file.roles.items()
            for patterns, act, effect in (
                (role.call, "call", "allow"),
                (role.deny, "call", "deny"),
                (role.approve, "approve", "allow"),
            )
            if patterns
        )
        made = enforcer(_MODEL, lines)
        made.add_function("holds", lambda roles, role: role in roles)
        made.add_function("matches", matches)
        return made

    def _may_call(self, principal: str, tool: str, groups: tuple[str, ...] = ()) -> bool:
        roles = self.roles(principal, groups)
        if not self.allows(roles, tool, "call"):
            return False
        # An agent spells the name of the person it acts for, so a `deny` binds every spelling.
        name = person(bare_name(principal))
        if principal.startswith("user:") and (listed := self._by_person.get(name)):
            return self.allows(roles | self.with_inherited(listed), tool, "call")
        return True

    def may_approve(self, principal: str, tool: str, groups: tuple[str, ...] = ()) -> bool:
        roles = self.roles(principal, groups)
        return principal.startswith("user:") and self.allows(roles, tool, "approve")

    def grants(self, roles: Roles) -> frozenset[Grant]:
        return frozenset(grant for name in roles for grant in self._file.roles[name].grants)

    def approval_patterns(self, roles: Roles) -> tuple[str, ...]:
        return tuple(sorted({each for name in roles for each in self._file.roles[name].approve}))

    def _allows(self, roles: Roles, tool: str, act: Act) -> bool:
        if tool.startswith(BUILT_IN_PREFIX):
            return "admin" in self.grants(roles)
        return bool(roles) and bool(self._enforcer.enforce(roles, tool, act))

    def _roles(self, principal: str, groups: tuple[str, ...] = ()) -> Roles:
        """Every role that a principal has: as a member, through a group, or by inheritance."""
        everyone = principal.removesuffix(bare_name(principal)) + "*"
        members = (principal, everyone, *(f"group:{group}" for group in groups))
        return self.with_inherited(
            role for member in members for role in self._file.members.get(member, ())
        )

    def with_inherited(self, names: Iterable[str]) -> Roles:
        roles: set[str] = set()
        for name in names:
            if name not in self._inherited:
                parents = self._file.roles[name].inherits
                self._inherited[name] = self.with_inherited(parents) | {name}
            roles |= self._inherited[name]
        return frozenset(roles)
