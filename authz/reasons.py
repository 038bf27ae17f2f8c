"""Why a call does not simply run."""

import msgspec

from authz.policy_file import Check
from authz.terms import Effect


class Reason(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Kept in the envelope forever, so it never quotes arguments, facts or results."""

    code: str
    effect: Effect
    message: str
    name: str | None = None
    approvers: str | None = None
    quorum: int = 1
    action_id: str | None = None
    unevaluable: bool = False

    @property
    def label(self) -> str:
        """A rule or limit goes by its name, and any other reason by its code."""
        return self.name if self.name and self.code in ("rule", "limit") else self.code


def matched(code: str, check: Check, message: str, *, unevaluable: bool = False) -> Reason:
    """The reason that a rule or limit gives. `message` serves where it has none of its own."""
    if unevaluable:
        message = (
            f"The {code} {check.name} counts as matched, because a value that it needs is "
            "missing, of the wrong type or out of range."
        )
    elif check.message:
        message = check.message
    return Reason(
        code, check.then, message, check.name, check.approvers, check.quorum, None, unevaluable
    )
