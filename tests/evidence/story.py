"""Writing a log through the service, with no server."""

import uuid

from approvals import commands
from foureyes.service.actions import Act, Propose
from foureyes.service.changes import Decide
from foureyes.service.inputs import Note, Proposal
from foureyes.service.notes import RecordNotes
from foureyes.service.queries import all_events, get_action
from foureyes.service.verification import verify_database
from projections.filters import EventFilter


class Story:
    def __init__(self, site):
        self.site, self.service = site, site.service
        self._callers = {}

    def tell(self):
        self.site.apply()
        self.note("r1", "intent", "Refund A1, and write to ann@example.com")
        self.read = self.run("get_order", {"order_id": "A1"}, "r1", result={"total": 800})
        self.refund = self.propose("refund_order", {"order_id": "A1", "amount": 800}, "r1")
        self.vote("user:mei", self.refund, comment="Checked with Ann")
        self.vote("user:omar", self.refund)
        self.report(self.claim(self.refund), result={"refund_id": "R9"})
        self.other = self.run("get_order", {"order_id": "B2"}, "r2", result="bob@example.com")
        self.waiting = self.propose("close_account", {"account": "7"}, "r3")
        return self

    def caller(self, principal):
        if principal not in self._callers:
            self._callers[principal] = self.service.authenticate(self.site.token(principal))
        return self._callers[principal]

    def do(self, principal, command):
        return self.service.write(self.caller(principal), command)

    def note(self, request_id, kind, body, **fields):
        note = Note(id=uuid.uuid4().hex, type=kind, request_id=request_id, body=body, **fields)
        self.do("agent:bot", RecordNotes("agent:bot", [note]))

    def propose(self, tool, arguments, request_id="r", agent="agent:bot", **fields):
        fields.setdefault("idempotency_key", uuid.uuid4().hex)
        proposal = Proposal(tool=tool, arguments=arguments, request_id=request_id, **fields)
        return self.do(agent, Propose(self.caller(agent), proposal))[0]

    def run(self, tool, arguments, request_id="r", result=None, **fields):
        return self.report(self.propose(tool, arguments, request_id, claim=True, **fields), result)

    def vote(self, voter, action, decision="approve", **fields):
        vote = commands.Vote(self.caller(voter), decision, action["revision"], **fields)
        return self.do(voter, Decide(action["id"], vote))

    def claim(self, action):
        return self.do("agent:bot", Act(action["id"], commands.Claim(action["arguments"], "c")))

    def report(self, action, result=None, outcome="succeeded"):
        report = commands.Report(action["claim_id"], outcome, result)
        return self.do(action["proposed_by"], Act(action["id"], report))

    def now(self, action):
        with self.service.read(self.site.operator) as reader:
            return get_action(reader, action["id"])

    def events(self, **filters):
        with self.service.read(self.site.operator) as reader:
            return list(all_events(reader, EventFilter(**filters)))

    def verify(self, **options):
        return verify_database(self.service, self.site.operator, **options)
