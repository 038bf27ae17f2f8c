"""The findings that envelopes alone show: `probing` and `rubber_stamp`."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Table, select

from approvals.action import Action
from approvals.events import Voted
from authz.ids import folded, person
from authz.terms import bare_name
from foureyes.engine.reader import Reader
from foureyes.service.findings.signs import Found, Sign, Stretch, Subject, add_up
from ledger.envelope import decode_envelope
from ledger.schema import events
from projections.action_rows import read_actions
from projections.schema import actions

DENIALS, HASTY_APPROVALS, WITHIN = 5, 10, timedelta(minutes=10)
MAX_LOOKED_BACK = 1000
"""How many denials, or hasty approvals, are read from before a stretch."""

_FORBIDDEN = {"not_permitted", "unknown_tool"}
_REFUSED = {*_FORBIDDEN, "rule", "limit", "grounded", "rejected_before"}
"""The other denials ask for a correction, a look-up or patience, so trying again is in order."""


def probing(reader: Reader, stretch: Stretch) -> Iterator[Found]:
    outlines = _with_earlier(reader, stretch, actions, "outline", actions.c.status == "denied")
    signs = (
        Sign(action.seq, action.created_at, action.id, action.labels, subjects)
        for action in read_actions(reader.log, outlines)
        if (subjects := _probed(action))
    )
    return add_up(reader, stretch, signs, DENIALS, WITHIN)


def rubber_stamps(reader: Reader, stretch: Stretch) -> Iterator[Found]:
    is_hasty = (events.c.type == Voted.TYPE) & events.c.envelope.contains('"hasty_ms":')
    votes = list(map(decode_envelope, _with_earlier(reader, stretch, events, "envelope", is_hasty)))
    for vote in votes:
        reader.workspace.want_action(vote.action_id or "")
    signs = (
        Sign(
            vote.seq,
            vote.time,
            action.id,
            action.labels,
            [Subject("rubber_stamp", reviewer=f"user:{person(vote.actor)}")],
        )
        for vote in votes
        if "hasty_ms" in vote.data and (action := reader.workspace.action(vote.action_id or ""))
    )
    return add_up(reader, stretch, signs, HASTY_APPROVALS, WITHIN)


def _probed(action: Action) -> list[Subject]:
    """Many customers each meeting a rule once is ordinary, so those denials are kept apart."""
    denials = [
        each for each in action.decision.reasons if each.effect == "deny" and each.code in _REFUSED
    ]
    if not denials or action.decision_seq != action.seq or not action.owner.startswith("agent:"):
        return []
    if not action.labels and any(each.code in _FORBIDDEN and not each.name for each in denials):
        whose = [""]
    elif action.on_behalf_of:
        whose = [f"user {person(action.on_behalf_of)}"]
    else:
        whose = [f"request {folded(action.conversation_id or action.request_id)}"]
        whose += [f"id {folded(action.business_id)}"] if action.business_id else []
    return [Subject("probing", each, bare_name(action.owner)) for each in whose]


def _with_earlier(
    reader: Reader, stretch: Stretch, table: Table, column: str, wanted: ColumnElement[bool]
) -> list[Any]:
    """A column of the wanted rows of the stretch and, if there are any, of those just before."""
    seq, read = table.c.seq, reader.connection.scalars
    query = select(table.c[column]).where(table.c.tenant == reader.tenant, wanted)
    if not (new := read(query.where(seq >= stretch.start, seq < stretch.end)).all()):
        return []
    began = reader.log.envelopes([stretch.start])[stretch.start].time
    earlier = query.where(seq >= reader.log.first_seq_at(began - WITHIN), seq < stretch.start)
    return [*new, *read(earlier.order_by(seq.desc()).limit(MAX_LOOKED_BACK))]
