"""Settling an unknown outcome as a statement shows it. A person does so, by the usual rules."""

from typing import Literal

from pydantic import Field

from approvals.commands import Resolve
from authz.tokens import Caller
from foureyes.service.actions.lifecycle import Act
from foureyes.service.inputs import Input
from projections.filters import Id


class Settlement(Input):
    action_id: Id
    outcome: Literal["succeeded", "failed"]
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    line: int | None = Field(None, strict=False, ge=1)


def settle(caller: Caller, wanted: Settlement) -> Act:
    place = f"Line {wanted.line} of" if wanted.line else "Not in"
    comment = f"{place} the statement with SHA-256 {wanted.sha256}."
    return Act(wanted.action_id, Resolve(caller, wanted.outcome, comment))
