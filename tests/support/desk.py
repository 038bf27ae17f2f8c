"""The use cases called directly, for tests that move the clock or choose the batches."""

import uuid

from sqlalchemy import select

from approvals import commands
from foureyes.engine.batch import Job
from foureyes.errors import Refusal
from foureyes.service.actions import queries
from foureyes.service.actions.lifecycle import Act, Propose, new_claim_id
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.inputs import HoldInput, Note, Proposal
from foureyes.service.oversight.changes import Decide
from foureyes.service.rollout import holds
from projections.filters import EventFilter
from projections.schema import metadata


def derived_tables(site):
    with site.service.database.connect() as connection:
        return {
            table.name: sorted(
                map(tuple, connection.execute(select(table).where(table.c.tenant == site.tenant))),
                key=repr,
            )
            for table in metadata.sorted_tables
        }


class Desk:
    """Each method gives the action as it then stands, or `{"refused": code}`."""

    def __init__(self, site):
        self.site, self.service, self.clock = site, site.service, site.clock
        self._callers = {}

    def caller(self, principal):
        if principal not in self._callers:
            self._callers[principal] = self.service.authenticate(self.site.token(principal))
        return self._callers[principal]

    def run(self, principal, command):
        try:
            return self.service.write(self.caller(principal), command)
        except Refusal as refusal:
            return {"refused": refusal.code, **refusal.extra}

    def in_one_batch(self, *commands, principal="agent:bot"):
        jobs = [Job(self.caller(principal), command) for command in commands]
        return self.service._writer(self.site.tenant).committer.commit(jobs)

    def proposal(self, tool, arguments, by="agent:bot", **fields):
        fresh = {"request_id": uuid.uuid4().hex, "idempotency_key": uuid.uuid4().hex}
        return Propose(self.caller(by), Proposal(tool=tool, arguments=arguments, **fresh | fields))

    def propose(self, tool, arguments, by="agent:bot", **fields):
        outcome = self.run(by, self.proposal(tool, arguments, by, **fields))
        return outcome[0] if isinstance(outcome, tuple) else outcome

    def call(self, tool, arguments, outcome="succeeded", **fields):
        """Propose, and run it if that is allowed."""
        action = self.propose(tool, arguments, claim=True, **fields)
        return self.report(action, outcome) if action["execute"] else action

    def vote(self, action, by="user:sam", decision="approve", arguments=None):
        vote = commands.Vote(self.caller(by), decision, action["revision"], None, arguments)
        return self.run(by, Decide(action["id"], vote))

    def claim(self, action, arguments=None, facts=None):
        claim = commands.Claim(arguments or action["arguments"], new_claim_id(), facts)
        return self.run(action["proposed_by"], Act(action["id"], claim))

    def report(self, action, outcome="succeeded"):
        report = commands.Report(action["claim_id"], outcome)
        return self.run(action["proposed_by"], Act(action["id"], report))

    def heartbeat(self, action):
        beat = commands.Heartbeat(action["claim_id"])
        return self.run(action["proposed_by"], Act(action["id"], beat))

    def cancel(self, action):
        owner = action["proposed_by"]
        return self.run(owner, Act(action["id"], commands.Cancel(self.caller(owner))))

    def resolve(self, action, outcome, by="user:sam"):
        return self.run(
            by, Act(action["id"], commands.Resolve(self.caller(by), outcome, "checked"))
        )

    def read(self, action):
        with self.service.read(self.site.operator) as reader:
            return queries.get_action(reader, action["id"])

    def events(self, **filters):
        with self.service.read(self.site.operator) as reader:
            return list(queries.all_events(reader, EventFilter(**filters)))

    def note(self, kind, body, **fields):
        note = Note(id=uuid.uuid4().hex, type=kind, body=body, **fields)
        self.run("agent:bot", RecordNotes("agent:bot", [note]))

    def hold(self, cap="stopped", **fields):
        wanted = HoldInput(cap=cap, reason="a drill", **fields)
        return self.site.write(lambda transaction: holds.place_hold(transaction, wanted))

    def holds(self):
        with self.service.read(self.site.operator) as reader:
            return holds.list_holds(reader)

    def lift(self, hold):
        self.site.write(lambda transaction: holds.lift_hold(transaction, hold["id"]))


def codes(action):
    """Its status, then the codes of its reasons."""
    return [action["status"], *(reason["code"] for reason in action["reasons"])]
