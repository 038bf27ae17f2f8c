"""What one caller may see and do. `projections.visibility` turns it into SQL."""

from typing import NamedTuple, get_args

from authz.errors import Forbidden
from authz.policy import Policy
from authz.terms import Grant
from authz.tokens import Caller


class Scope(NamedTuple):
    principal: str
    grants: frozenset[Grant]
    approves: tuple[str, ...]
    """Patterns of the tools that this person may approve."""

    @property
    def sees_everything(self) -> bool:
        return "audit" in self.grants

    @property
    def may_vote(self) -> bool:
        return self.principal.startswith("user:") and bool(self.approves or "admin" in self.grants)

    def require(self, *grants: Grant) -> None:
        """Raise unless the caller has one of `grants`."""
        if not self.grants.isdisjoint(grants):
            return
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


def scope(policy: Policy, caller: Caller) -> Scope:
    if caller.holds_keys:
        return Scope(caller.principal, frozenset(get_args(Grant)), ())
    roles = policy.permissions.roles(caller.principal, caller.groups)
    grants = policy.permissions.grants(roles)
    if caller.is_agent:
        # An agent may be trusted to read or to stop things, never to change its own rules.
        return Scope(caller.principal, grants - {"admin"}, ())
    return Scope(caller.principal, grants, policy.permissions.approval_patterns(roles))
