"""The history that limits and guards ask for, read from a workspace."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal

from approvals.action import Action
from approvals.guards import looks_for_duplicates
from approvals.same_call import beginnings_of_others, business_ids, fingerprint, near_beginnings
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

    def want_calls_of_others(self, call: Call, policy: Policy) -> bool:
        """Once the tallies are loaded, ask for other end users' near calls, if there may be any."""
        tool = policy.tools.get(call.tool)
        return bool(tool and looks_for_duplicates(tool) and self._want_others(call))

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

    def near_calls(self, call: Call) -> Iterator[Action]:
        self._want_near_calls(call)
        for beginning in near_beginnings(self.fingerprint(call)):
            yield from self._workspace.calls(beginning)
        for beginning in self._want_others(call):
            ids, calls = set(business_ids(call)), self._workspace.calls(beginning)
            yield from (each for each in calls if not ids.isdisjoint(business_ids(each)))

    def was_recorded_at(self, call: Call, seq: int) -> bool:
        return self._workspace.fingerprints([seq])[seq] == self.fingerprint(call)

    def _want_near_calls(self, call: Call) -> None:
        self._workspace.want_calls(near_beginnings(self.fingerprint(call)))

    def _want_others(self, call: Call) -> list[str]:
        """Ask for the near calls of the other end users who wrote to the call's business ids."""
        if not call.on_behalf_of:
            return []
        own, tallies = self.fingerprint(call), self.subjects(call)
        starts = sorted({s for each in tallies for s in beginnings_of_others(own, each.users)})
        self._workspace.want_calls(starts)
        return starts

    def _total(self, meter: Meter, scope: str, now: datetime) -> Decimal:
        key = self._workspace.get(IN_FORCE).meters[meter.id].key(scope)
        return meters.live_total(self._workspace, meter, key, now)
