"""The first Casbin matrix: which roles may call or approve which tools, and where."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from authz.ids import person
from authz.labels import (
    EVERYWHERE,
    Labels,
    Where,
    both,
    is_within,
    labels_in,
    labels_text,
    where_of,
)
from authz.policy_file import PolicyFile
from authz.terms import BUILT_IN_PREFIX, Grant, bare_name

Roles = frozenset[str]
Act = Literal["call", "approve"]


class Holding(NamedTuple):
    """A role, bounded by its own `where` and by that of each role through which it is inherited."""

    role: str
    where: Where


Holdings = frozenset[Holding]

# A `where` bounds what a role gives. What the role denies, it denies everywhere.
_MODEL = """
[request_definition]
r = holdings, tool, act, labels
[policy_definition]
p = role, patterns, act, eft
[policy_effect]
e = some(where (p_eft == allow)) && !some(where (p_eft == deny))
[matchers]
m = r.act == p.act && holds(r.holdings, p.role) && matches(r.tool, p.patterns) && \
    (p_eft == "deny" || reaches(r.holdings, p.role, r.labels))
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
    """A question that gives no `labels` is about an action that has none.

    Only roles with no `where` reach such an action, so leaving them out never allows more.
    """

    def __init__(self, file: PolicyFile) -> None:
        self._file = file
        self._inherited: dict[str, Holdings] = {}
        self._by_person: dict[str, list[str]] = {}
        for member, roles in file.members.items():
            if member.startswith("user:"):
                self._by_person.setdefault(person(member), []).extend(roles)
        self._bounding = {name for role in file.roles.values() for name in role.where}
        # Casbin's time grows with its lines, so a role has one line an act, and answers are kept.
        self._allows = lru_cache(maxsize=65536)(self._enforce)
        self._may_call = lru_cache(maxsize=65536)(self._enforce_call)
        self.holdings = lru_cache(maxsize=65536)(self._holdings)

    def may_call(
        self, principal: str, tool: str, groups: tuple[str, ...] = (), labels: Labels | None = None
    ) -> bool:
        return self._may_call(principal, tool, groups, self.bounding(labels) if labels else "")

    def may_call_somewhere(self, principal: str, tool: str, groups: tuple[str, ...] = ()) -> bool:
        """Whether there are labels with which the principal may call the tool."""
        return self._may_call(principal, tool, groups, None)

    def may_approve(
        self, principal: str, tool: str, groups: tuple[str, ...] = (), labels: Labels | None = None
    ) -> bool:
        holdings = self.holdings(principal, groups)
        return principal.startswith("user:") and self.allows(holdings, tool, "approve", labels)

    def allows(self, holdings: Holdings, tool: str, act: Act, labels: Labels | None = None) -> bool:
        return self._allows(holdings, tool, act, self.bounding(labels or {}))

    def allows_somewhere(self, holdings: Holdings, tool: str, act: Act) -> bool:
        return self._allows(holdings, tool, act, None)

    def roles(self, principal: str, groups: tuple[str, ...] = ()) -> Roles:
        """Every role that a principal has anywhere."""
        return frozenset(role for role, _ in self.holdings(principal, groups))

    def roles_at(self, principal: str, groups: tuple[str, ...], labels: Labels) -> Roles:
        """The roles of a principal that reach an action with these labels."""
        holdings = self.holdings(principal, groups)
        return frozenset(role for role, where in holdings if is_within(labels, where))

    def grants(self, holdings: Holdings, where: Where = EVERYWHERE) -> frozenset[Grant]:
        """The grants that are held with exactly this `where`."""
        roles = (self._file.roles[each.role] for each in holdings if each.where == where)
        return frozenset(grant for role in roles for grant in role.grants)

    def approval_patterns(self, holdings: Holdings, where: Where = EVERYWHERE) -> tuple[str, ...]:
        roles = (self._file.roles[each.role] for each in holdings if each.where == where)
        return tuple(sorted({pattern for role in roles for pattern in role.approve}))

    def bounding(self, labels: Labels) -> str:
        """The text of those labels that some `where` names. No other changes an answer."""
        return labels_text({name: labels[name] for name in labels if name in self._bounding})

    def with_inherited(self, names: Iterable[str]) -> Holdings:
        holdings: set[Holding] = set()
        for name in names:
            if name not in self._inherited:
                role = self._file.roles[name]
                bound, inherited = where_of(role.where), self.with_inherited(role.inherits)
                self._inherited[name] = frozenset(
                    Holding(each, both(where, bound))
                    for each, where in (*inherited, (name, EVERYWHERE))
                )
            holdings |= self._inherited[name]
        return frozenset(holdings)

    @cached_property
    def _enforcer(self) -> Any:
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
        made.add_function("holds", lambda holdings, role: role in _wheres_by_role(holdings))
        made.add_function("matches", matches)
        made.add_function("reaches", _reaches)
        return made

    def _enforce(self, holdings: Holdings, tool: str, act: Act, labels: str | None) -> bool:
        """`labels` is their text, or None for whichever labels would allow it."""
        if tool.startswith(BUILT_IN_PREFIX):
            return "admin" in self.grants(holdings)
        if labels is None:
            declared = self._file.tools[tool].labels if tool in self._file.tools else {}
            return any(
                self._allows(holdings, tool, act, labels_text(example))
                for where in {EVERYWHERE, *(each.where for each in holdings)}
                if all(name in declared and values for name, values in where)
                for example in [{name: min(values) for name, values in where}]
            )
        return bool(holdings) and bool(self._enforcer.enforce(holdings, tool, act, labels))

    def _enforce_call(
        self, principal: str, tool: str, groups: tuple[str, ...], labels: str | None
    ) -> bool:
        holdings = self.holdings(principal, groups)
        if not self._allows(holdings, tool, "call", labels):
            return False
        # An agent spells the name of the person it acts for, so a `deny` binds every spelling.
        name = person(bare_name(principal))
        if principal.startswith("user:") and (listed := self._by_person.get(name)):
            return self._allows(holdings | self.with_inherited(listed), tool, "call", labels)
        return True

    def _holdings(self, principal: str, groups: tuple[str, ...] = ()) -> Holdings:
        """What a principal holds: as a member, through a group, or by inheritance."""
        everyone = principal.removesuffix(bare_name(principal)) + "*"
        members = (principal, everyone, *(f"group:{group}" for group in groups))
        return self.with_inherited(
            role for member in members for role in self._file.members.get(member, ())
        )


def _reaches(holdings: Holdings, role: str, labels: str) -> bool:
    return any(is_within(labels_in(labels), where) for where in _wheres_by_role(holdings)[role])


@lru_cache(maxsize=4096)
def _wheres_by_role(holdings: Holdings) -> dict[str, list[Where]]:
    wheres: dict[str, list[Where]] = {}
    for role, where in holdings:
        wheres.setdefault(role, []).append(where)
    return wheres
