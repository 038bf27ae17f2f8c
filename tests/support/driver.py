"""What every test driver does: call the use cases of one tenant directly, with no server."""

import uuid

from foureyes.service.actions.lifecycle import Propose
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.actions.queries import all_events, get_action
from foureyes.service.inputs import Note, Proposal
from projections.filters import EventFilter


class Driver:
    def __init__(self, site):
        self.site, self.service, self.operator = site, site.service, site.operator
        self.clock, self.apply, self.write = site.clock, site.apply, site.write
        self._callers = {}

    def caller(self, principal):
        if principal not in self._callers:
            self._callers[principal] = self.service.authenticate(self.site.token(principal))
        return self._callers[principal]

    def do(self, principal, command):
        return self.service.write(self.caller(principal), command)

    def ask(self, query, *arguments, by=None):
        with self.service.read(self.caller(by) if by else self.operator) as reader:
            return query(reader, *arguments)

    def proposal(self, tool, arguments, by="agent:bot", **fields):
        fresh = {"request_id": uuid.uuid4().hex, "idempotency_key": uuid.uuid4().hex}
        return Propose(self.caller(by), Proposal(tool=tool, arguments=arguments, **fresh | fields))

    def record_note(self, kind, body, **fields):
        note = Note(id=uuid.uuid4().hex, type=kind, body=body, **fields)
        self.do("agent:bot", RecordNotes("agent:bot", [note]))

    def now(self, action):
        return self.ask(get_action, action["id"])

    def events(self, **filters):
        return self.ask(lambda reader: list(all_events(reader, EventFilter(**filters))))
