"""Given, when, then for the real `propose`, `decide` and `evolve`, with no storage."""

from datetime import UTC, datetime, timedelta
from functools import cache

import pytest
from msgspec.structs import replace

from approvals import commands, events
from approvals.context import Context
from approvals.decide import decide, propose
from approvals.evolve import Unrecorded, begin, evolve
from approvals.same_call import business_ids, fingerprint, near_beginnings
from approvals.tallies import ZERO, RequestTally, SubjectTally, amount, meter_scopes, open_amount
from authz.assess import Call, identify
from authz.autonomy import Hold
from authz.errors import Refusal
from authz.policy_reader import read_policy
from authz.tokens import Caller
from tests.support.site import POLICY

START = datetime(2030, 1, 1, tzinfo=UTC)
CLAIM_ID = "the winner's"
_read_policy = cache(read_policy)


class Given:
    """A tenant in memory, with a clock that stands still. `recorded` has the last step's events."""

    def __init__(self, policy=POLICY):
        self.now, self.holds, self.version = START, [], 0
        self.history, self.recorded = History(), []
        self.apply(policy)

    def apply(self, policy):
        self.policy, self.version = _read_policy(policy), self.version + 1

    def skip(self, **duration):
        self.now += timedelta(**duration)

    def hold(self, cap="stopped", **target):
        self.holds.append(Hold(f"hold_{len(self.holds)}", 0, cap, "user:ada", self.now, **target))

    def proposed(self, tool, arguments, by="agent:bot", claim=False, **fields):
        action_id = f"act_{len(self.history.actions)}"
        call = Call(by, tool, arguments, **{"request_id": f"of {action_id}"} | fields)
        call = identify(self.policy, call, self.now)
        command = commands.Propose(call, action_id, claim_id=CLAIM_ID if claim else None)
        return self._record(action_id, call, by, propose(command, self._context()))

    def ran(self, tool, arguments, outcome="succeeded", **fields):
        """Proposes, and runs the call if that is allowed."""
        action = self.proposed(tool, arguments, claim=True, **fields)
        return self.when(action, report(outcome)) if action.status == "running" else action

    def when(self, action, *more):
        """The action after these commands."""
        for command in more:
            action, call = self.current(action), self.history.calls[action.id]
            actor = command.by.principal if hasattr(command, "by") else action.owner
            self._record(action.id, call, actor, decide(action, call, command, self._context()))
        return self.current(action)

    def refusal(self, action, command):
        with pytest.raises(Refusal) as refused:
            self.when(action, command)
        return refused.value.code

    def claim(self, action, facts=None, claim_id=CLAIM_ID):
        """The command that claims the action with its approved arguments."""
        return commands.Claim(self.history.calls[action.id].arguments, claim_id, facts)

    def current(self, action):
        return self.history.actions[action.id]

    @property
    def types(self):
        return [event.TYPE.removeprefix("action.") for event in self.recorded]

    def _context(self):
        return Context(self.policy, self.version, self.holds, self.history, self.now, _no_past)

    def _record(self, action_id, call, actor, steps):
        self.recorded, decided = [], []
        try:
            decided.extend(steps)
        finally:  # The steps before a refusal are recorded too.
            for event, payload in decided:
                if isinstance(event, events.Edited):
                    call = replace(call, arguments=payload["arguments"])
                elif isinstance(event, events.FactsChanged):
                    call = replace(call, newer_facts=payload["facts"])
                self.history.add(action_id, call, event, self.now, actor)
                self.recorded.append(event)
        return self.history.actions[action_id]


class History:
    """`approvals.context.History`, answered by reading everything that happened."""

    def __init__(self):
        self.actions, self.calls = {}, {}
        self._log = []

    def add(self, action_id, call, event, now, actor):
        stamp, before = Unrecorded(now, actor, len(self._log)), self.actions.get(action_id)
        after = evolve(before, event, stamp) if before else begin(action_id, call, event, stamp)
        self.actions[action_id], self.calls[action_id] = after, call
        self._log.append((call, before, after))

    def request(self, call):
        def whose(each):
            return each.owner, each.request_id, each.on_behalf_of

        return [self._tally(RequestTally(), lambda action: whose(action) == whose(call))]

    def subjects(self, call):
        def on(any_id):
            return lambda action: action.tool == call.tool and any_id in business_ids(action)

        return [self._tally(SubjectTally(), on(each)) for each in business_ids(call)]

    def total(self, meter, call, now):
        window = timedelta(milliseconds=meter.window_ms) if meter.window_ms else timedelta.max
        total = ZERO
        for each in self.actions.values():
            if each.tool in meter.tools and meter_scopes(meter, each) == meter_scopes(meter, call):
                spent = each.succeeded_at and now - each.succeeded_at < window
                total += amount(each, meter) if spent else open_amount(each, meter)
        return total

    def same_calls(self, call):
        return self._beginning_with(_fingerprint(call))

    def near_calls(self, call):
        return self._beginning_with(near_beginnings(_fingerprint(call)))

    def was_recorded_at(self, call, seq):
        return _fingerprint(self._log[seq][0]) == _fingerprint(call)

    def _beginning_with(self, beginnings):
        newest_first = reversed(self.actions.values())
        return [a for a in newest_first if _fingerprint(self.calls[a.id]).startswith(beginnings)]

    def _tally(self, tally, counts):
        for _, before, after in self._log:
            if counts(after):
                tally.count(before, after)
        return tally


def _no_past(call, before):
    pytest.fail("`Given` keeps no results or messages. Test such a policy through the service.")


def _fingerprint(call):
    return fingerprint("tenant", call, call.arguments)


def who(principal):
    return Caller("tenant", principal, token_id="token")


def approve(by="user:sam", revision=1, arguments=None):
    return commands.Vote(who(by), "approve", revision, None, arguments)


def reject(by="user:sam", revision=1, arguments=None):
    return commands.Vote(who(by), "reject", revision, None, arguments)


def report(outcome="succeeded", result=None):
    return commands.Report(CLAIM_ID, outcome, result)


def resolve(outcome, by="user:sam"):
    return commands.Resolve(who(by), outcome, "checked")


def cancel(by="agent:bot"):
    return commands.Cancel(who(by))


def codes(action):
    """Its status, then the codes of its reasons."""
    return [action.status, *(reason.code for reason in action.decision.reasons)]
