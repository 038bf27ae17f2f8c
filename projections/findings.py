"""Findings as their events have left them."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

import msgspec
from sqlalchemy import select

from authz.labels import Labels
from ledger.envelope import Envelope
from projections.events import FindingClosed, FindingExtended, FindingRaised
from projections.schema import summaries
from projections.summaries import Kind
from projections.workspace import Workspace

MAX_KEPT_ACTIONS = 100
_READ_AT_ONCE = 200

FindingStatus = Literal["open", "closed"]


class Finding(msgspec.Struct, omit_defaults=True):
    """`raised` is None for an id that no finding has."""

    raised: FindingRaised | None = None
    seq: int = -1
    raised_at: datetime | None = None
    updated_at: datetime | None = None
    count: int = 0
    actions: tuple[str, ...] = ()
    """The first of them. Its events name all."""
    labels: Labels = {}
    closed_seq: int | None = None
    closed_by: str | None = None

    @property
    def status(self) -> FindingStatus:
        return "open" if self.closed_seq is None else "closed"


class Subject(msgspec.Struct):
    """The last finding about a subject, and the last event that it counted."""

    finding_id: str = ""
    through: int = -1


FINDINGS = Kind("finding", Finding, steady=True)
"""By `key_of`, which puts them in the order of the log."""
SUBJECTS = Kind("finding_subject", Subject, steady=True)
"""By `FindingRaised.subject`."""


def finding_id(seq: int) -> str:
    return f"finding_{seq}"


def key_of(id: str) -> str:
    return id.removeprefix("finding_").zfill(18)


def newest_first(workspace: Workspace, before: int | None) -> Iterator[Finding]:
    key = summaries.c.key
    end = FINDINGS.prefix + ("~" if before is None else key_of(finding_id(before)))
    query = select(key, summaries.c.value).order_by(key.desc()).limit(_READ_AT_ONCE)
    query = query.where(summaries.c.tenant == workspace.tenant, key > FINDINGS.prefix)
    while rows := workspace.connection.execute(query.where(key < end)).all():
        yield from (FINDINGS.decode(value) for _, value in rows)
        end = rows[-1][0]


def raised(workspace: Workspace, envelope: Envelope, event: FindingRaised) -> None:
    finding = Finding(msgspec.structs.replace(event, actions=()), envelope.seq, envelope.time)
    _add(workspace, envelope, finding, event)


def extended(workspace: Workspace, envelope: Envelope, event: FindingExtended) -> None:
    _add(workspace, envelope, workspace.get(FINDINGS, key_of(event.id)), event)


def closed(workspace: Workspace, envelope: Envelope, event: FindingClosed) -> None:
    finding = workspace.get(FINDINGS, key_of(event.id))
    finding.closed_seq, finding.closed_by = envelope.seq, envelope.actor
    finding.updated_at = envelope.time
    workspace.put(FINDINGS, key_of(event.id), finding)


def _add(
    workspace: Workspace,
    envelope: Envelope,
    finding: Finding,
    event: FindingRaised | FindingExtended,
) -> None:
    finding.count += len(event.actions)
    finding.actions = (*finding.actions, *event.actions)[:MAX_KEPT_ACTIONS]
    finding.labels, finding.updated_at = event.labels, envelope.time
    workspace.put(FINDINGS, key_of(event.id), finding)
    if finding.raised:
        workspace.put(SUBJECTS, finding.raised.subject, Subject(event.id, event.through))
