"""A throwaway ledger, in which a policy decides calls by the same code as the real one."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection, StaticPool, create_engine
from sqlalchemy.schema import CreateTable

from approvals import commands, events
from approvals.action import Action, Outcome
from approvals.decide import propose
from approvals.evolve import Subject
from approvals.execution import reported_ids
from approvals.recall import with_history
from authz.assess import Call, identify
from authz.policy_reader import stored_policy
from foureyes.engine.reader import Cache
from foureyes.engine.transaction import Transaction
from foureyes.service.actions.lifecycle import current_call, record_steps
from foureyes.service.policy.versions import put_in_force
from foureyes.service.service import system
from ledger import schema as ledger_schema
from ledger.appender import Appender, Head
from ledger.envelope import EPOCH, Envelope
from projections import rollups
from projections import schema as derived_schema
from projections.events import Noted
from projections.threads import Threads

MAX_CACHED = 20_000
_CALLER = system("sandbox", "sandbox")


@contextmanager
def scratch_database() -> Iterator[Connection]:
    """A temporary SQLite database, which may outgrow memory and leaves no file behind."""
    engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(""), poolclass=StaticPool)
    try:
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = OFF")
            connection.exec_driver_sql("PRAGMA cache_size = -16000")
            yield connection
    finally:
        engine.dispose()


@contextmanager
def sandbox(policy_text: str) -> Iterator["Sandbox"]:
    with scratch_database() as connection:
        for metadata in (ledger_schema.metadata, derived_schema.metadata):
            for table in metadata.sorted_tables:
                connection.execute(CreateTable(table))
        # Nobody searches a sandbox, so it needs only the indexes that decisions use.
        needed = ["payloads_by_fingerprint", "actions_by_id"]
        if stored_policy(policy_text).reads_history:
            needed.append("events_by_request")
        for table in (ledger_schema.events, ledger_schema.payloads, derived_schema.actions):
            for index in table.indexes:
                if index.name in needed:
                    index.create(connection)
        yield Sandbox(connection, policy_text)


class Sandbox:
    """A ledger under one policy. Only `advance` moves its clock.

    It keeps arguments, results and messages only if the policy reads history.
    """

    def __init__(self, connection: Connection, policy_text: str) -> None:
        head = Appender(Head(_CALLER.tenant), EPOCH)
        self.transaction = _Transaction(connection, head, Cache(connection, _CALLER.tenant))
        put_in_force(self.transaction, stored_policy(policy_text))
        self.policy = self.transaction.policy

    def advance(self, time: datetime) -> None:
        self.transaction.head.advance(time)
        self.transaction.now = self.transaction.head.now

    def want(self, action_id: str, call: Call | None = None) -> None:
        """Names an action that will be played soon, so that a page's history is loaded at once."""
        transaction = self.transaction
        transaction.workspace.want_action(action_id)
        if call is not None:
            transaction.history.want_to_judge(call, self.policy)

    def action(self, action_id: str) -> Action | None:
        return self.transaction.workspace.action(action_id)

    def identified(self, call: Call) -> Call:
        """The call with what the policy takes from it, and from its history as that stands."""
        context = self.transaction.context()
        return identify(self.policy, with_history(call, context), context.now)

    def hear(self, about: Subject, conversation_id: str | None, body: Any) -> None:
        """The end user writes a message."""
        if self.policy.reads_history:
            note = Noted(str(self.transaction.head.tree.size), conversation_id=conversation_id)
            self.transaction.record(note, {"body": body}, about=about, kind="intent")

    def consider(self, call: Call) -> events.Proposed:
        """What proposing an identified call would record now. Nothing is recorded."""
        event = next(propose(commands.Propose(call, "sandbox"), self.transaction.context())).event
        assert isinstance(event, events.Proposed)
        return event

    def record(self, action_id: str, about: Call | Action, steps: Iterable[events.Step]) -> None:
        record_steps(self.transaction, action_id, about, steps)

    def begin(self, action_id: str, call: Call, proposed: events.Proposed) -> None:
        self.record(action_id, call, [events.Step(proposed, {"arguments": call.arguments})])

    def finish(self, action_id: str, outcome: Outcome = "succeeded", result: Any = None) -> None:
        """Suppose that the action got any votes it needed, and ran. A denied one stays denied."""
        action = self.action(action_id)
        if action is not None and action.status in ("pending", "approved"):
            if outcome == "unknown" and action.decision.risk == "read":
                outcome = "failed"
            claimed = events.Claimed("running", action.revision, "sandbox", 1)
            self.record(action_id, action, [events.Step(claimed)])
            self.report(action, events.Reported(outcome, outcome), {"result": result})

    def report(self, action: Action, event: events.Reported, payload: Any) -> None:
        """Records a report, with the ids that this policy takes from its result."""
        ids: tuple[str, ...] = ()
        # Only history has a use for them: through them a later write outdates a result.
        if payload and self.policy.reads_history:
            call, context = current_call(self.transaction, action), self.transaction.context()
            ids = reported_ids(action, call, payload["result"], context)[0] if call else ()
        self.record(action.id, action, [events.Step(replace(event, related_ids=ids), payload)])

    def settle(self) -> None:
        """Store what has happened, and forget enough of it that memory stays flat."""
        old, cache = self.transaction, self.transaction.cache
        if not self.policy.reads_history:
            old.workspace.links.clear()
        old.workspace.store()
        cache.forget_payloads()
        cache.threads = Threads()
        if cache.workspace.cached > MAX_CACHED:
            cache = Cache(old.connection, old.tenant)
        self.transaction = _Transaction(old.connection, old.head, cache)

    def counts(self) -> Counter[str]:
        """The counters behind `stats`, added up over all its calls."""
        self.settle()
        total: Counter[str] = Counter()
        hours = range(rollups.hour_of(self.transaction.now) + 1)
        for _, _, counts in rollups.read(self.transaction.workspace, "calls", hours, "day"):
            total.update(counts)
        return total


class _Transaction(Transaction):
    def __init__(self, connection: Connection, head: Appender, cache: Cache) -> None:
        super().__init__(connection, _CALLER, head, cache)

    def record(
        self,
        event: events.Event,
        payload: dict[str, Any] | None = None,
        *,
        about: Subject | None = None,
        **fields: Any,
    ) -> Envelope:
        if not self.policy.reads_history:
            payload = {} if fields.get("fingerprint") else None
        return super().record(event, payload, about=about, **fields)
