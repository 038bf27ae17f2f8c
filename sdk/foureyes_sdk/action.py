"""An action, as the server describes it."""

from datetime import datetime
from typing import Any

import msgspec


class Action(msgspec.Struct, frozen=True, kw_only=True):
    """One tool call that an agent proposed, and what has become of it."""

    id: str
    status: str
    tool: str
    request_id: str
    message: str = ""
    execute: bool = False
    claim_id: str | None = None
    grant: str | None = None
    """For a tool with a `grant`, while it runs: the JWT for the system that does the work."""
    revision: int = 1
    risk: str | None = None
    conversation_id: str | None = None
    on_behalf_of: str | None = None
    business_id: str | None = None
    arguments: dict[str, Any] | None = None
    reasons: list[dict[str, Any]] = msgspec.field(default_factory=list)
    votes: list[dict[str, Any]] = msgspec.field(default_factory=list)
    result: Any = None
    edited: bool = False
    erased: bool = False
    resolved_by: str | None = None
    updated_at: datetime | None = None
    expires_at: datetime | None = None
    lease_seconds: float | None = None
    labels: dict[str, str | None] = msgspec.field(default_factory=dict)
    nobody_can_approve: bool = False

    def __repr__(self) -> str:
        # Actions end up in logs and tracebacks; arguments, claim id and grant should not.
        return f"Action(id={self.id!r}, tool={self.tool!r}, status={self.status!r})"
