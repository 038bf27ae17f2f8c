"""A tenant driven through the service alone, so that a test can move its clock."""

import uuid

from approvals import commands
from authz.errors import Refusal
from authz.tokens import Caller
from foureyes.service.actions.lifecycle import Act, Propose
from foureyes.service.inputs import Proposal
from foureyes.service.policy.simulation import Candidate, simulate
from tests.support.site import POLICY


class Shop:
    def __init__(self, site):
        self.site, self.clock, self.apply, self.write = site, site.clock, site.apply, site.write
        self._callers = {}

    def caller(self, principal):
        if principal not in self._callers:
            self._callers[principal] = self.site.service.authenticate(self.site.token(principal))
        return self._callers[principal]

    def read(self, query, *arguments, by=None):
        with self.site.service.read(self.caller(by) if by else self.site.operator) as reader:
            return query(reader, *arguments)

    def propose(self, tool, arguments, agent="bot", **fields):
        caller = self.caller(f"agent:{agent}")
        fresh = {"request_id": uuid.uuid4().hex, "idempotency_key": uuid.uuid4().hex}
        proposal = Proposal(tool=tool, arguments=arguments, **fresh | fields)
        return self.site.service.write(caller, Propose(caller, proposal))[0]

    def act(self, action, command, by=None):
        """Gives the action, or None if the command was refused."""
        try:
            caller = self.caller(by or action["proposed_by"])
            return self.site.service.write(caller, Act(action["id"], command))
        except Refusal:
            return None

    def vote(self, action, decision="approve", by="user:mei", arguments=None):
        vote = commands.Vote(Caller("", by), decision, action["revision"], None, arguments)
        return self.act(action, vote, by)

    def run(self, action, outcome="succeeded", duration_ms=None):
        claimed = self.act(action, commands.Claim(action["arguments"], "claim"))
        return claimed and self.act(action, commands.Report("claim", outcome, None, duration_ms))

    def simulate(self, text=POLICY, **options):
        return self.read(simulate, Candidate(text=text, **options))
