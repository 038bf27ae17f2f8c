"""What one caller may see and do. `projections.visibility` turns it into SQL."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, get_args

from authz.errors import Forbidden
from authz.labels import EVERYWHERE, Labels, Where, both, describe, is_within
from authz.policy import Policy
from authz.terms import Grant
from authz.tokens import Caller

WHOLE_TENANT: frozenset[Grant] = frozenset({"admin", "halt"})
"""A policy or a hold binds every region, so a role with a `where` gives neither grant."""


class Reach(NamedTuple):
    """What the roles that have one `where` give within it."""

    where: Where
    grants: frozenset[Grant]
    approves: tuple[str, ...]


class Scope(NamedTuple):
    """`grants` and `approves` hold everywhere. What a `where` bounds is only in `reaches`."""

    principal: str
    grants: frozenset[Grant]
    approves: tuple[str, ...]
    """Patterns of the tools that this person may approve."""
    reaches: tuple[Reach, ...] = ()
    parts: tuple["Scope", ...] = ()
    """For a stand-in, what this is the sum of: their own scope, and what each lender lent."""

    @property
    def sees_everything(self) -> bool:
        return "audit" in self.grants

    @property
    def may_vote(self) -> bool:
        return self.principal.startswith("user:") and (
            self.approves_somewhere or "admin" in self.grants
        )

    @property
    def approves_somewhere(self) -> bool:
        return bool(self.approves) or any(reach.approves for reach in self.reaches)

    @property
    def audits(self) -> bool:
        """Everywhere, or within a `where`."""
        return self.sees_everything or bool(self.wheres("audit"))

    @property
    def wheres_seen(self) -> list[Where]:
        """Those within which the caller audits or approves."""
        return [each.where for each in self.reaches if each.approves or "audit" in each.grants]

    @property
    def as_auditor(self) -> "Scope":
        """What the audit grant alone shows. Only that may be exported."""
        return self if self.sees_everything else auditor_of(self.principal, self.wheres("audit"))

    def wheres(self, grant: Grant) -> list[Where]:
        return [reach.where for reach in self.reaches if grant in reach.grants]

    def has(self, grant: Grant, labels: Labels) -> bool:
        """Whether the caller has the grant for an action with these labels."""
        return grant in self.grants or any(is_within(labels, each) for each in self.wheres(grant))

    def has_throughout(self, grant: Grant, where: Where) -> bool:
        """Whether one role of the caller's gives the grant for all that is within `where`."""
        return grant in self.grants or any(
            both(where, each) == where for each in self.wheres(grant)
        )

    def require_somewhere(self, *grants: Grant) -> None:
        """As `require`, but `audit` within a `where` will do. The answer must keep to that."""
        if not self.wheres("audit"):
            self.require(*grants)

    def require(self, *grants: Grant) -> None:
        """Raise unless the caller has one of `grants` everywhere."""
        if not self.grants.isdisjoint(grants):
            return
        if bounded := [where for grant in grants for where in self.wheres(grant)]:
            raise Forbidden(
                "forbidden",
                f"This concerns the whole tenant, and your grant holds only for "
                f"{describe(bounded[0])}. Ask someone whose role has no `where`.",
            )
        remedy = "An admin can add it to a role in the policy."
        if self.principal.startswith("agent:") and "admin" in grants:
            if len(grants) == 1:
                raise Forbidden(
                    "forbidden",
                    f"Only a person may do this, and {self.principal} is an agent. An agent never "
                    "gets the admin grant, whatever its roles. Use the token of a `user:` admin.",
                )
            grants = tuple(grant for grant in grants if grant != "admin")
            remedy += " The admin grant would do for a person, but an agent never gets it."
        needed = " or ".join(grants)
        raise Forbidden(
            "forbidden", f"This needs the {needed} grant, which {self.principal} lacks. {remedy}"
        )


def auditor_of(principal: str, wheres: Iterable[Where]) -> Scope:
    reaches = tuple(Reach(where, frozenset({"audit"}), ()) for where in wheres)
    return Scope(principal, frozenset(), (), reaches)


def scope(policy: Policy, caller: Caller) -> Scope:
    if caller.holds_keys:
        return Scope(caller.principal, frozenset(get_args(Grant)), ())
    own = _scope(policy, caller.principal, caller.groups)
    if not caller.delegations:
        return own
    lenders = (_scope(policy, each.lender, each.groups) for each in caller.delegations)
    parts = (own, *map(_lent, lenders))
    approves = tuple(sorted({pattern for part in parts for pattern in part.approves}))
    reaches = tuple(dict.fromkeys(reach for part in parts for reach in part.reaches))
    return Scope(own.principal, own.grants, approves, reaches, parts)


def _lent(lender: Scope) -> Scope:
    """What they may approve, and where. No grant is lent."""
    reaches = (each._replace(grants=frozenset()) for each in lender.reaches if each.approves)
    return Scope(lender.principal, frozenset(), lender.approves, tuple(reaches))


@lru_cache(maxsize=4096)
def _scope(policy: Policy, principal: str, groups: tuple[str, ...]) -> Scope:
    permissions, is_agent = policy.permissions, principal.startswith("agent:")
    holdings = permissions.holdings(principal, groups)

    def given(where: Where) -> Reach:
        grants = permissions.grants(holdings, where) - (WHOLE_TENANT if where else set())
        if is_agent:
            # An agent may be trusted to read or to stop things, never to change its own rules.
            return Reach(where, grants - {"admin", "reveal"}, ())
        return Reach(where, grants, permissions.approval_patterns(holdings, where))

    # A role that inherits from another region's has a `where` that nothing fits.
    wheres = {where for _, where in holdings if where and all(values for _, values in where)}
    reaches = (each for each in map(given, sorted(wheres, key=describe)) if any(each[1:]))
    _, grants, approves = given(EVERYWHERE)
    return Scope(principal, grants, approves, tuple(reaches))
