"""Which calls and messages make up a history, and what they hold.

A thread is all that one agent did and was told in one request, or in one conversation. It is read
from the log when a rule first needs it, and kept up in memory from then on. Nothing is stored for
it, so a tool that reads no history pays nothing.
"""

from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, Integer, Text, bindparam, case, literal_column, select

from approvals.events import Proposed
from approvals.history.past import MAX_HISTORY_ENTRIES, Content
from authz.assess import Call
from authz.ids import folded, person
from ledger.bulk import for_each
from ledger.envelope import Envelope, decode_envelope
from ledger.schema import events
from ledger.statements import fetch
from projections.linking import CONVERSATION
from projections.schema import links
from projections.workspace import Workspace

IMPORTED_PREFIX = "import_"
"""How the id of an imported note begins."""
_TYPES = (Proposed.TYPE, "intent", "message")


class Entry(NamedTuple):
    seq: int
    user: str | None
    action_id: str | None = None
    is_users_words: bool = False


class _Key(NamedTuple):
    """Ids are as they were sent: another spelling may be another customer's."""

    owner: str | None
    is_conversation: bool
    id: str | None
    user: str | None = None
    """Set for one end user's part of a thread that is too long as a whole."""


class Threads:
    """The threads that have been read, and the contents that decisions have read of them."""

    def __init__(self) -> None:
        self._entries: dict[_Key, list[Entry]] = {}
        self.contents: dict[int, Content | None] = {}
        self.cached = 0
        """How many entries it holds."""

    def follow(self, envelope: Envelope) -> bool:
        """Takes in a new event. Returns whether it belongs to a thread that has been read."""
        if not self._entries or envelope.type not in _TYPES:
            return False
        followed = False
        for is_conversation in (False, True):
            whole = _Key(envelope.owner, is_conversation, _id_in(envelope, is_conversation))
            for key in {whole, whole._replace(user=envelope.on_behalf_of)}:
                entries = self._entries.get(key)
                if entries is not None and len(entries) <= MAX_HISTORY_ENTRIES:
                    entries.append(_entry(envelope, key))
                    self.cached, followed = self.cached + 1, True
        return followed

    def of(self, workspace: Workspace, call: Call) -> tuple[list[Entry], int | None]:
        """The entries that the call may read and, if there are too many, where they stop."""
        user, conversation = call.on_behalf_of, call.conversation_id
        key = _Key(call.owner, bool(conversation), conversation or call.request_id)
        entries = self._read(workspace, key)
        users = {entry.user for entry in entries}.union([user]).difference([None])
        if len(users) > 1:
            # Among several end users, nobody can say whose the events that name none are.
            if user and len(entries) > MAX_HISTORY_ENTRIES:
                entries = self._read(workspace, key._replace(user=user))
            return [entry for entry in entries if entry.user == user], _end(entries)
        return entries, _end(entries)

    def _read(self, workspace: Workspace, key: _Key) -> list[Entry]:
        if key not in self._entries:
            values = {"owner": key.owner, "id": folded(key.id or "")}
            if key.user:
                values["user"] = person(key.user)
            connection = workspace.connection
            statement = _statement(
                connection.dialect.name, key.is_conversation, of_user=bool(key.user)
            )
            rows = fetch(connection, statement, tenant=workspace.tenant, **values)
            entries = self._entries[key] = []
            for seq, action_id, leaf in rows:
                # A proposal's envelope is not decoded when its action is at hand.
                action = workspace.want_action(action_id) if action_id else None
                if action is None:
                    entries.append(_entry(decode_envelope(leaf), key))
                elif key.id == (
                    action.conversation_id if key.is_conversation else action.request_id
                ):
                    entries.append(Entry(seq, action.on_behalf_of, action_id))
                else:
                    entries.append(Entry(seq, None))
            self.cached += 1 + len(rows)
        return self._entries[key]


def _end(entries: list[Entry]) -> int | None:
    return entries[-1].seq if len(entries) > MAX_HISTORY_ENTRIES else None


def _entry(envelope: Envelope, key: _Key) -> Entry:
    """One that is no part of the history still counts toward its limit."""
    seq, user = envelope.seq, envelope.on_behalf_of
    if _id_in(envelope, key.is_conversation) != key.id:
        return Entry(seq, None)
    if envelope.action_id:
        return Entry(seq, user, envelope.action_id)
    if is_imported(envelope):
        return Entry(seq, None)
    return Entry(seq, user, None, is_from_user(envelope) and envelope.payload_hash is not None)


def is_imported(note: Envelope) -> bool:
    return note.actor != note.owner and bool(_field(note, "id").startswith(IMPORTED_PREFIX))


def is_from_user(note: Envelope) -> bool:
    return note.type == "intent" or (note.type == "message" and _field(note, "name") == "user")


def _id_in(envelope: Envelope, is_conversation: bool) -> Any:
    return _field(envelope, "conversation_id") if is_conversation else envelope.request_id


def _field(envelope: Envelope, name: str) -> Any:
    """A new envelope's data is its event, and a stored one's is a dict."""
    data = envelope.data
    return data.get(name) if isinstance(data, dict) else getattr(data, name)


@cache
def _statement(dialect: str, is_conversation: bool, *, of_user: bool) -> ClauseElement:
    tenant, one = bindparam("tenant", type_=Text), literal_column("1", Integer)
    # Inside CASE, so that no planner prefers the index of a type or an owner to that of the id.
    of_type = events.c.type.in_([literal_column(f"'{each}'") for each in _TYPES])
    wanted = of_type & (events.c.owner == bindparam("owner"))
    if of_user:
        wanted &= events.c.on_behalf_of == bindparam("user")
    query = select(events.c.seq, events.c.action_id, events.c.envelope).where(
        events.c.tenant == tenant, case((wanted, one)) == one
    )
    if is_conversation:
        linked = select(links.c.seq).where(
            links.c.tenant == tenant,
            links.c.kind == literal_column(f"'{CONVERSATION}'"),
            links.c.value == bindparam("id"),
        )
        seqs = linked.subquery()
        query = for_each(dialect, seqs, query.where(events.c.seq == seqs.c.seq), events.c.seq)
    else:
        query = query.where(events.c.request_id == bindparam("id"))
    query = query.order_by(query.selected_columns.seq)
    return query.limit(literal_column(str(MAX_HISTORY_ENTRIES + 1)))
