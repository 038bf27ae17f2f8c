"""Whom a channel speaks to, and so which actions it hears of."""

from typing import NamedTuple

from approvals import rights
from approvals.action import Action
from authz.labels import EVERYWHERE, Where, is_within
from authz.tokens import Caller
from foureyes.engine.reader import Reader
from foureyes.errors import Invalid, suggestion
from foureyes.service.actions.approvers import nobody_can_approve


class Audience(NamedTuple):
    """Each part that is given narrows it. With none, it hears of every action."""

    role: str | None = None
    where: Where = EVERYWHERE
    person: str | None = None
    groups: tuple[str, ...] = ()
    """Those of `person`."""

    def hears_of(self, reader: Reader, action: Action) -> bool:
        """Only if the role, or the person, may decide it under the policy now in force."""
        objections = (rights.objection(action, e, reader.policy) for e in self._rights(reader))
        return self.reaches(reader, action) and not (self.person and all(objections))

    def reaches(self, reader: Reader, action: Action) -> bool:
        """As `hears_of`, but a person reaches their own request too."""
        policy, tool, labels = reader.policy, action.tool, action.labels
        permissions = policy.permissions
        if self.role:
            holdings = permissions.with_inherited({self.role} & policy.file.roles.keys())
            if not permissions.allows(holdings, tool, "approve", labels):
                return False
        if self.person and not any(
            rights.reaches(each, action, policy) for each in self._rights(reader)
        ):
            return False
        return is_within(labels, self.where)

    def hears_of_stranded(self, reader: Reader, action: Action) -> bool:
        """Whether nobody can approve the action, and it is an admin's or hears of it anyway."""
        return nobody_can_approve(reader, action) and (
            self.hears_of(reader, action)
            or (self._is_admins(reader) and is_within(action.labels, self.where))
        )

    def _is_admins(self, reader: Reader) -> bool:
        permissions, roles = reader.policy.permissions, reader.policy.file.roles
        held = [permissions.with_inherited({self.role} & roles.keys())] if self.role else []
        held += [permissions.holdings(self.person, self.groups)] if self.person else []
        return all("admin" in permissions.grants(each) for each in held)

    def _rights(self, reader: Reader) -> list[rights.Right]:
        """The person's own, and those of whoever they stand in for."""
        caller = Caller(reader.tenant, self.person or "", self.groups)
        return rights.rights_of(reader.with_delegations(caller))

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
