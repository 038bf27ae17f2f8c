"""Why a call does not simply run."""

import msgspec

from authz.policy_file import Check
from authz.terms import Effect


class Reason(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One reason against a call. It cannot be erased, so it never quotes the call's values."""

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
        """What reports call it: the name of its rule or limit, or else its code."""
        return self.name if self.name and self.code in ("rule", "limit") else self.code


def matched(code: str, check: Check, message: str, *, unevaluable: bool = False) -> Reason:
    """The reason that a matched rule or limit gives. `message` is for one that has none."""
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
