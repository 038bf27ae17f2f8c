"""Whom a channel speaks to, and so which actions it hears of."""

from typing import NamedTuple

from approvals import votes
from approvals.action import Action
from authz.labels import EVERYWHERE, Where, is_within
from foureyes.engine.reader import Reader
from foureyes.errors import Forbidden, Invalid, suggestion


class Audience(NamedTuple):
    """Each part that is given narrows it. With none, it hears of every action."""

    role: str | None = None
    where: Where = EVERYWHERE
    person: str | None = None
    groups: tuple[str, ...] = ()
    """Those of `person`."""

    def hears_of(self, reader: Reader, action: Action) -> bool:
        """Only if the role, or the person, may decide it under the policy now in force."""
        return self.reaches(reader, action) and not self._objection(reader, action)

    def reaches(self, reader: Reader, action: Action) -> bool:
        """As `hears_of`, but a person reaches their own request too."""
        policy, tool, labels = reader.policy, action.tool, action.labels
        permissions = policy.permissions
        if self.role:
            holdings = permissions.with_inherited({self.role} & policy.file.roles.keys())
            if not permissions.allows(holdings, tool, "approve", labels):
                return False
        if self.person and self._objection(reader, action):
            return is_within(labels, self.where) and permissions.may_approve(
                self.person, tool, self.groups, labels
            )
        return is_within(labels, self.where)

    def _objection(self, reader: Reader, action: Action) -> Forbidden | None:
        return (
            votes.objection(action, self.person, self.groups, reader.policy)
            if self.person
            else None
        )

    def check(self, reader: Reader) -> None:
        """Raises `Invalid` for a name that the policy lacks, with which nothing would be heard."""
        file = reader.policy.file
        labels = {name for tool in file.tools.values() for name in tool.labels}
        unknown = [("label", name, labels) for name, _ in self.where if name not in labels]
        if self.role and self.role not in file.roles:
            unknown.append(("role", self.role, set(file.roles)))
        for kind, name, known in unknown:
            raise Invalid(
                "bad_setting",
                f"The policy has no {kind} {name}.{suggestion(name, known)} "
                "Correct the file that FOUREYES_CHANNELS names.",
            )
