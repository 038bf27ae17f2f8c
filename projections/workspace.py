"""One tenant's derived tables, with a cache in front and the changes that are not stored yet."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, bindparam, literal_column, select, union_all

from approvals.action import OPEN, Action
from approvals.guards import MEMORY
from approvals.same_call import beginnings
from approvals.votes import barred_voters
from authz.ids import folded, person
from ledger import bulk
from ledger.drafts import fetch
from ledger.envelope import EPOCH, to_micros
from ledger.log import Log
from ledger.schema import events, payloads
from projections.schema import actions, links, spends, tallies

SEPARATOR = "\x1f"
"""Joins the parts of a tally's key. No id holds a control character."""

Tally = TypeVar("Tally")

_encode = msgspec.json.Encoder().encode
_decoder: Callable[[Any], Callable[[str], Any]] = cache(
    lambda kind: msgspec.json.Decoder(kind).decode
)
decode_action = msgspec.json.Decoder(Action).decode


@cache
def _load(dialect: str) -> Any:
    def rows(kind: int, key: Any, value: Any) -> Any:
        return select(literal_column(str(kind)).label("kind"), key.label("k"), value.label("v"))

    mine = rows(0, tallies.c.key, tallies.c.value).where(tallies.c.tenant == bindparam("tenant"))
    its_action = select(events.c.action_id).where(
        events.c.tenant == payloads.c.tenant, events.c.seq == payloads.c.seq
    )
    # Scalar subqueries, not joins, so that no planner can start anywhere but at the fingerprint.
    live_record = select(actions.c.record).where(
        actions.c.id == its_action.correlate(payloads).scalar_subquery(),
        actions.c.status.in_([literal_column(f"'{each}'") for each in sorted(OPEN)])
        | (actions.c.succeeded_at > bindparam("since"))
        # A person called it failed, and a late report may yet say that it succeeded.
        | actions.c.record.contains('"resolved_by":'),
    )
    fingerprint = payloads.c.fingerprint
    calls = rows(2, fingerprint, live_record.correlate(payloads).scalar_subquery())
    return union_all(
        bulk.lookup(dialect, mine, tallies.c.key, "keys"),
        # Ids and fingerprints are hashed with the tenant. Naming it too would offer a worse index.
        bulk.lookup(dialect, rows(1, actions.c.tenant, actions.c.record), actions.c.id, "ids"),
        bulk.lookup_beginnings(dialect, calls, fingerprint, "beginnings"),
    )


class Workspace:
    """Whatever is asked for is loaded at once. To save round trips, `want` it first.

    The cache is true for as long as nobody else appends to the tenant's log.
    """

    def __init__(self, connection: Connection, log: Log) -> None:
        self.connection = connection
        self.log = log
        self.tenant = log.tenant
        self.unstored_events: Callable[[], list[bulk.Write]] = list
        self.flushed = False
        self.links: set[bulk.Row] = set()
        self.spends: dict[tuple[str, int], str] = {}
        self.counts: dict[tuple[Any, ...], dict[str, int]] = {}
        self.now: datetime = EPOCH
        """No later than the time of any decision that is still to be made."""
        self._tallies: dict[str, Any] = {}
        self._actions: dict[str, Action | None] = {}
        self._calls: dict[str, dict[str, int]] = {}
        """By a fingerprint or its beginning, the id and seq of each action that may be live."""
        self._loaded_beginnings: set[str] = set()
        self._fingerprints: dict[int, str | None] = {}
        self._wanted: tuple[set[str], set[str], set[str]] = set(), set(), set()
        self._absent_tallies: set[str] = set()
        self._changed_tallies: set[str] = set()
        self._changed_actions: dict[str, Action] = {}

    @property
    def cached(self) -> int:
        return len(self._tallies) + len(self._actions) + len(self._loaded_beginnings)

    def want_tallies(self, keys: Iterable[str]) -> None:
        self._wanted[0].update([key for key in keys if key not in self._tallies])

    def want_tally(self, key: str, kind: type[Tally]) -> Tally | None:
        """The tally, if it is cached already."""
        if key in self._tallies:
            return self.tally(key, kind)
        self._wanted[0].add(key)
        return None

    def want_action(self, action_id: str) -> Action | None:
        """The action, if it is cached already."""
        if action_id not in self._actions:
            self._wanted[1].add(action_id)
        return self._actions.get(action_id)

    def want_calls(self, starts: Iterable[str]) -> None:
        """Ask for the live actions whose fingerprints have these beginnings."""
        self._wanted[2].update([each for each in starts if each not in self._loaded_beginnings])

    def load(self) -> bool:
        """Fetch all that is wanted, in one statement. Returns whether that found any action."""
        keys, ids, starts = self._wanted
        if not (keys or ids or starts):
            return False
        self._wanted = set(), set(), set()
        parameters = {
            "tenant": self.tenant,
            "keys": bulk.json_list(keys),
            "ids": bulk.json_list(ids),
            "beginnings": bulk.json_list(starts),
            "since": to_micros(self.now - MEMORY),
        }
        self._tallies.update(dict.fromkeys(keys))
        self._absent_tallies |= keys
        self._actions.update(dict.fromkeys(ids))
        self._loaded_beginnings |= starts
        found_action, calls = False, []
        statement = _load(self.connection.dialect.name)
        for kind, key, value in fetch(self.connection, statement, parameters):
            if kind == 0:
                self._tallies[key] = value
                self._absent_tallies.discard(key)
            elif kind == 2:
                if value is not None:
                    calls.append((key, decode_action(value)))
            elif key == self.tenant:
                action = decode_action(value)
                self._actions[action.id], found_action = action, True
        for fingerprint, action in calls:
            self._actions[action.id] = self._actions.get(action.id) or action
            self._add_call(fingerprint, action.id, action.seq)
        for start in starts.intersection(self._calls):
            self._calls[start] = dict(sorted(self._calls[start].items(), key=itemgetter(1)))
        return found_action

    def tally(self, key: str, kind: type[Tally]) -> Tally:
        """The tally, or an empty one. Whoever changes it must `put_tally` it."""
        if key not in self._tallies:
            self._wanted[0].add(key)
            self.load()
        value = self._tallies[key]
        if value is None or type(value) is str:
            value = self._tallies[key] = kind() if value is None else _decoder(kind)(value)
        return value  # type: ignore[no-any-return]

    def put_tally(self, key: str, value: object) -> None:
        self._tallies[key] = value
        self._wanted[0].discard(key)
        self._changed_tallies.add(key)

    def scan(self, first: str, end: str, kind: type[Tally]) -> Iterator[tuple[list[str], Tally]]:
        """The stored tallies with `first <= key < end`, in order, each with its key's parts."""
        query = select(tallies.c.key, tallies.c.value).order_by(tallies.c.key)
        query = query.where(tallies.c.tenant == self.tenant, tallies.c.key >= first)
        for key, value in self.connection.execute(query.where(tallies.c.key < end)):
            yield key.split(SEPARATOR), _decoder(kind)(value)

    def action(self, action_id: str) -> Action | None:
        if action_id not in self._actions:
            self._wanted[1].add(action_id)
            self.load()
        return self._actions[action_id]

    def put_action(self, action: Action) -> None:
        self._actions[action.id] = self._changed_actions[action.id] = action
        self._wanted[1].discard(action.id)

    def calls(self, beginning: str) -> Iterator[Action]:
        """Newest first, the wanted actions whose fingerprint begins so, and that may be live."""
        if self._wanted[2]:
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

    def fingerprint_at(self, seq: int) -> str | None:
        if seq not in self._fingerprints:
            self._fingerprints[seq] = dict(self.log.fingerprints([seq])).get(seq)
        return self._fingerprints[seq]

    def put_fingerprint(self, fingerprint: str, action_id: str, seq: int) -> None:
        self._fingerprints[seq] = fingerprint
        self._add_call(fingerprint, action_id, seq)

    def forget_calls(self) -> None:
        """An erasure removes fingerprints, so read them again."""
        self._calls, self._loaded_beginnings, self._fingerprints = {}, set(), {}

    def _add_call(self, fingerprint: str, action_id: str, seq: int) -> None:
        for key in (*beginnings(fingerprint), fingerprint):
            self._calls.setdefault(key, {})[action_id] = seq

    def flush(self) -> None:
        """Store every change, and the events that made it. Do so before any query of your own."""
        self.flushed = True
        bulk.write(self.connection, [*self.unstored_events(), *self.drain()])

    def drain(self, *, forget_the_rest: bool = False) -> list[bulk.Write]:
        """Hand over the changes, to be stored with their events. They always stay cached."""
        tenant = self.tenant
        if self.counts:
            self._add_counts()
        # An insert costs the database less than an upsert that finds nothing.
        new = self._changed_tallies & self._absent_tallies
        self._absent_tallies -= new
        action_rows = [_action_row(tenant, action) for action in self._changed_actions.values()]
        spend_rows = [(tenant, key, time, total) for (key, time), total in self.spends.items()]
        writes: list[bulk.Write] = [
            (actions, "upsert", action_rows),
            (tallies, "insert", self._tally_rows(new)),
            (tallies, "upsert", self._tally_rows(self._changed_tallies - new)),
            (spends, "upsert", spend_rows),
            (links, "ignore", list(self.links)),
        ]
        if forget_the_rest:
            self._tallies = {key: self._tallies[key] for key in self._changed_tallies}
            self._actions = dict(self._changed_actions)
            self._absent_tallies = set()
        self._changed_tallies, self._changed_actions = set(), {}
        self.links, self.spends = set(), {}
        return writes

    def _tally_rows(self, keys: set[str]) -> list[bulk.Row]:
        return [(self.tenant, key, _encode(self._tallies[key]).decode()) for key in keys]

    def _add_counts(self) -> None:
        targets = [
            (rollup_key(series, grain, hour - hour % hours, *labels), counts)
            for (series, hour, *labels), counts in self.counts.items()
            for grain, hours in GRAIN_HOURS.items()
        ]
        self.counts = {}
        self.want_tallies(key for key, _ in targets)
        for key, counts in targets:
            totals = self.tally(key, dict)
            fields = len(totals)
            for name, count in counts.items():
                totals[name] = totals.get(name, 0) + count
            # In one order, however the events fell into batches, so that a rebuild is identical.
            self.put_tally(key, totals if len(totals) == fields else dict(sorted(totals.items())))


GRAIN_HOURS = {"hour": 1, "day": 24}


def rollup_key(series: str, grain: str, hour: int, *labels: str) -> str:
    return SEPARATOR.join((series, grain, f"{hour:08}", *labels))


def request_columns(request_id: str | None) -> tuple[str | None, str | None]:
    """The folded id, by which it is searched for, and the id as it was sent if that differs."""
    key = request_id and folded(request_id)
    return key, None if key == request_id else request_id


def _may_be_live(action: Action, now: datetime) -> bool:
    if action.succeeded_at is not None:
        return action.succeeded_at > now - MEMORY
    return action.status in OPEN or (action.resolved_by is not None and action.reported != "failed")


def _action_row(tenant: str, action: Action) -> bulk.Row:
    due, barred = action.expires_at, None
    request_id, request_as_sent = request_columns(action.request_id)
    if action.status == "unknown" or (action.status == "suggested" and not action.votes):
        due = action.updated_at
    if action.status in ("pending", "unknown", "suggested"):
        barred = "".join(f"\n{name}\n" for name in barred_voters(action))
    return (
        action.id,
        tenant,
        action.seq,
        action.owner,
        action.tool,
        request_id,
        action.on_behalf_of and person(action.on_behalf_of),
        action.status,
        action.decision.risk,
        action.decision.policy_version,
        due and to_micros(due),
        barred,
        action.succeeded_at and to_micros(action.succeeded_at),
        _encode(action).decode(),
        request_as_sent,
    )
