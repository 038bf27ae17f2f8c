"""What is in force in a tenant: its policy, holds and tokens."""

from datetime import datetime
from hashlib import sha256

import msgspec

from approvals.action import Action
from authz.autonomy import Hold
from authz.terms import bare_name
from authz.tokens import TokenKind
from ledger.envelope import Envelope
from projections.events import HoldLifted, HoldPlaced, PolicyApplied, TokenIssued, TokenRevoked
from projections.meters import Running, start_meter
from projections.summaries import SEPARATOR, Kind
from projections.workspace import Workspace


class InForce(msgspec.Struct, frozen=True, omit_defaults=True):
    policy_version: int = 0
    policy_seq: int = -1
    policy_digest: str = ""
    meters: dict[str, Running] = {}
    holds: tuple[Hold, ...] = ()
    masks: dict[str, dict[str, int | None]] = {}
    """By tool, each path that was ever masked, with the seq of the policy that dropped it."""
    has_labels: bool = False
    grant_key: str = ""
    """The id of the key that signs grants. The first key's is empty."""
    older_grant_keys: dict[str, datetime] = {}
    """By id, until when each key that was replaced is still published."""


class PolicyVersion(msgspec.Struct):
    seq: int | None = None


class Token(msgspec.Struct, omit_defaults=True):
    """Empty for an id that was never issued."""

    principal: str = ""
    kind: TokenKind = "api"
    issued_at: datetime | None = None
    expires_at: datetime | None = None
    revoked_at: datetime | None = None
    account: str | None = None
    groups: tuple[str, ...] = ()
    """Kept only with a chat account. Every other token carries its own."""


class Outcomes(msgspec.Struct):
    """The newest outcomes of an agent, or of its use of one tool: `x` a failure, `.` a success."""

    recent: str = ""


IN_FORCE = Kind("in_force", InForce, steady=True)
POLICY_VERSIONS = Kind("policy", PolicyVersion, steady=True)
"""By the version's number."""
TOKENS = Kind("token", Token, steady=True)
"""By the token's id."""
OUTCOMES = Kind("outcomes", Outcomes)
"""By `outcomes_key`, or by `ratings_key`, where a failure is a spot check that was rejected."""


def hold_id(seq: int) -> str:
    return f"hold_{seq}"


def outcomes_key(agent: str, tool: str | None) -> str:
    return f"{agent}{SEPARATOR}{tool or ''}"


def outcomes_keys(action: Action) -> list[str]:
    """Where an action's outcome counts: for its tool and, unless it is a read, for its agent."""
    # Reads are most of an agent's calls, and would hide the failures of those that matter.
    tools = (action.tool,) if action.decision.risk == "read" else (action.tool, None)
    return [outcomes_key(bare_name(action.owner), tool) for tool in tools]


def ratings_key(agent: str, tool: str | None) -> str:
    """Spot checks are few, so they are kept apart from outcomes, which would drown them."""
    return f"{outcomes_key(agent, tool)}{SEPARATOR}rated"


def ratings_keys(action: Action) -> list[str]:
    return [ratings_key(bare_name(action.owner), tool) for tool in (action.tool, None)]


def policy_applied(workspace: Workspace, envelope: Envelope, event: PolicyApplied) -> None:
    before = workspace.get(IN_FORCE)
    running = {
        meter.id: before.meters.get(meter.id) or start_meter(workspace, meter, envelope)
        for meter in event.meters
    }
    digest = sha256(event.text.encode()).hexdigest()
    masks: dict[str, dict[str, int | None]] = {
        tool: {path: end or envelope.seq for path, end in paths.items()}
        for tool, paths in before.masks.items()
    }
    for tool, in_force in (event.masks or {}).items():
        masks.setdefault(tool, {}).update(dict.fromkeys(in_force))
    after = msgspec.structs.replace(
        before,
        policy_version=event.version,
        policy_seq=envelope.seq,
        policy_digest=digest,
        meters=running,
        masks=masks,
        has_labels=event.has_labels,
    )
    workspace.put(IN_FORCE, "", after)
    workspace.put(POLICY_VERSIONS, str(event.version), PolicyVersion(envelope.seq))


def hold_placed(workspace: Workspace, envelope: Envelope, event: HoldPlaced) -> None:
    before = workspace.get(IN_FORCE)
    hold = Hold(
        event.id, envelope.seq, event.cap, envelope.actor, envelope.time, event.agent, event.tool
    )
    workspace.put(IN_FORCE, "", msgspec.structs.replace(before, holds=(*before.holds, hold)))


def hold_lifted(workspace: Workspace, _envelope: Envelope, event: HoldLifted) -> None:
    before = workspace.get(IN_FORCE)
    for hold in before.holds:
        if hold.id == event.id and hold.agent and hold.placed_by.startswith("system:"):
            # A person has looked at these failures. They must not demote the agent again.
            workspace.put(OUTCOMES, outcomes_key(hold.agent, hold.tool), Outcomes())
            if workspace.get(OUTCOMES, key := ratings_key(hold.agent, hold.tool)).recent:
                workspace.put(OUTCOMES, key, Outcomes())
    holds = tuple(hold for hold in before.holds if hold.id != event.id)
    workspace.put(IN_FORCE, "", msgspec.structs.replace(before, holds=holds))


def token_issued(workspace: Workspace, envelope: Envelope, event: TokenIssued) -> None:
    token = Token(event.principal, event.kind, envelope.time, event.expires_at)
    if event.account:
        token.account, token.groups = event.account, event.groups
    workspace.put(TOKENS, event.id, token)


def token_revoked(workspace: Workspace, envelope: Envelope, event: TokenRevoked) -> None:
    token = workspace.get(TOKENS, event.id)
    token.revoked_at = envelope.time
    workspace.put(TOKENS, event.id, token)
