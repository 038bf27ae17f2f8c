"""The history that limits and guards ask for, read from a workspace."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain

from approvals.action import Action
from approvals.guards import looks_for_duplicates
from approvals.same_call import business_ids, fingerprint, near_beginnings
from approvals.tallies import EXACT, ZERO, RequestTally, SubjectTally, meter_scopes, request_scope
from authz.assess import Call
from authz.policy import Meter, Policy
from projections import meters
from projections.control import IN_FORCE
from projections.requests import RequestView, want_request
from projections.summaries import SEPARATOR, Kind
from projections.workspace import Workspace

SUBJECTS = Kind("subject", SubjectTally)
"""By `subject_keys`."""


def subject_keys(call: Call | Action) -> list[str]:
    return [subject_key(call.tool, each) for each in business_ids(call)]


def subject_key(tool: str, folded_id: str) -> str:
    return f"{tool}{SEPARATOR}{folded_id}"


def want_history(workspace: Workspace, call: Call | Action, *, to_judge: bool = True) -> bool:
    """Ask the workspace to load the summaries that an event of the call's action will change.

    With `to_judge`, also ask for what its limits read. False means that more may be needed: call
    `want_request` again after the load.
    """
    for key in subject_keys(call):
        workspace.want(SUBJECTS, key)
    for running in workspace.get(IN_FORCE).meters.values():
        if call.tool in running.meter.tools:
            for key in running.keys(call):
                if to_judge:
                    meters.want_total(workspace, running.meter, key)
                else:
                    workspace.want(meters.TOTALS, key)
    return want_request(workspace, call)


class StoredHistory:
    """`approvals.context.History` for the length of one batch."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._fingerprints: dict[int, tuple[Call, str]] = {}

    def fingerprint(self, call: Call) -> str:
        # Kept with the call, whose address could otherwise be given to another object.
        if (known := self._fingerprints.get(id(call))) is None:
            known = call, fingerprint(self._workspace.tenant, call, call.arguments)
            self._fingerprints[id(call)] = known
        return known[1]

    def want_to_judge(self, call: Call, policy: Policy) -> None:
        """Ask for what judging and recording a new call reads."""
        want_history(self._workspace, call)
        tool = policy.tools.get(call.tool)
        if tool is not None and looks_for_duplicates(tool):
            self._want_near_calls(call)

    def load_rejections(self, call: Call) -> None:
        """Read the fingerprints of the calls that were rejected in the request, all at once."""
        if seqs := [seq for tally in self.request(call) for seq, _ in tally.rejected_calls]:
            self._workspace.fingerprints(seqs)

    def request(self, call: Call) -> Sequence[RequestTally]:
        view = RequestView(self._workspace, call)
        parts = (view.own, *view.others().values())
        return [part.guards[call.owner] for part in parts if call.owner in part.guards]

    def subjects(self, call: Call) -> Sequence[SubjectTally]:
        return [self._workspace.get(SUBJECTS, key) for key in subject_keys(call)]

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
        self._want_near_calls(call)
        return self._workspace.calls(self.fingerprint(call))

    def near_calls(self, call: Call) -> Iterable[Action]:
        self._want_near_calls(call)
        return chain(*map(self._workspace.calls, near_beginnings(self.fingerprint(call))))

    def was_recorded_at(self, call: Call, seq: int) -> bool:
        return self._workspace.fingerprints([seq])[seq] == self.fingerprint(call)

    def _want_near_calls(self, call: Call) -> None:
        self._workspace.want_calls(near_beginnings(self.fingerprint(call)))

    def _total(self, meter: Meter, scope: str, now: datetime) -> Decimal:
        key = self._workspace.get(IN_FORCE).meters[meter.id].key(scope)
        return meters.live_total(self._workspace, meter, key, now)
