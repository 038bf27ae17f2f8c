"""Which keys sign a tenant's grants. The log has their ids, and never the keys."""

from datetime import datetime

from msgspec.structs import replace

from authz.policy_file import MAX_GRANT_LIFETIME
from ledger.envelope import Envelope
from projections.control import IN_FORCE, InForce
from projections.events import GrantKeyRotated
from projections.workspace import Workspace


def grant_key_rotated(workspace: Workspace, envelope: Envelope, event: GrantKeyRotated) -> None:
    before, now = workspace.get(IN_FORCE), envelope.time
    older = {before.grant_key: now + MAX_GRANT_LIFETIME, **older_keys(before, now)}
    after = replace(before, grant_key=event.id, older_grant_keys={} if event.retires else older)
    workspace.put(IN_FORCE, "", after)


def older_keys(in_force: InForce, now: datetime) -> dict[str, datetime]:
    """The replaced keys whose grants may not have expired yet, newest first."""
    return {key: until for key, until in in_force.older_grant_keys.items() if until > now}
