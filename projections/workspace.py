"""One tenant's derived tables, with a cache in front and the changes that are not stored yet."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, bindparam, literal_column, select, union_all

from approvals.action import Action
from approvals.votes import barred_voters
from authz.ids import person
from ledger import bulk
from ledger.drafts import fetch
from ledger.envelope import to_micros
from ledger.log import Log
from ledger.schema import payloads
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
    fingerprint = payloads.c.fingerprint
    return union_all(
        bulk.lookup(dialect, mine, tallies.c.key, "keys"),
        # Ids and fingerprints are hashed with the tenant. Naming it too would offer a worse index.
        bulk.lookup(dialect, rows(1, actions.c.tenant, actions.c.record), actions.c.id, "ids"),
        bulk.lookup(dialect, rows(2, fingerprint, fingerprint), fingerprint, "fingerprints"),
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
        self.twins_from: dict[str, int] = {}
        """For a fingerprint, the seq before which no action with it is live."""
        self._tallies: dict[str, Any] = {}
        self._actions: dict[str, Action | None] = {}
        self._fingerprints: dict[str, bool] = {}
        self._wanted: tuple[set[str], set[str], set[str]] = set(), set(), set()
        self._absent_tallies: set[str] = set()
        self._changed_tallies: set[str] = set()
        self._changed_actions: dict[str, Action] = {}

    @property
    def cached(self) -> int:
        return len(self._tallies) + len(self._actions) + len(self._fingerprints)

    def want_tallies(self, keys: Iterable[str]) -> None:
        self._wanted[0].update([key for key in keys if key not in self._tallies])

    def want_action(self, action_id: str) -> Action | None:
        """The action, if it is cached already."""
        if action_id not in self._actions:
            self._wanted[1].add(action_id)
        return self._actions.get(action_id)

    def want_fingerprint(self, fingerprint: str) -> None:
        if fingerprint not in self._fingerprints:
            self._wanted[2].add(fingerprint)

    def load(self) -> bool:
        """Fetch all that is wanted, in one statement. Returns whether that found any action."""
        keys, ids, fingerprints = self._wanted
        if not (keys or ids or fingerprints):
            return False
        self._wanted = set(), set(), set()
        parameters = {
            "tenant": self.tenant,
            "keys": bulk.json_list(keys),
            "ids": bulk.json_list(ids),
            "fingerprints": bulk.json_list(fingerprints),
        }
        self._tallies.update(dict.fromkeys(keys))
        self._absent_tallies |= keys
        self._actions.update(dict.fromkeys(ids))
        self._fingerprints.update(dict.fromkeys(fingerprints, False))
        found_action = False
        statement = _load(self.connection.dialect.name)
        for kind, key, value in fetch(self.connection, statement, parameters):
            if kind == 0:
                self._tallies[key] = value
                self._absent_tallies.discard(key)
            elif kind == 2:
                self._fingerprints[key] = True
            elif key == self.tenant:
                action = decode_action(value)
                self._actions[action.id], found_action = action, True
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

    def has_fingerprint(self, fingerprint: str) -> bool:
        self.want_fingerprint(fingerprint)
        if fingerprint not in self._fingerprints:
            self.load()
        return self._fingerprints[fingerprint]

    def put_fingerprint(self, fingerprint: str) -> None:
        self._fingerprints[fingerprint] = True
        self._wanted[2].discard(fingerprint)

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
            self._actions, self._fingerprints = dict(self._changed_actions), {}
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


def _action_row(tenant: str, action: Action) -> bulk.Row:
    due, barred = action.expires_at, None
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
        action.request_id,
        action.on_behalf_of and person(action.on_behalf_of),
        action.status,
        action.decision.risk,
        action.decision.policy_version,
        due and to_micros(due),
        barred,
        action.succeeded_at and to_micros(action.succeeded_at),
        _encode(action).decode(),
    )
