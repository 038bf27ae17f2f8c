"""What a command works with: a `Reader` that can also record events."""

from functools import partial
from typing import Any

from sqlalchemy import Connection

from approvals.context import Context
from approvals.events import Event, Proposed
from approvals.evolve import Subject
from authz.tokens import Caller
from foureyes.engine.history import past_of
from foureyes.engine.reader import Cache, Reader
from ledger import codec
from ledger.appender import Appender, Payload
from ledger.envelope import FORMAT_VERSION, Envelope
from ledger.log import Log
from projections import projector
from projections.event_keys import search_keys
from projections.events import NOTE_TYPES
from projections.history import StoredHistory


class Transaction(Reader):
    """One batch of commands on one tenant. What is recorded is seen by the commands after it.

    Events recorded before a `Refusal` are kept. Any other exception undoes the command.
    """

    def __init__(
        self, connection: Connection, caller: Caller, head: Appender, cache: Cache
    ) -> None:
        super().__init__(caller, head.now, cache)
        self.head = head
        self.history = StoredHistory(self.workspace)
        self.left_pending: list[str] = []
        """The actions that stopped being pending, whose waiters can be told."""
        self.event_types: list[str] = []
        self.decisions: list[str] = []
        self.workspace.resume(connection, Log(connection, self.tenant), head.now, head.drain)

    def context(self) -> Context:
        in_force = self.in_force
        version, past = in_force.policy_version, partial(past_of, self)
        return Context(self.policy, version, in_force.holds, self.history, self.now, past)

    def record(
        self,
        event: Event,
        payload: dict[str, Any] | None = None,
        *,
        about: Subject | None = None,
        action_id: str | None = None,
        kind: str | None = None,
        actor: str | None = None,
        fingerprint: str | None = None,
    ) -> Envelope:
        """Append and project an event. `kind` and `actor` default to its own and the caller."""
        envelope = Envelope(
            FORMAT_VERSION,
            self.tenant,
            self.head.tree.size,
            self.now,
            kind or event.TYPE,
            actor or self.caller.principal,
            event,
        )
        if about is not None:
            envelope.owner, envelope.on_behalf_of = about.owner, about.on_behalf_of
            envelope.request_id, envelope.action_id = about.request_id, action_id
            envelope.tool, envelope.business_id = about.tool, about.business_id
            envelope.related_ids = (*about.related_ids, *getattr(event, "related_ids", ()))
        stored = None
        if payload is not None:
            stored = Payload(codec.dumps(payload), fingerprint)
            if fingerprint:
                self.workspace.put_fingerprint(fingerprint, action_id or "", envelope.seq)
        self.head.append(envelope, stored, search_keys(envelope))
        # Only history reads a note back, and the rest would soon push the actions out of the cache.
        if self.cache.threads.follow(envelope) or envelope.type not in NOTE_TYPES:
            self.cache.keep_payload(envelope.seq, payload, len(stored.body) if stored else 0)
        self.cache.plain_requests.follow(self.workspace, envelope, stored.body if stored else b"")
        self.event_types.append(envelope.type)
        if type(event) is Proposed:
            self.decisions.append(event.status)
        projector.project(self.workspace, envelope, event)
        return envelope
