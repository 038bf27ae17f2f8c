"""The history that limits and guards ask for, read from a workspace."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain

from approvals.action import Action
from approvals.same_call import business_ids, fingerprint, near_beginnings
from approvals.tallies import EXACT, ZERO, RequestTally, SubjectTally, meter_scopes, request_scope
from authz.assess import Call
from authz.policy import Meter
from projections import meters
from projections.control import control
from projections.requests import RequestView, want_request
from projections.workspace import SEPARATOR, Workspace


def subject_keys(call: Call | Action) -> list[str]:
    return [f"subject{SEPARATOR}{call.tool}{SEPARATOR}{each}" for each in business_ids(call)]


def want_history(workspace: Workspace, call: Call | Action) -> None:
    """Ask for the tallies that deciding or projecting an action reads."""
    want_request(workspace, call)
    keys = subject_keys(call)
    for running in control(workspace).meters.values():
        if call.tool in running.meter.tools:
            keys += running.keys(call)
    workspace.want_tallies(keys)


class StoredHistory:
    """`approvals.context.History` for the length of one batch."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._aged: dict[tuple[str, int], Decimal] = {}
        self._fingerprints: dict[int, tuple[Call, str]] = {}

    def fingerprint(self, call: Call) -> str:
        # Kept with the call, whose address could otherwise be given to another object.
        if (known := self._fingerprints.get(id(call))) is None:
            known = call, fingerprint(self._workspace.tenant, call, call.arguments)
            self._fingerprints[id(call)] = known
        return known[1]

    def want_near_calls(self, call: Call) -> None:
        self._workspace.want_calls(near_beginnings(self.fingerprint(call)))

    def request(self, call: Call) -> Sequence[RequestTally]:
        view = RequestView(self._workspace, call)
        parts = (view.own, *view.others().values())
        return [part.guards[call.owner] for part in parts if call.owner in part.guards]

    def subjects(self, call: Call) -> Sequence[SubjectTally]:
        return [self._workspace.tally(key, SubjectTally) for key in subject_keys(call)]

    def total(self, meter: Meter, call: Call, now: datetime) -> Decimal:
        """For a call on several business ids, the largest of their totals."""
        totals = [self._total(meter, scope, now) for scope in meter_scopes(meter, call)]
        total = max(totals, default=ZERO)
        if meter.per == "request":
            for user in RequestView(self._workspace, call).others():
                other = self._total(meter, request_scope(call.request_id, user), now)
                total = EXACT.add(total, other)
        return total

    def same_calls(self, call: Call) -> Iterator[Action]:
        self.want_near_calls(call)
        return self._workspace.calls(self.fingerprint(call))

    def near_calls(self, call: Call) -> Iterable[Action]:
        self.want_near_calls(call)
        return chain(*map(self._workspace.calls, near_beginnings(self.fingerprint(call))))

    def was_recorded_at(self, call: Call, seq: int) -> bool:
        return self._workspace.fingerprint_at(seq) == self.fingerprint(call)

    def _total(self, meter: Meter, scope: str, now: datetime) -> Decimal:
        key = control(self._workspace).meters[meter.id].key(scope)
        total = self._workspace.tally(key, meters.Total)
        start = meters.window_start(meter, now)
        if (aged := self._aged.get((key, start))) is None:
            aged = self._aged[key, start] = meters.spent_by(self._workspace, key, total, start)
        return EXACT.add(total.open, EXACT.subtract(total.spent, aged))
