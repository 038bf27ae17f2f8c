"""The use cases called directly, for tests that move the clock or choose the batches."""

from sqlalchemy import select

from approvals import commands
from foureyes.engine.batch import Job
from foureyes.errors import Refusal
from foureyes.service.actions.lifecycle import Act, new_claim_id
from foureyes.service.inputs import HoldInput
from foureyes.service.oversight.changes import Decide
from foureyes.service.rollout import holds
from projections.schema import metadata
from tests.support.driver import Driver


def derived_tables(site):
    with site.service.database.connect() as connection:
        return {
            table.name: sorted(
                map(tuple, connection.execute(select(table).where(table.c.tenant == site.tenant))),
                key=repr,
            )
            for table in metadata.sorted_tables
        }


class Desk(Driver):
    """Each method gives the action as it then stands, or `{"refused": code}`."""

    read, note = Driver.now, Driver.record_note

    def run(self, principal, command):
        try:
            return self.do(principal, command)
        except Refusal as refusal:
            return {"refused": refusal.code, **refusal.extra}

    def in_one_batch(self, *commands, principal="agent:bot"):
        jobs = [Job(self.caller(principal), command) for command in commands]
        return self.service._writer(self.site.tenant).committer.commit(jobs)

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

    def hold(self, cap="stopped", **fields):
        wanted = HoldInput(cap=cap, reason="a drill", **fields)
        return self.site.write(lambda transaction: holds.place_hold(transaction, wanted))

    def holds(self):
        return self.ask(holds.list_holds)

    def lift(self, hold):
        self.site.write(lambda transaction: holds.lift_hold(transaction, hold["id"]))


def codes(action):
    """Its status, then the codes of its reasons."""
    return [action["status"], *(reason["code"] for reason in action["reasons"])]
