"""The ledger's side of a reconciliation: one tool's claimed actions, as the caller sees them."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from approvals.action import Action
from approvals.events import Claimed
from authz.masks import PARTS
from foureyes.engine.reader import Cache, Reader
from foureyes.errors import Invalid
from foureyes.service.masks.lookup import mask_for, want_masks
from foureyes.service.masks.mask import WRAPPERS, Mask, Place
from foureyes.service.reconciliation.request import OWN_FIELDS, Reconciliation
from ledger.envelope import decode_envelope
from projections.filters import Criteria
from projections.search import event_search

NEARBY = timedelta(days=7)
"""How far outside the period an action is looked for, to explain a row."""
ACTIONS_AT_ONCE = 100


class Ran(NamedTuple):
    action: Action
    values: list[Any]
    """Of the fields to match, then of those to compare."""
    in_period: bool
    erased: bool


def claimed_actions(reader: Reader, wanted: Reconciliation) -> Iterator[Ran]:
    since, until = wanted.since, wanted.until
    nearby = Criteria.model_construct(
        tool=wanted.tool, since=since and since - NEARBY, until=until and until + NEARBY
    )
    search = event_search(reader.workspace, reader.scope.as_auditor, nearby)
    search.equal(type=Claimed.TYPE)
    fields = [pair.other for pair in wanted.pairs]
    for rows in search.pages():
        for first in range(0, len(rows), ACTIONS_AT_ONCE):
            claims = [decode_envelope(row[1]) for row in rows[first : first + ACTIONS_AT_ONCE]]
            # A reader keeps all that it has read, so each batch gets its own.
            batch = Reader(reader.caller, reader.now, Cache(reader.connection, reader.tenant))
            ids = [claim.action_id or "" for claim in claims]
            for action_id in ids:
                batch.workspace.want_action(action_id)
            actions = list(filter(None, map(batch.workspace.action, ids)))
            batch.want_payloads(seq for each in actions for seq in _seqs(each).values())
            want_masks(batch, actions)
            for action in actions:
                mask = mask_for(batch, action)
                values = [_value(batch, action, field, mask) for field in fields]
                erased = batch.payload(action.arguments_seq) is None
                yield Ran(batch.current(action), values, _within(action, since, until), erased)


def _within(action: Action, since: datetime | None, until: datetime | None) -> bool:
    time = action.claimed_at or action.created_at
    return (since is None or since <= time) and (until is None or time < until)


def _seqs(action: Action) -> dict[str, int | None]:
    facts_seq = action.facts_seq or action.seq
    return {"args": action.arguments_seq, "result": action.result_seq, "facts": facts_seq}


def _value(reader: Reader, action: Action, field: str, mask: Mask | None) -> Any:
    """Only masked values are compared. Otherwise a file of guesses would reveal the real ones."""
    if field in OWN_FIELDS:
        return getattr(action, field)
    part, *names = field.split(".")
    value = (reader.payload(_seqs(action)[part]) or {}).get(PARTS[part])
    if mask:
        place = mask.top
        for name in (part, *names):
            place = place.field(name)
        if place.is_masked:
            raise Invalid("masked", f"{field} is masked, so it cannot be used. Choose another.")
        value = mask.field(PARTS[part], value)
    return _at(value, names)


def _at(value: Any, names: list[str]) -> Any:
    """As with a mask, a path may pass over what MCP and the frameworks wrap a result in."""
    if not names:
        return value
    if isinstance(value, str):
        value = Place().read(value)[0]
    if isinstance(value, list):
        return _at(value[0], names) if len(value) == 1 else None
    if not isinstance(value, dict):
        return None
    if names[0] in value:
        return _at(value[names[0]], names[1:])
    inner = (_at(value[name], names) for name in WRAPPERS if name in value)
    return next((each for each in inner if each is not None), None)
