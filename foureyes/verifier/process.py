"""Checking that actions ran only as decisions and votes allowed.

It shares no logic with `approvals`, so that a fault there shows here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from approvals import events
from approvals.action import Decision
from authz.ids import person
from authz.permissions import matches
from authz.policy import NO_POLICY, Policy
from authz.policy_reader import stored_policy
from authz.terms import BUILT_IN_TOOLS
from foureyes.errors import Refusal
from foureyes.verifier.report import Fault, counted
from foureyes.verifier.stand_ins import StandIns
from ledger.envelope import Envelope

_RUNS_UNATTENDED = {
    "read_only": ("read",),
    "supervised": ("read",),
    "low_risk": ("read", "low"),
    "medium_risk": ("read", "low", "medium"),
}


class _Breach(Exception):
    """Ends the sentence that starts with the action's id."""


class _Approval(NamedTuple):
    voter: str
    groups: tuple[str, ...]
    holder: str
    """Whose roles and groups it rests on: the voter's, or those of someone they stand in for."""


class _Open(msgspec.Struct, gc=False):
    """An action that may yet be claimed or reported. The others are forgotten."""

    tool: str
    user: str | None
    stage: str
    decision: Decision
    labels: dict[str, str | None]
    revision: int = 1
    approvals: tuple[_Approval, ...] = ()
    """On this revision."""


class Process:
    def __init__(self) -> None:
        self.executions = 0
        self.stand_ins = StandIns()
        self._open: dict[str, _Open] = {}
        self._policy: Policy = NO_POLICY
        self._version = 0
        self._steps: dict[str, tuple[Any, tuple[str, ...], Callable[[_Open, Any, str], None]]] = {
            kind.TYPE: (kind, stages, step)
            for kind, stages, step in (
                (events.Voted, ("pending",), self._voted),
                (events.VoteWithdrawn, ("pending",), self._vote_withdrawn),
                (events.Edited, ("pending",), self._edited),
                (events.FactsChanged, ("pending", "approved", "held"), self._facts_changed),
                (events.Held, ("approved",), self._held),
                (events.Approved, ("pending",), self._approved),
                (events.Reassessed, ("approved", "held"), self._reassessed),
                (events.Claimed, ("approved",), self._claimed),
                (events.Reported, ("claimed",), self._reported),
                (events.Rejected, ("pending", "rejected"), self._ended),
                (events.Expired, ("pending", "approved", "held"), self._ended),
                (events.Cancelled, ("pending", "approved", "held"), self._ended),
                (events.Lost, ("claimed",), lambda *_: None),
                (events.Resolved, ("claimed",), self._resolved),
            )
        }

    def check(self, envelope: Envelope) -> None:
        """Raises `Fault` if the event breaks the process. Events come in the log's order."""
        try:
            self.stand_ins.follow(envelope)
            if envelope.type == events.Proposed.TYPE:
                self._proposed(envelope, msgspec.convert(envelope.data, events.Proposed))
            elif envelope.type in self._steps:
                self._step(envelope)
            elif envelope.type in (events.Taken.TYPE, events.Released.TYPE):
                if not envelope.actor.startswith("user:"):
                    raise _Breach(f"was taken by {envelope.actor}, who is not a person")
            elif envelope.type == "policy.applied":
                self._policy = stored_policy(envelope.data["text"])
                self._version = envelope.data["version"]
        except _Breach as breach:
            raise Fault(envelope.seq, f"Action {envelope.action_id} {breach}.") from None
        except (msgspec.ValidationError, Refusal, KeyError, TypeError, AttributeError):
            raise Fault(envelope.seq, f"Its data is not that of {envelope.type}.") from None

    def is_running(self, action_id: str, tool: str) -> bool:
        action = self._open.get(action_id)
        return action is not None and (action.stage, action.tool) == ("claimed", tool)

    def _proposed(self, envelope: Envelope, event: events.Proposed) -> None:
        if event.status not in ("pending", "approved"):
            return
        tool, user = envelope.tool or "", envelope.on_behalf_of
        action = _Open(tool, user, event.status, event.decision, event.labels)
        self._require_sound_decision(action)
        if event.labels.keys() != self._policy.tools[tool].labels.keys():
            raise _Breach("has other labels than the policy gives its tool")
        self._open[envelope.action_id or ""] = action

    def _step(self, envelope: Envelope) -> None:
        kind, stages, step = self._steps[envelope.type]
        action_id, verb = envelope.action_id or "", envelope.type.removeprefix("action.")
        action = self._open.get(action_id)
        if action is None:
            if kind is events.Voted:
                return  # A rating of a suggestion, which can never run.
            raise _Breach(f"was {verb} though it had ended, was refused, or was never proposed")
        if kind is events.Claimed and action.stage == "claimed":
            raise _Breach("was claimed twice")
        if action.stage not in stages:
            raise _Breach(f"was {verb} while it was {action.stage}")
        if (envelope.tool, envelope.on_behalf_of) != (action.tool, action.user):
            raise _Breach("names another tool or end user than it was proposed with")
        step(action, msgspec.convert(envelope.data, kind), envelope.actor)
        if action.stage == "ended":
            del self._open[action_id]

    def _voted(self, action: _Open, event: events.Voted, voter: str) -> None:
        _require_revision(action, event.revision)
        vote = _Approval(voter, event.groups, event.lender or voter)
        who = f"{voter} for {event.lender}" if event.lender else voter
        if event.decision == "reject":
            if self._is_out_of_reach(action, vote.holder, event.groups):
                raise _Breach(f"was rejected by {who}, whose roles do not reach it")
            action.stage = "rejected"
        elif objection := self._objection(action, vote):
            raise _Breach(f"was approved by {who}, {objection}")
        else:
            action.approvals += (vote,)

    def _vote_withdrawn(self, action: _Open, event: events.VoteWithdrawn, voter: str) -> None:
        _require_revision(action, event.revision)
        others = tuple(each for each in action.approvals if person(each[0]) != person(voter))
        if others == action.approvals:
            raise _Breach(f"had a vote withdrawn by {voter}, who had cast none")
        action.approvals = others

    def _edited(self, action: _Open, event: events.Edited, _actor: str) -> None:
        action.revision += 1
        action.decision, action.approvals = event.decision, ()
        _require_revision(action, event.revision)
        self._require_sound_decision(action)

    def _facts_changed(self, action: _Open, event: events.FactsChanged, _actor: str) -> None:
        if event.revision is not None:
            action.revision, action.approvals = action.revision + 1, ()
            _require_revision(action, event.revision)

    def _held(self, action: _Open, _event: events.Held, _actor: str) -> None:
        action.stage, action.approvals = "held", ()

    def _approved(self, action: _Open, event: events.Approved, _actor: str) -> None:
        _require_revision(action, event.revision)
        self._require_votes(action, 1)
        action.stage = "approved"

    def _reassessed(self, action: _Open, event: events.Reassessed, _actor: str) -> None:
        action.stage = "pending" if event.status == "pending" else "ended"
        action.decision = event.decision
        action.approvals = tuple(each for each in action.approvals if each[0] in event.voters)
        if event.revision is not None:
            action.revision += 1
            _require_revision(action, event.revision)

    def _claimed(self, action: _Open, event: events.Claimed, _actor: str) -> None:
        _require_revision(action, event.revision)
        earlier = action.decision
        action.decision = decision = event.decision or earlier
        self._require_sound_decision(action)
        unattended = decision.risk in _RUNS_UNATTENDED.get(decision.tier, ())
        if not unattended or decision.reasons or decision.requirements or earlier.requirements:
            self._require_votes(action, self._policy.tools[action.tool].quorum)
        action.stage = "claimed"
        self.executions += 1

    def _reported(self, action: _Open, event: events.Reported, _actor: str) -> None:
        if event.outcome != "unknown":
            action.stage = "ended"

    def _resolved(self, _action: _Open, _event: events.Resolved, actor: str) -> None:
        if not actor.startswith("user:"):
            raise _Breach(f"was resolved by {actor}, who is not a person")

    def _ended(self, action: _Open, _event: events.Event, _actor: str) -> None:
        action.stage = "ended"

    def _require_sound_decision(self, action: _Open) -> None:
        decision, tool = action.decision, self._policy.tools.get(action.tool)
        if decision.policy_version != self._version:
            raise _Breach(
                f"was decided under policy {decision.policy_version}, "
                f"and the last policy before it is {self._version}"
            )
        if tool is None or tool.risk != decision.risk:
            listed = f"rates it {tool.risk}" if tool else "does not list its tool"
            raise _Breach(f"was decided as {decision.risk} risk, and the policy {listed}")
        for reason in decision.reasons:
            if reason.effect != "review":
                raise _Breach(f"went on against its decision, which says {reason.effect}")

    def _require_votes(self, action: _Open, least: int) -> None:
        # One person has one vote, whether they cast it or a stand-in does.
        roles_by_person, spent = {}, set[str]()
        for voter, groups, holder in (
            v for v in action.approvals if not self._objection(action, v)
        ):
            if spent.isdisjoint(people := {person(voter), person(holder)}):
                spent |= people
                roles_by_person[voter] = self._policy.permissions.roles_at(
                    holder, groups, action.labels
                )
        needs = [(each.role, each.quorum) for each in action.decision.requirements]
        for role, quorum in [*needs, (None, least)]:
            # A role that has left the policy binds nobody, but the number still does.
            binding = role in self._policy.file.roles
            votes = sum(not binding or role in roles for roles in roles_by_person.values())
            if votes < quorum:
                raise _Breach(
                    f"({action.decision.risk} risk) went on with {counted(votes, 'vote')} of the "
                    f"{quorum} needed{f' from {role}' * binding} on revision {action.revision}"
                )

    def _objection(self, action: _Open, vote: _Approval) -> str | None:
        (voter, groups, holder), tool = vote, self._policy.tools.get(action.tool)
        if not voter.startswith("user:"):
            return "who is not a person"
        is_own = action.user and person(action.user) in (person(voter), person(holder))
        if is_own and not (tool and tool.self_approval and holder == voter):
            return "whose own request it was, which the policy does not allow"
        if self._is_out_of_reach(action, holder, groups):
            return "whose roles do not reach it"
        may_approve = self._policy.permissions.may_approve(
            holder, action.tool, groups, action.labels
        )
        if not may_approve or (holder != voter and action.tool in BUILT_IN_TOOLS):
            return "whom the policy does not let approve it"
        return None

    def _is_out_of_reach(self, action: _Open, voter: str, groups: tuple[str, ...]) -> bool:
        """The voter has roles that approve the tool, and a `where` keeps each from this action."""
        roles = self._policy.file.roles
        wheres = [
            where
            for role, where in self._policy.permissions.holdings(voter, groups)
            if matches(action.tool, "\n".join(roles[role].approve))
        ]
        return (
            bool(wheres)
            and action.tool in self._policy.file.tools
            and all(
                any(action.labels.get(name) not in fit for name, fit in each) for each in wheres
            )
        )


def _require_revision(action: _Open, revision: int) -> None:
    if revision != action.revision:
        raise _Breach(f"is at revision {action.revision}, and the event names revision {revision}")
