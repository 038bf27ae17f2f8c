"""Applying one event to the derived tables, live and on a rebuild alike."""

from collections.abc import Callable
from typing import Any

import msgspec

from approvals import events
from approvals.action import Action
from approvals.evolve import begin, evolve
from approvals.tallies import RequestTally
from authz.assess import Call
from authz.policy_file import MAX_DEMOTION_OUTCOMES
from ledger.envelope import Envelope
from ledger.log import DamagedLog
from projections import (
    control,
    delegations,
    erasures,
    findings,
    label_links,
    linking,
    meters,
    pace,
    rollups,
)
from projections import events as kinds
from projections.events import Noted
from projections.grant_keys import grant_key_rotated
from projections.history import SUBJECTS, subject_keys, want_history
from projections.notes import NOTES, Seen, note_key
from projections.requests import RequestView, want_request
from projections.workspace import Workspace

MAX_COMPENSATIONS = 100


def want(workspace: Workspace, envelope: Envelope) -> None:
    """Ask the workspace to load most of what `project` will read for this event."""
    if envelope.request_id:
        want_request(workspace, envelope)
    if envelope.action_id:
        workspace.want_action(envelope.action_id)
        owner, tool, request_id = envelope.owner, envelope.tool, envelope.request_id
        user, business_id = envelope.on_behalf_of, envelope.business_id
        call = Call(owner or "", tool or "", {}, request_id or "", {}, user, business_id)
        want_history(workspace, call, to_judge=False)


def event_of(envelope: Envelope) -> events.Event | None:
    """The data of a stored envelope as its typed event, if anything is derived from that type."""
    kind = kinds.EVENT_TYPES.get(envelope.type)
    return msgspec.convert(envelope.data, kind) if kind and kind in _PROJECTIONS else None


def project(workspace: Workspace, envelope: Envelope, event: events.Event | None) -> None:
    if projection := _PROJECTIONS.get(type(event)):
        projection(workspace, envelope, event)


def _action_event(workspace: Workspace, envelope: Envelope, event: events.Event) -> None:
    action_id = envelope.action_id or ""
    before = workspace.action(action_id)
    if isinstance(event, events.Proposed) and before is None:
        after = begin(action_id, envelope, event, envelope)
        _note_compensation(workspace, after)
        if event.conversation_id:
            linking.link_conversation(workspace, event.conversation_id, envelope.seq)
    elif before is not None and not isinstance(event, events.Proposed):
        after = evolve(before, event, envelope)
    else:
        raise DamagedLog(f"event {envelope.seq}: {action_id} was not proposed exactly once")
    workspace.put_action(after, new=before is None)
    label_links.link_action(workspace, after, envelope.seq)
    if type(event) is events.LeaseRenewed:
        return
    if (
        before
        and before.status == "approved"
        and after.status == "running"
        and before.decision is after.decision
    ):
        # A plain claim changes no tally, total or counter, and claims are a third of all events.
        linking.link_event(workspace, after)
        return

    if type(event) is events.Reported and event.more_ids:
        linking.mark_cut(workspace, after)
    view = RequestView(workspace, after)
    guards = view.own.guards.get(after.owner) or RequestTally()
    if changed := guards.count(before, after):
        view.own.guards[after.owner] = guards
    changed |= linking.link_action(workspace, view, before, after)
    changed |= rollups.count_action(workspace, view.request, event, before, after)
    view.save(envelope.seq, changed=changed or view.request.is_blank)

    for key in subject_keys(after):
        subject = workspace.get(SUBJECTS, key)
        if subject.count(before, after):
            workspace.put(SUBJECTS, key, subject)
    for running in workspace.get(control.IN_FORCE).meters.values():
        if after.tool in running.meter.tools:
            meters.count(workspace, running, before, after)
    if before is not None and before.status == "running" and after.status != "running":
        _note_outcome(workspace, control.outcomes_keys(after), after.status == "succeeded")
    elif type(event) is events.Voted:
        pace.note_vote(workspace, envelope.actor, envelope.time)
        if after.spot_check and len(after.votes) == 1 and event.hasty_ms is None:
            _note_outcome(workspace, control.ratings_keys(after), event.decision == "approve")


def _note_compensation(workspace: Workspace, action: Action) -> None:
    original = workspace.action(action.compensates) if action.compensates else None
    if original is not None:
        undone_by = (*original.compensated_by, action.id)[-MAX_COMPENSATIONS:]
        workspace.put_action(msgspec.structs.replace(original, compensated_by=undone_by))


def _note_outcome(workspace: Workspace, keys: list[str], is_good: bool) -> None:
    for key in keys:
        outcomes = workspace.get(control.OUTCOMES, key)
        mark = "." if is_good else "x"
        # Successes older than every failure tell nothing, so a healthy agent costs no write.
        recent = (outcomes.recent + mark)[-MAX_DEMOTION_OUTCOMES:].lstrip(".")
        if recent != outcomes.recent:
            workspace.put(control.OUTCOMES, key, control.Outcomes(recent))


def _note(workspace: Workspace, envelope: Envelope, note: Noted) -> None:
    workspace.put(NOTES, note_key(envelope.owner, note.id), Seen(envelope.seq))
    if note.alias and workspace.get(NOTES, key := note_key(envelope.owner, note.alias)).seq is None:
        workspace.put(NOTES, key, Seen(envelope.seq))
    if note.conversation_id:
        linking.link_conversation(workspace, note.conversation_id, envelope.seq)
    label_links.link_unlabelled(workspace, envelope, envelope.seq)
    view = RequestView(workspace, envelope)
    begins = view.request.is_blank and (envelope.type == "tool_call" or bool(note.conversation_id))
    view.save(envelope.seq, changed=linking.link_note(workspace, view, envelope) or begins)
    rollups.count_note(workspace, view.request, envelope, note)


_PROJECTIONS: dict[type, Callable[[Workspace, Envelope, Any], None]] = {
    **dict.fromkeys(events.ACTION_EVENTS.values(), _action_event),
    Noted: _note,
    kinds.PolicyApplied: control.policy_applied,
    kinds.HoldPlaced: control.hold_placed,
    kinds.HoldLifted: control.hold_lifted,
    kinds.GrantKeyRotated: grant_key_rotated,
    kinds.TokenIssued: control.token_issued,
    kinds.TokenRevoked: control.token_revoked,
    kinds.DelegationStarted: delegations.delegation_started,
    kinds.DelegationEnded: delegations.delegation_ended,
    kinds.FindingRaised: findings.raised,
    kinds.FindingExtended: findings.extended,
    kinds.FindingClosed: findings.closed,
    kinds.PayloadsErased: erasures.payloads_erased,
    kinds.LegalHoldPlaced: erasures.legal_hold_placed,
    kinds.LegalHoldLifted: erasures.legal_hold_lifted,
}
