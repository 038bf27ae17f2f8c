"""The events that govern a tenant, and what they leave in force: policy, holds and tokens."""

from datetime import datetime
from hashlib import sha256

import msgspec

from approvals.events import Event
from authz.autonomy import Hold
from authz.policy import Meter
from authz.terms import Cap
from authz.tokens import TokenKind
from ledger.envelope import Envelope
from projections.meters import Running, start_meter
from projections.workspace import SEPARATOR, Workspace

CONTROL_KEY = "control"


class PolicyApplied(Event, frozen=True):
    TYPE = "policy.applied"
    version: int
    text: str
    meters: tuple[Meter, ...] = ()
    approved_in: str | None = None
    """The action in which two admins agreed to it. None if someone with the keys applied it."""


class HoldPlaced(Event, frozen=True):
    TYPE = "hold.placed"
    id: str
    cap: Cap
    agent: str | None = None
    tool: str | None = None


class HoldLifted(Event, frozen=True):
    TYPE = "hold.lifted"
    id: str


class TokenIssued(Event, frozen=True):
    TYPE = "token.issued"
    id: str
    principal: str
    kind: TokenKind
    expires_at: datetime
    groups: tuple[str, ...] = ()


class TokenRevoked(Event, frozen=True):
    TYPE = "token.revoked"
    id: str


class Control(msgspec.Struct, frozen=True, omit_defaults=True):
    policy_version: int = 0
    policy_seq: int = -1
    policy_digest: str = ""
    meters: dict[str, Running] = {}
    holds: tuple[Hold, ...] = ()


class PolicyVersion(msgspec.Struct):
    seq: int | None = None


class Token(msgspec.Struct, omit_defaults=True):
    """Empty for an id that was never issued."""

    principal: str = ""
    kind: TokenKind = "api"
    issued_at: datetime | None = None
    expires_at: datetime | None = None
    revoked_at: datetime | None = None


class Outcomes(msgspec.Struct):
    """The newest outcomes of an agent, or of its use of one tool: `x` a failure, `.` a success."""

    recent: str = ""


def control(workspace: Workspace) -> Control:
    return workspace.tally(CONTROL_KEY, Control)


def hold_id(seq: int) -> str:
    return f"hold_{seq}"


def token_key(token_id: str) -> str:
    return f"token{SEPARATOR}{token_id}"


def policy_key(version: int) -> str:
    return f"policy{SEPARATOR}{version}"


def outcomes_key(agent: str, tool: str | None) -> str:
    return f"outcomes{SEPARATOR}{agent}{SEPARATOR}{tool or ''}"


def policy_applied(workspace: Workspace, envelope: Envelope, event: PolicyApplied) -> None:
    before = control(workspace)
    running = {
        meter.id: before.meters.get(meter.id) or start_meter(workspace, meter, envelope)
        for meter in event.meters
    }
    digest = sha256(event.text.encode()).hexdigest()
    after = Control(event.version, envelope.seq, digest, running, before.holds)
    workspace.put_tally(CONTROL_KEY, after)
    workspace.put_tally(policy_key(event.version), PolicyVersion(envelope.seq))


def hold_placed(workspace: Workspace, envelope: Envelope, event: HoldPlaced) -> None:
    before = control(workspace)
    hold = Hold(
        event.id, envelope.seq, event.cap, envelope.actor, envelope.time, event.agent, event.tool
    )
    workspace.put_tally(CONTROL_KEY, msgspec.structs.replace(before, holds=(*before.holds, hold)))


def hold_lifted(workspace: Workspace, _envelope: Envelope, event: HoldLifted) -> None:
    before = control(workspace)
    for hold in before.holds:
        if hold.id == event.id and hold.agent and hold.placed_by.startswith("system:"):
            # A person has looked at these failures. They must not demote the agent again.
            workspace.put_tally(outcomes_key(hold.agent, hold.tool), Outcomes())
    holds = tuple(hold for hold in before.holds if hold.id != event.id)
    workspace.put_tally(CONTROL_KEY, msgspec.structs.replace(before, holds=holds))


def token_issued(workspace: Workspace, envelope: Envelope, event: TokenIssued) -> None:
    token = Token(event.principal, event.kind, envelope.time, event.expires_at)
    workspace.put_tally(token_key(event.id), token)


def token_revoked(workspace: Workspace, envelope: Envelope, event: TokenRevoked) -> None:
    token = workspace.tally(token_key(event.id), Token)
    token.revoked_at = envelope.time
    workspace.put_tally(token_key(event.id), token)
