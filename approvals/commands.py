"""What callers ask of an action."""

from typing import Any, Literal

import msgspec

from approvals.action import Action, Outcome, Verdict
from authz.assess import Call
from authz.tokens import Caller


class Propose(msgspec.Struct, gc=False):
    call: Call
    """Already identified: its ids are the ones that the policy takes from it."""
    idempotency_key: str
    reason: str | None = None
    compensates: str | None = None
    callback_url: str | None = None
    claim_id: str | None = None
    """If set, the action is claimed in the same step when the policy lets it run."""
    sent_ids: tuple[str, ...] = ()
    """Those of the call's related ids that the caller named."""


class Vote(msgspec.Struct, gc=False):
    by: Caller
    decision: Verdict
    revision: int
    comment: str | None = None
    arguments: dict[str, Any] | None = None
    channel: str | None = None


class Withdraw(msgspec.Struct, gc=False):
    """A person takes back their approval."""

    by: Caller
    comment: str | None = None


class Take(msgspec.Struct, gc=False):
    by: Caller
    over: bool = False
    """Even if a colleague has it."""


class Release(msgspec.Struct, gc=False):
    by: Caller


class Claim(msgspec.Struct, gc=False):
    arguments: dict[str, Any]
    claim_id: str
    facts: dict[str, Any] | None = None
    predates_edit: bool = False
    """The claim was sent before an edit, so other arguments are no evidence against the agent."""


class Restate(msgspec.Struct, gc=False):
    """The runtime says what the facts are now."""

    facts: dict[str, Any]


class Heartbeat(msgspec.Struct, gc=False):
    claim_id: str


class Report(msgspec.Struct, gc=False):
    claim_id: str
    outcome: Outcome
    result: Any = None
    duration_ms: float | None = None


class Resolve(msgspec.Struct, gc=False):
    by: Caller
    outcome: Literal["succeeded", "failed"]
    comment: str


class Cancel(msgspec.Struct, gc=False):
    by: Caller
    comment: str | None = None


class Lapse(msgspec.Struct, gc=False):
    """Asks for nothing but that a passed deadline, or the end of a hold, take effect."""


Command = (
    Vote
    | Withdraw
    | Take
    | Release
    | Claim
    | Restate
    | Heartbeat
    | Report
    | Resolve
    | Cancel
    | Lapse
)


def call_of(
    action: Action,
    arguments: dict[str, Any],
    facts: dict[str, Any],
    newer_facts: dict[str, Any] | None = None,
) -> Call:
    return Call(
        action.owner,
        action.tool,
        arguments,
        action.request_id,
        facts,
        action.on_behalf_of,
        action.business_id,
        action.related_ids,
        action.groups,
        action.more_business_ids,
        newer_facts,
        conversation_id=action.conversation_id,
        labels=action.labels,
        model=action.model,
        prompt_version=action.prompt_version,
    )
