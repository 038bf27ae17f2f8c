"""One tenant's derived tables, with a cache in front and the changes that are not stored yet."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from operator import itemgetter
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from approvals.action import Action
from approvals.guards import MEMORY
from approvals.same_call import beginnings
from ledger import bulk
from ledger.envelope import EPOCH, to_micros
from ledger.log import Log
from ledger.statements import Backlog, Row, fetch
from projections.action_rows import action_row, read_actions
from projections.loading import Found, load_statement, moment
from projections.schema import actions, links, spends, summaries
from projections.summaries import COUNTERS, GRAIN_HOURS, SEPARATOR, Kind, Value, counter_key

_encode = msgspec.json.Encoder().encode


class Workspace:
    """Say what you will read with the `want` methods, and `load` it all in one statement.

    What was not wanted is loaded when it is read. Changes stay in memory until they are drained,
    or until someone takes `connection` or `log` to run a query, which must see them.
    """

    def __init__(self, connection: Connection, log: Log) -> None:
        self.tenant = log.tenant
        self.links: set[Row] = set()
        self.spends: dict[tuple[str, int], str] = {}
        self.counts: dict[tuple[Any, ...], dict[str, int]] = {}
        """What to add to the counters, by series, hour and labels."""
        self._summaries: defaultdict[Kind[Any], dict[str, Any]] = defaultdict(dict)
        self._actions: dict[str, Action | None] = {}
        self._calls: dict[str, dict[str, int]] = {}
        """By a fingerprint or its beginning, the id and seq of each action that may be live."""
        self._loaded_beginnings: set[str] = set()
        self._fingerprints: dict[int, str | None] = {}
        self._spent: dict[str, Decimal] = {}
        self._wanted_summaries: set[tuple[Kind[Any], str]] = set()
        self._wanted_actions: set[str] = set()
        self._wanted_beginnings: set[str] = set()
        self._wanted_moments: set[str] = set()
        self._absent_summaries: set[tuple[Kind[Any], str]] = set()
        self._changed_summaries: set[tuple[Kind[Any], str]] = set()
        self._changed_actions: dict[str, Action] = {}
        self._new_actions: set[str] = set()
        self.backlog = Backlog()
        self.resume(connection, log)

    def resume(
        self,
        connection: Connection,
        log: Log,
        now: datetime = EPOCH,
        unstored_events: Callable[[], list[bulk.Write]] = list,
    ) -> None:
        """Go on with the same cache on another connection. No decision to come is before `now`."""
        self._connection, self._log, self._unstored_events = connection, log, unstored_events
        self.now, self._spent = now, {}

    @property
    def connection(self) -> Connection:
        self.store()
        return self._connection

    @property
    def log(self) -> Log:
        self.store()
        return self._log

    @property
    def cached(self) -> int:
        """How many things the cache holds."""
        return sum(map(len, (*self._summaries.values(), self._actions, self._loaded_beginnings)))

    def want(self, kind: Kind[Value], key: str = "") -> Value | None:
        """Gives the summary if it is cached already."""
        if (value := self._summaries[kind].get(key)) is None:
            self._wanted_summaries.add((kind, key))
        return value

    def get(self, kind: Kind[Value], key: str = "") -> Value:
        """The summary, or an empty one. Whoever changes it must `put` it."""
        if (value := self._summaries[kind].get(key)) is None:
            self._wanted_summaries.add((kind, key))
            self.load()
            value = self._summaries[kind][key]
        return value  # type: ignore[no-any-return]

    def put(self, kind: Kind[Value], key: str, value: Value) -> None:
        self._summaries[kind][key] = value
        self._wanted_summaries.discard(name := (kind, key))
        self._changed_summaries.add(name)

    def scan(self, kind: Kind[Value], first: str, end: str) -> Iterator[tuple[list[str], Value]]:
        """The summaries with `first <= key < end`, in order, each with the parts of its key."""
        query = select(summaries.c.key, summaries.c.value).order_by(summaries.c.key)
        in_range = (summaries.c.key >= kind.prefix + first, summaries.c.key < kind.prefix + end)
        for key, value in self.connection.execute(
            query.where(summaries.c.tenant == self.tenant, *in_range)
        ):
            yield key.split(SEPARATOR)[1:], kind.decode(value)

    def want_action(self, action_id: str) -> Action | None:
        """Gives the action if it is cached already."""
        if action_id not in self._actions:
            self._wanted_actions.add(action_id)
        return self._actions.get(action_id)

    def action(self, action_id: str) -> Action | None:
        if action_id not in self._actions:
            self._wanted_actions.add(action_id)
            self.load()
        return self._actions[action_id]

    def put_action(self, action: Action, *, new: bool = False) -> None:
        self._actions[action.id] = self._changed_actions[action.id] = action
        if new:
            self._new_actions.add(action.id)

    def want_calls(self, starts: Iterable[str]) -> None:
        """Ask for the live actions whose fingerprints have these beginnings."""
        self._wanted_beginnings.update([s for s in starts if s not in self._loaded_beginnings])

    def calls(self, beginning: str) -> Iterator[Action]:
        """Newest first, the wanted actions whose fingerprint begins so, and that may be live."""
        if self._wanted_beginnings:
            self.load()
        ids, over = self._calls.get(beginning, {}), []
        try:
            for action_id in reversed(ids):
                if (action := self.action(action_id)) and _may_be_live(action, self.now):
                    yield action
                else:
                    over.append(action_id)
        finally:
            # Or an agent that is stuck on one failing call would slow its tenant more each time.
            for action_id in over:
                del ids[action_id]

    def fingerprints(self, seqs: Iterable[int]) -> dict[int, str | None]:
        """By seq, with these among them: the fingerprint of each proposal or edit."""
        if unread := [seq for seq in seqs if seq not in self._fingerprints]:
            self._fingerprints |= dict.fromkeys(unread) | dict(self._log.fingerprints(unread))
        return self._fingerprints

    def put_fingerprint(self, fingerprint: str, action_id: str, seq: int) -> None:
        self._fingerprints[seq] = fingerprint
        self._add_call(fingerprint, action_id, seq)

    def want_spent(self, key: str, micros: int) -> None:
        if (name := moment(key, micros)) not in self._spent:
            self._wanted_moments.add(name)

    def spent(self, key: str, micros: int) -> Decimal:
        """How much of the meter's total with that key had been spent by a time in the past."""
        if (name := moment(key, micros)) not in self._spent:
            self.store()
            self._wanted_moments.add(name)
            self.load()
        return self._spent[name]

    def load(self) -> None:
        """Fetch all that is wanted, in one statement, and in one more the events of any actions."""
        keys = {kind.prefix + key: (kind, key) for kind, key in self._wanted_summaries}
        ids, starts, moments = self._wanted_actions, self._wanted_beginnings, self._wanted_moments
        if not (keys or ids or starts or moments):
            return
        self._wanted_summaries, self._wanted_actions = set(), set()
        self._wanted_beginnings, self._wanted_moments = set(), set()
        rows = fetch(
            self._connection,
            load_statement(self._connection.dialect.name),
            tenant=self.tenant,
            since=to_micros(self.now - MEMORY),
            keys=bulk.json_list(list(keys)),
            ids=bulk.json_list(ids),
            beginnings=bulk.json_list(starts),
            moments=bulk.json_list(moments),
        )
        outlines = []
        for found, name, value in rows:
            if found == Found.SUMMARY:
                kind, key = keys.pop(name)
                self._summaries[kind][key] = kind.decode(value)
            elif found == Found.SPENT:
                self._spent[name] = Decimal(value or 0)
            elif value is not None:
                outlines.append((name if found == Found.CALL else None, value))
        for kind, key in keys.values():
            self._summaries[kind][key] = kind.empty()
        self._absent_summaries.update(keys.values())
        self._actions.update(dict.fromkeys(ids))
        self._loaded_beginnings |= starts
        if outlines:
            self._add_stored_actions(outlines, starts)

    def forget_calls(self) -> None:
        self._calls, self._loaded_beginnings, self._fingerprints = {}, set(), {}

    def forget(self, action_ids: Iterable[str | None]) -> None:
        """Drop what another writer's notes, and its events of these actions, may have changed."""
        for action_id in action_ids:
            self._actions.pop(action_id or "", None)
        for kind in [kind for kind in self._summaries if not kind.steady]:
            del self._summaries[kind]
        self._absent_summaries.clear()
        self.forget_calls()

    def store(self) -> None:
        """Write the changes, and the events that made them."""
        self._write()
        self.backlog.wait()

    def store_ahead(self) -> None:
        """As `store`, if the database can work on it while Python goes on."""
        if self.backlog.allow(self._connection):
            self._write()

    def _write(self) -> None:
        events = self._unstored_events()
        if events or self._changed_summaries or self._changed_actions or self.links or self.counts:
            bulk.write(self._connection, [*events, *self.drain()])

    def drain(self, *, forget_the_rest: bool = False) -> list[bulk.Write]:
        """Hand over the changes, to be stored with their events. They always stay cached."""
        if self.counts:
            self._add_counts()
        tenant, changed, new_actions = self.tenant, self._changed_summaries, self._new_actions
        # An insert costs the database less than an upsert that finds nothing.
        new = changed & self._absent_summaries
        self._absent_summaries -= new
        rows = {key: action_row(tenant, action) for key, action in self._changed_actions.items()}
        writes: list[bulk.Write] = [
            (actions, "insert", [row for key, row in rows.items() if key in new_actions]),
            (actions, "upsert", [row for key, row in rows.items() if key not in new_actions]),
            (summaries, "insert", self._summary_rows(new)),
            (summaries, "upsert", self._summary_rows(changed - new)),
            (spends, "upsert", [(tenant, *key, total) for key, total in self.spends.items()]),
            (links, "ignore", list(self.links)),
        ]
        if forget_the_rest:
            kept, self._summaries = self._summaries, defaultdict(dict)
            for kind, key in changed:
                self._summaries[kind][key] = kept[kind][key]
            self._actions, self._absent_summaries = dict(self._changed_actions), set()
        self._changed_summaries, self._changed_actions, self._new_actions = set(), {}, set()
        self.links, self.spends = set(), {}
        return writes

    def _add_stored_actions(self, outlines: list[tuple[str | None, str]], starts: set[str]) -> None:
        stored = read_actions(self._log, [outline for _, outline in outlines])
        for (fingerprint, _), action in zip(outlines, stored, strict=True):
            self._actions[action.id] = self._actions.get(action.id) or action
            if fingerprint:
                self._add_call(fingerprint, action.id, action.seq)
        for start in starts.intersection(self._calls):
            self._calls[start] = dict(sorted(self._calls[start].items(), key=itemgetter(1)))

    def _add_call(self, fingerprint: str, action_id: str, seq: int) -> None:
        for key in (*beginnings(fingerprint), fingerprint):
            self._calls.setdefault(key, {})[action_id] = seq

    def _summary_rows(self, names: set[tuple[Kind[Any], str]]) -> list[Row]:
        tenant, cached = self.tenant, self._summaries
        return [(tenant, k.prefix + key, _encode(cached[k][key]).decode()) for k, key in names]

    def _add_counts(self) -> None:
        targets = [
            (counter_key(series, grain, hour - hour % hours, *labels), counts)
            for (series, hour, *labels), counts in self.counts.items()
            for grain, hours in GRAIN_HOURS.items()
        ]
        self.counts = {}
        for key, _ in targets:
            self.want(COUNTERS, key)
        for key, counts in targets:
            totals = self.get(COUNTERS, key)
            fields = len(totals)
            for name, count in counts.items():
                totals[name] = totals.get(name, 0) + count
            # In one order, however the events fell into batches, so that a rebuild is identical.
            self.put(
                COUNTERS, key, totals if len(totals) == fields else dict(sorted(totals.items()))
            )


def _may_be_live(action: Action, now: datetime) -> bool:
    return action.is_live(now - MEMORY) or action.may_yet_succeed
