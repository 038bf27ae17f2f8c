"""What a use case works with: a `Reader` for queries, a `Transaction` for commands."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from approvals.action import Action
from approvals.context import Context
from approvals.deadlines import as_of
from approvals.events import Event, Proposed
from approvals.evolve import Subject
from authz.errors import NotFound, Unauthenticated
from authz.policy import NO_POLICY, Policy
from authz.policy_reader import stored_policy
from authz.scope import Scope, scope
from authz.tokens import Caller
from ledger import codec
from ledger.appender import Appender, Payload
from ledger.bulk import Write
from ledger.drafts import NeedsLock
from ledger.envelope import FORMAT_VERSION, Envelope
from ledger.log import Log
from projections import projector, visibility
from projections.control import (
    CONTROL_KEY,
    Control,
    PolicyVersion,
    Token,
    control,
    policy_key,
    token_key,
)
from projections.event_keys import search_keys
from projections.history import StoredHistory
from projections.notes import NOTE_TYPES
from projections.workspace import Workspace

MAX_KEPT_POLICIES = 256

_policies: dict[str, Policy] = {}
"""Compiled policies, by the digest of their text."""


def _refuse_to_flush() -> list[Write]:
    raise NeedsLock


class Cache:
    """A tenant's derived rows and payloads, true until someone else writes to it."""

    def __init__(self, connection: Connection, tenant: str) -> None:
        self.workspace = Workspace(connection, Log(connection, tenant))
        self.payloads: dict[int, Any] = {}
        self.payload_bytes = 0


class Reader:
    def __init__(self, connection: Connection, caller: Caller, now: datetime, cache: Cache) -> None:
        self.connection = cache.workspace.connection = cache.workspace.log.connection = connection
        self.caller = caller
        self.now = now
        self.cache = cache
        self.workspace = cache.workspace
        self.log = cache.workspace.log
        self.tenant = cache.workspace.tenant
        self._wanted_payloads: set[int] = set()

    @property
    def control(self) -> Control:
        return control(self.workspace)

    @property
    def policy(self) -> Policy:
        in_force = self.control
        if not in_force.policy_version:
            return NO_POLICY
        policy = _policies.get(in_force.policy_digest)
        if policy is None:
            self.workspace.flush()
            seq = in_force.policy_seq
            policy = stored_policy(self.log.envelopes([seq])[seq].data["text"])
            for oldest in list(_policies)[:-MAX_KEPT_POLICIES]:
                _policies.pop(oldest, None)
            _policies[in_force.policy_digest] = policy
        return policy

    def policy_before(self, seq: int) -> Policy:
        """The policy that was in force when that event was recorded."""
        if self.control.policy_seq < seq:
            return self.policy
        for version in range(self.control.policy_version - 1, 0, -1):
            applied = self.workspace.tally(policy_key(version), PolicyVersion).seq
            if applied is not None and applied < seq:
                self.workspace.flush()
                return stored_policy(self.log.envelopes([applied])[applied].data["text"])
        return NO_POLICY

    def current(self, action: Action) -> Action:
        """The action with a passed deadline applied, whether or not that is recorded yet."""
        return as_of(action, self.now, self.control.holds)

    @property
    def scope(self) -> Scope:
        return scope(self.policy, self.caller)

    def want_admission(self, caller: Caller) -> None:
        self.workspace.want_tallies([CONTROL_KEY, token_key(caller.token_id or "")])

    def admit(self, caller: Caller) -> None:
        """Act for `caller` from now on, if the ledger still honours their token."""
        if not caller.holds_keys:
            token = self.workspace.tally(token_key(caller.token_id or ""), Token)
            remedy = "Get a new one with `foureyes token create`."
            if token.principal != caller.principal or token.expires_at is None:
                raise Unauthenticated("bad_token", f"This ledger has no such token. {remedy}")
            if token.revoked_at:
                raise Unauthenticated("token_revoked", f"The token was revoked. {remedy}")
            if token.expires_at <= self.now:
                raise Unauthenticated("token_expired", f"The token has expired. {remedy}")
        self.caller = caller

    def visible_action(self, action_id: str) -> Action:
        action = self.workspace.action(action_id)
        if action is not None and action.owner == self.caller.principal:
            return action
        return self.visible_actions([action_id])[0]

    def visible_actions(self, action_ids: Collection[str]) -> list[Action]:
        for action_id in action_ids:
            self.workspace.want_action(action_id)
        found = [action for each in action_ids if (action := self.workspace.action(each))]
        if len(found) < len(action_ids) or not visibility.sees(self.workspace, self.scope, found):
            raise NotFound("not_found", "There is no such action that you may see. Check the id.")
        return found

    def want_payloads(self, seqs: Iterable[int | None]) -> None:
        known = self.cache.payloads
        self._wanted_payloads.update([seq for seq in seqs if seq is not None and seq not in known])

    def payload(self, seq: int | None) -> Any:
        """An event's payload, or None if it has none or was erased. It must not be changed."""
        if seq is None:
            return None
        known = self.cache.payloads
        if seq not in known:
            wanted, self._wanted_payloads = self._wanted_payloads | {seq}, set()
            bodies = dict(self.log.short_payloads(wanted))
            known.update(dict.fromkeys(wanted - bodies.keys()))
            # A long payload is not read ahead: it is fetched alone, if its turn comes.
            if seq not in known and bodies[seq] is None:
                bodies.update(self.log.payloads([seq]))
                known[seq] = None  # It may have been erased in between.
            for found, body in bodies.items():
                if body is not None:
                    known[found] = codec.loads(body)
                    self.cache.payload_bytes += len(body)
        return known[seq]


class Transaction(Reader):
    """One batch of commands on one tenant. What is recorded is seen by the commands after it.

    Events recorded before a `Refusal` are kept. Any other exception undoes the command.
    """

    def __init__(
        self,
        connection: Connection,
        caller: Caller,
        head: Appender,
        cache: Cache,
        *,
        locked: bool = True,
    ) -> None:
        super().__init__(connection, caller, head.now, cache)
        self.head = head
        self.history = StoredHistory(self.workspace)
        self.left_pending: list[str] = []
        self.event_types: list[str] = []
        self.decisions: list[str] = []
        # Nothing of our own: in a cycle with us, a dropped cache would wait for the collector.
        self.workspace.unstored_events = head.drain if locked else _refuse_to_flush
        self.workspace.flushed, self.workspace.now = False, head.now

    def context(self) -> Context:
        in_force = self.control
        return Context(self.policy, in_force.policy_version, in_force.holds, self.history, self.now)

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
        # No command reads a note back, and they would soon push the actions out of the cache.
        if envelope.type not in NOTE_TYPES:
            self.cache.payloads[envelope.seq] = payload
            self.cache.payload_bytes += len(stored.body) if stored else 0
        self.head.append(envelope, stored, search_keys(envelope))
        self.event_types.append(envelope.type)
        if type(event) is Proposed:
            self.decisions.append(event.status)
        projector.project(self.workspace, envelope, event)
        return envelope
