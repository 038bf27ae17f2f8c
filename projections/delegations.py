"""Who stands in for whom. Those that have ended are only in the log."""

import msgspec

from authz.delegation import Delegation
from ledger.envelope import Envelope
from projections.events import DelegationEnded, DelegationStarted
from projections.summaries import Kind
from projections.workspace import Workspace


class Borrowed(msgspec.Struct, frozen=True):
    delegations: tuple[Delegation, ...] = ()
    """Oldest first. Some may have run out."""


BORROWED = Kind("borrowed", Borrowed, steady=True)
"""By the stand-in's principal."""


def all_delegations(workspace: Workspace) -> list[Delegation]:
    found = workspace.scan(BORROWED, "user:", "user;")
    return [each for _, borrowed in found for each in borrowed.delegations]


def delegation_started(workspace: Workspace, envelope: Envelope, event: DelegationStarted) -> None:
    since = event.since or envelope.time
    new = Delegation(event.id, envelope.actor, event.to, since, event.until, event.groups)
    kept = (e for e in workspace.get(BORROWED, event.to).delegations if e.until > envelope.time)
    workspace.put(BORROWED, event.to, Borrowed((*kept, new)))


def delegation_ended(workspace: Workspace, _envelope: Envelope, event: DelegationEnded) -> None:
    kept = (each for each in workspace.get(BORROWED, event.to).delegations if each.id != event.id)
    workspace.put(BORROWED, event.to, Borrowed(tuple(kept)))
