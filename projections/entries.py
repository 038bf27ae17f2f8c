"""Finding the actions, notes and reasons that carry an id, in any of its spellings."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import case, select

from approvals.action import Action
from authz.ids import folded, person
from ledger.bulk import among, json_list
from ledger.envelope import Envelope, decode_envelope
from ledger.schema import events
from projections.events import NOTE_TYPES, PayloadsErased
from projections.linking import CONVERSATION, ids_of
from projections.schema import links
from projections.workspace import Workspace

# A reason that belongs to no customer has an id of its own: a prefix, and its event's seq.
_REASON_ID = re.compile(r"([a-z_]+)_(0|[1-9][0-9]{0,17})")
_REASON_EVENTS = {
    "erasure": "payload.erased",
    "legal_hold": "legal_hold.placed",
    "hold": "hold.placed",
    "restore": "restore.accepted",
}


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """An action, a note or a reason: what an erasure takes or leaves whole. Ids are as sent."""

    seqs: tuple[int, ...]
    request_id: str | None
    owner: str | None
    user: str | None
    ids: Sequence[str]
    late_ids: Sequence[str] = ()
    """Business ids that only its payload holds."""
    action: Action | None = None
    conversation_id: str | None = None

    @property
    def all_ids(self) -> tuple[str, ...]:
        return (*self.ids, *self.late_ids)

    @property
    def names(self) -> list[str]:
        """Its end user, request and conversation."""
        return [each for each in (self.user, self.request_id, self.conversation_id) if each]


class Entries:
    """A tenant's entries. Each is read once and stays one object, so that sets of them compare.

    Every search finds all the spellings of an id. The caller narrows that down if it must.
    """

    def __init__(self, workspace: Workspace, late_ids: Mapping[int, Sequence[str]]) -> None:
        """`late_ids` is by the seq of a note or a proposal."""
        self._workspace, self._late_ids = workspace, late_ids
        self._late_seqs: dict[str, list[int]] = defaultdict(list)
        for seq, ids in late_ids.items():
            for each in ids:
                self._late_seqs[folded(each)].append(seq)
        self._by_seq: dict[int, Entry] = {}
        self._by_action_id: dict[str, Entry] = {}
        self._answers: dict[tuple[str, frozenset[Any]], set[Entry]] = {}

    def about(self, business_ids: Iterable[str]) -> set[Entry]:
        """Those that have one of these as a business id or a related id."""
        wanted = set(map(folded, business_ids))
        late = (seq for each in wanted for seq in self._late_seqs.get(each, ()))
        # Links also lead to the intents of a trace, which do not name the id themselves.
        linked = self._where("seq", {*self._among(links.c.seq, links.c.value, wanted), *late})
        return {entry for entry in linked if not wanted.isdisjoint(map(folded, entry.all_ids))}

    def in_requests(self, request_ids: Iterable[str]) -> set[Entry]:
        return self._where("request_id", set(map(folded, request_ids)))

    def in_conversations(self, conversation_ids: Iterable[str]) -> set[Entry]:
        wanted = set(map(folded, conversation_ids))
        return self._where(
            "seq", set(self._among(links.c.seq, links.c.value, wanted, CONVERSATION))
        )

    def of_users(self, names: Iterable[str]) -> set[Entry]:
        return self._where("on_behalf_of", set(map(person, names)))

    def of_actions(self, action_ids: Collection[str]) -> set[Entry]:
        known = self._by_action_id
        unread = {each for each in action_ids if each not in known}
        for action_id in unread:
            self._workspace.want_action(action_id)
        for action in filter(None, map(self._workspace.action, unread)):
            names = (action.request_id, action.owner, action.on_behalf_of)
            late = self._late_ids.get(action.seq, ())
            known[action.id] = Entry(
                action.seqs, *names, ids_of(action), late, action, action.conversation_id
            )
        return {known[each] for each in action_ids if each in known}

    def reasons(self, reason_ids: Iterable[str]) -> set[Entry]:
        """The events whose payloads hold these reasons, and the actions that approved them."""
        matches = filter(None, map(_REASON_ID.fullmatch, reason_ids))
        wanted = {(int(match[2]), _REASON_EVENTS.get(match[1])) for match in matches}
        found = [
            envelope
            for envelope in self._envelopes({seq for seq, kind in wanted if kind})
            if (envelope.seq, envelope.type) in wanted
        ]
        erasures = {each.data["id"] for each in found if each.type == PayloadsErased.TYPE}
        found += [
            envelope
            for envelope in self._envelopes(self._among(links.c.seq, links.c.value, erasures))
            if envelope.type == PayloadsErased.TYPE and envelope.data["id"] in erasures
        ]
        proposals = {each.data["approved_in"] for each in found if "approved_in" in each.data}
        return {*map(self._entry, found), *self.of_actions(proposals)}

    def unused(self, ids: Collection[str]) -> set[str]:
        """Those that nothing carries, in any of the meanings that an id can have."""
        forms, names = set(map(folded, ids)), set(map(person, ids))
        used = {
            *self._late_seqs,
            *(each.action.id for each in self.of_actions(forms) if each.action),
        }
        for column in (links.c.value, events.c.request_id):
            used.update(self._among(column, column, forms))
        used.update(self._among(links.c.value, links.c.value, forms, CONVERSATION))
        users = set(self._among(events.c.on_behalf_of, events.c.on_behalf_of, names))
        return {
            each
            for each in ids
            if folded(each) not in used and person(each) not in users and not self.reasons([each])
        }

    def _where(self, column: str, values: set[Any]) -> set[Entry]:
        """The actions and notes with an event that has one of the values in that column."""
        if (question := (column, frozenset(values))) not in self._answers:
            note = case((events.c.type.in_(NOTE_TYPES), events.c.envelope))
            rows = self._rows([events.c.action_id, note], events.c[column], values)
            notes = {self._entry(decode_envelope(envelope)) for _, envelope in rows if envelope}
            self._answers[question] = notes | self.of_actions({each for each, _ in rows if each})
        return self._answers[question]

    def _entry(self, envelope: Envelope) -> Entry:
        names = (envelope.request_id, envelope.owner, envelope.on_behalf_of)
        late, conversation = (
            self._late_ids.get(envelope.seq, ()),
            envelope.data.get("conversation_id"),
        )
        entry = Entry((envelope.seq,), *names, ids_of(envelope), late, None, conversation)
        return self._by_seq.setdefault(envelope.seq, entry)

    def _envelopes(self, seqs: Collection[int]) -> list[Envelope]:
        return list(map(decode_envelope, self._among(events.c.envelope, events.c.seq, seqs)))

    def _among(
        self, wanted: Any, column: Any, values: Collection[Any], link: str = "id"
    ) -> list[Any]:
        return [value for (value,) in self._rows([wanted], column, values, link)]

    def _rows(
        self, wanted: list[Any], column: Any, values: Collection[Any], link: str = "id"
    ) -> Sequence[Any]:
        if not values:
            return []
        table = column.table
        query = select(*wanted).where(table.c.tenant == self._workspace.tenant)
        query = query.where(among(column, "values"))
        if table is links:
            query = query.where(links.c.kind == link)
        if wanted[0] is column:
            query = query.distinct()
        return self._workspace.connection.execute(query, {"values": json_list(list(values))}).all()
