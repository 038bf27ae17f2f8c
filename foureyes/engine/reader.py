"""What a query works with: one caller's view of one tenant, and the cache behind it."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from approvals.action import Action
from approvals.deadlines import as_of
from authz.policy import NO_POLICY, Policy
from authz.policy_reader import stored_policy
from authz.scope import Scope, scope
from authz.tokens import Caller
from foureyes.errors import NotFound, Unauthenticated
from ledger import codec
from ledger.log import DamagedLog, Log
from projections import visibility
from projections.control import IN_FORCE, POLICY_VERSIONS, TOKENS, InForce
from projections.delegations import BORROWED
from projections.secret_sources import PlainRequests
from projections.threads import Threads
from projections.workspace import Workspace

MAX_KEPT_POLICIES = 256

_policies: dict[str, Policy] = {}
"""Compiled policies, by the digest of their text."""


class Cache:
    """A tenant's derived rows and payloads, as they were at some head."""

    def __init__(self, connection: Connection, tenant: str) -> None:
        self.workspace = Workspace(connection, Log(connection, tenant))
        self.payloads: dict[int, Any] = {}
        self.payload_sizes: dict[int, int] = {}
        self.payload_bytes = 0
        self.threads = Threads()
        self.plain_requests = PlainRequests()

    def keep_payload(self, seq: int, payload: Any, size_bytes: int) -> None:
        self.payloads[seq], self.payload_sizes[seq] = payload, size_bytes
        self.payload_bytes += size_bytes

    def forget_payloads(self) -> None:
        self.payloads.clear()
        self.payload_sizes.clear()


class Reader:
    def __init__(self, caller: Caller, now: datetime, cache: Cache) -> None:
        self.caller = caller
        self.now = now
        self.cache = cache
        self.workspace = cache.workspace
        self.tenant = cache.workspace.tenant
        self._wanted_payloads: set[int | None] = set()

    @property
    def connection(self) -> Connection:
        """For a query of your own. It sees all that has been recorded so far."""
        return self.workspace.connection

    @property
    def log(self) -> Log:
        return self.workspace.log

    @property
    def in_force(self) -> InForce:
        return self.workspace.get(IN_FORCE)

    @property
    def policy(self) -> Policy:
        in_force = self.in_force
        if not in_force.policy_version:
            return NO_POLICY
        policy = _policies.get(in_force.policy_digest)
        if policy is None:
            seq = in_force.policy_seq
            policy = stored_policy(self.log.envelopes([seq])[seq].data["text"])
            for oldest in list(_policies)[:-MAX_KEPT_POLICIES]:
                _policies.pop(oldest, None)
            _policies[in_force.policy_digest] = policy
        return policy

    def policy_before(self, seq: int) -> Policy:
        """The policy that was in force when that event was recorded."""
        if self.in_force.policy_seq < seq:
            return self.policy
        for version in range(self.in_force.policy_version - 1, 0, -1):
            applied = self.workspace.get(POLICY_VERSIONS, str(version)).seq
            if applied is not None and applied < seq:
                return stored_policy(self.log.envelopes([applied])[applied].data["text"])
        return NO_POLICY

    def current(self, action: Action) -> Action:
        """The action with a passed deadline applied, whether or not that is recorded yet."""
        return as_of(action, self.now, self.in_force.holds)

    @property
    def scope(self) -> Scope:
        return scope(self.policy, self.caller)

    def want_admission(self, caller: Caller) -> None:
        self.workspace.want(IN_FORCE)
        self.workspace.want(TOKENS, caller.token_id or "")
        if caller.is_person:
            self.workspace.want(BORROWED, caller.principal)

    def admit(self, caller: Caller) -> None:
        """Act for `caller` from now on, if the ledger still honours their token."""
        if not caller.holds_keys:
            token = self.workspace.get(TOKENS, caller.token_id or "")
            remedy = "Get a new one with `foureyes token create`."
            if token.principal != caller.principal or token.expires_at is None:
                raise Unauthenticated("bad_token", f"This ledger has no such token. {remedy}")
            if token.revoked_at:
                raise Unauthenticated("token_revoked", f"The token was revoked. {remedy}")
            if token.expires_at <= self.now:
                raise Unauthenticated("token_expired", f"The token has expired. {remedy}")
        self.caller = self.with_delegations(caller)

    def with_delegations(self, caller: Caller) -> Caller:
        """The caller, with what is lent to them at this moment."""
        if not caller.is_person:
            return caller
        lent = self.workspace.get(BORROWED, caller.principal).delegations
        return caller._replace(delegations=tuple(e for e in lent if e.holds_at(self.now)))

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
        self._wanted_payloads.update(seqs)

    def payload(self, seq: int | None) -> Any:
        """An event's payload, or None if it has none or was erased. It must not be changed."""
        if seq is None:
            return None
        known = self.cache.payloads
        if seq not in known:
            self._wanted_payloads.add(seq)
            self._load_payloads()
        if seq not in known:
            self._keep_payloads([seq], self.log.payloads([seq]))
        return known[seq]

    def load(self) -> None:
        """Fetch all that is wanted."""
        self.workspace.load()
        self._load_payloads()

    def _load_payloads(self) -> None:
        """A long payload is not read ahead: it is fetched alone, if its turn comes."""
        known = self.cache.payloads
        if wanted := {s for s in self._wanted_payloads if s is not None and s not in known}:
            rows = self.log.short_payloads(wanted)
            long = {seq for seq, body in rows if body is None}
            self._keep_payloads(wanted - long, [row for row in rows if row[0] not in long])
        self._wanted_payloads = set()

    def _keep_payloads(self, seqs: Iterable[int], rows: Iterable[tuple[int, str]]) -> None:
        for seq, body in rows:
            try:
                self.cache.keep_payload(seq, codec.loads(body), len(body.encode()))
            except ValueError:
                raise DamagedLog(f"the payload of event {seq} is not JSON") from None
        for seq in seqs:
            self.cache.payloads.setdefault(seq, None)
