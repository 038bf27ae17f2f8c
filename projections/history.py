"""The history that limits and guards ask for, read from a workspace."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

import msgspec
from sqlalchemy import bindparam, select

from approvals.action import OPEN, Action
from approvals.evolve import Subject
from approvals.tallies import EXACT, RequestTally, SubjectTally
from authz.policy import Meter
from authz.values import fingerprint
from ledger.envelope import to_micros
from ledger.schema import events, payloads
from projections import meters
from projections.control import control
from projections.schema import actions
from projections.workspace import SEPARATOR, Workspace, decode_action

# Scalar subqueries, not joins, so that no planner can start anywhere but at the fingerprint.
_ACTION_ID = select(events.c.action_id).where(
    events.c.tenant == payloads.c.tenant, events.c.seq == payloads.c.seq
)
_LIVE_RECORD = select(actions.c.record).where(
    actions.c.id == _ACTION_ID.correlate(payloads).scalar_subquery(),
    actions.c.status.in_(sorted(OPEN)) | (actions.c.succeeded_at > bindparam("since")),
)
_LIVE_TWINS = select(payloads.c.seq, _LIVE_RECORD.scalar_subquery()).where(
    payloads.c.fingerprint == bindparam("fingerprint"), payloads.c.seq >= bindparam("first")
)
# These start at the request, because the same call may have been made in countless others.
_REJECTED = select(actions.c.record).where(
    actions.c.tenant == bindparam("tenant"),
    actions.c.request_id == bindparam("request_id"),
    actions.c.tool.concat("") == bindparam("tool"),
    actions.c.status.concat("") == "rejected",
)


class Request(RequestTally, omit_defaults=True, gc=False):
    """What guards, traces and rollups each keep about one request, stored as one row."""

    user: str | None = None
    intents: tuple[int, ...] = ()
    ids: tuple[str, ...] = ()
    first_hour: int = 0
    needed_person: dict[str, bool] = msgspec.field(default_factory=dict)
    """For each agent and tool that the request has used."""


def request_key(request_id: str | None) -> str:
    return f"request{SEPARATOR}{request_id}"


def subject_key(subject: Subject) -> str:
    about = subject.business_id or f"{SEPARATOR}{subject.request_id}"
    return f"subject{SEPARATOR}{subject.tool}{SEPARATOR}{about}"


def want_history(workspace: Workspace, subject: Subject) -> None:
    """Ask for the tallies that deciding or projecting an action reads."""
    keys = [request_key(subject.request_id), subject_key(subject)]
    for running in control(workspace).meters.values():
        if subject.tool in running.meter.tools:
            keys.append(running.key(subject))
    workspace.want_tallies(keys)


class StoredHistory:
    """`approvals.context.History` for the length of one batch."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._aged: dict[tuple[str, int], Decimal] = {}
        self._fingerprints: dict[tuple[str, int], tuple[object, str]] = {}

    def fingerprint(self, tool: str, arguments: object) -> str:
        # Kept with its arguments, whose address could otherwise be given to another object.
        known = self._fingerprints.get((tool, id(arguments)))
        if known is None:
            known = arguments, fingerprint(self._workspace.tenant, tool, arguments)
            self._fingerprints[tool, id(arguments)] = known
        return known[1]

    def request(self, request_id: str) -> RequestTally:
        return self._workspace.tally(request_key(request_id), Request)

    def subject(self, subject: Subject) -> SubjectTally:
        return self._workspace.tally(subject_key(subject), SubjectTally)

    def total(self, meter: Meter, subject: Subject, now: datetime) -> Decimal:
        key = control(self._workspace).meters[meter.id].key(subject)
        total = self._workspace.tally(key, meters.Total)
        start = meters.window_start(meter, now)
        if (aged := self._aged.get((key, start))) is None:
            aged = self._aged[key, start] = meters.spent_by(self._workspace, key, total, start)
        return EXACT.add(total.open, EXACT.subtract(total.spent, aged))

    def live_twins(self, tool: str, arguments: object, since: datetime) -> Sequence[Action]:
        workspace, digest = self._workspace, self.fingerprint(tool, arguments)
        if not workspace.has_fingerprint(digest):
            return ()
        workspace.flush()
        first = workspace.twins_from.get(digest, 0)
        parameters = {"fingerprint": digest, "first": first, "since": to_micros(since)}
        rows = sorted(workspace.connection.execute(_LIVE_TWINS, parameters), reverse=True)
        live = [(seq, record) for seq, record in rows if record]
        if rows:
            # Or an agent that is stuck on one failing call would slow its tenant more each time.
            workspace.twins_from[digest] = live[-1][0] if live else rows[0][0] + 1
        # An edited action answers to its first arguments too: the model may repeat those.
        return [decode_action(record) for _, record in live]

    def rejected_twin(self, tool: str, arguments: object, request_id: str) -> Action | None:
        workspace, digest = self._workspace, self.fingerprint(tool, arguments)
        workspace.flush()
        parameters = {"tenant": workspace.tenant, "request_id": request_id, "tool": tool}
        rejected = map(decode_action, workspace.connection.scalars(_REJECTED, parameters))
        by_seq = {seq: action for action in rejected for seq in action.seqs}
        rows = workspace.log.fingerprints(by_seq)
        twins = [seq for seq, found in rows if found == digest]
        return by_seq[max(twins)] if twins else None
