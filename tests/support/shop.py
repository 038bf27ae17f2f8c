"""A tenant driven through the service alone, so that a test can move its clock."""

from approvals import commands
from authz.errors import Refusal
from authz.tokens import Caller
from foureyes.service.actions.lifecycle import Act
from foureyes.service.policy.simulation import Candidate, simulate
from tests.support.driver import Driver
from tests.support.site import POLICY


class Shop(Driver):
    read = Driver.ask
    seconds_to_read = 0
    """How long a reviewer takes over each vote."""

    def propose(self, tool, arguments, agent="bot", **fields):
        by = f"agent:{agent}"
        return self.do(by, self.proposal(tool, arguments, by, **fields))[0]

    def act(self, action, command, by=None):
        """Gives the action, or None if the command was refused."""
        try:
            return self.do(by or action["proposed_by"], Act(action["id"], command))
        except Refusal:
            return None

    def vote(self, action, decision="approve", by="user:mei", arguments=None):
        self.clock.skip(seconds=self.seconds_to_read)
        vote = commands.Vote(Caller("", by), decision, action["revision"], None, arguments)
        return self.act(action, vote, by)

    def run(self, action, outcome="succeeded", duration_ms=None):
        claimed = self.act(action, commands.Claim(action["arguments"], "claim"))
        return claimed and self.act(action, commands.Report("claim", outcome, None, duration_ms))

    def simulate(self, text=POLICY, **options):
        return self.read(simulate, Candidate(text=text, **options))
