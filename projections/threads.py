"""Which calls and messages make up a history, and what they hold.

A thread is all that one agent did and was told in one request, or in one conversation. It is read
from the log when a rule first needs it, and kept up in memory from then on. Nothing is stored for
it, so a tool that reads no history pays nothing.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import msgspec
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


_Key = tuple[str | None, bool, str | None, str | None]
"""The agent, whether it is a conversation, its id, and perhaps the one end user that it is for.

Ids are as they were sent, since another spelling may be another customer's.
"""


class Entry(msgspec.Struct, gc=False):
    seq: int
    user: str | None = None
    action_id: str | None = None
    is_users_words: bool = False


class Thread:
    """Entries in order, with what every decision asks of them."""

    def __init__(self, entries: Iterable[Entry] = (), end: int | None = None) -> None:
        self.entries: list[Entry] = []
        self.users: set[str] = set()
        self.action_ids: list[str] = []
        self.messages: list[int] = []
        """The seqs of the end user's messages."""
        self.end = end
        """If it is too long, the first event past the limit. No later one is kept."""
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        if entry.user:
            self.users.add(entry.user)
        if entry.action_id:
            self.action_ids.append(entry.action_id)
        elif entry.is_users_words:
            self.messages.append(entry.seq)
        if len(self.entries) > MAX_HISTORY_ENTRIES:
            self.end = entry.seq

    def before(self, seq: int) -> "Thread":
        end = self.end if self.end is not None and self.end < seq else None
        return Thread([entry for entry in self.entries if entry.seq < seq], end)


class Threads:
    """The threads that have been read, and the contents that decisions have read of them."""

    def __init__(self) -> None:
        self._threads: dict[_Key, Thread] = {}
        self.contents: dict[int, Content | None] = {}
        self.cached = 0
        """How many entries it holds."""

    def follow(self, envelope: Envelope) -> bool:
        """Takes in a new event. Returns whether it belongs to a thread that has been read."""
        if not self._threads or envelope.type not in _TYPES:
            return False
        followed = False
        for is_conversation in (False, True):
            whole = envelope.owner, is_conversation, _id_in(envelope, is_conversation)
            for user in {None, envelope.on_behalf_of}:
                thread = self._threads.get((*whole, user))
                if thread is not None and thread.end is None:
                    thread.add(_entry(envelope))
                    self.cached, followed = self.cached + 1, True
        return followed

    def of(self, workspace: Workspace, call: Call, before: int | None = None) -> Thread:
        """What the call may read, now or before an event."""
        user, conversation = call.on_behalf_of, call.conversation_id
        whole = call.owner, bool(conversation), conversation or call.request_id
        thread = self._read(workspace, (*whole, None), before)
        if len(thread.users.union([user] if user else [])) < 2:
            return thread
        # Among several end users, nobody can say whose the events that name none are.
        if user and thread.end is not None:
            thread = self._read(workspace, (*whole, user), before)
        return Thread([entry for entry in thread.entries if entry.user == user], thread.end)

    def _read(self, workspace: Workspace, key: _Key, before: int | None) -> Thread:
        if key not in self._threads:
            self._threads[key] = thread = Thread(_stored_entries(workspace, key))
            self.cached += 1 + len(thread.entries)
        return self._threads[key] if before is None else self._threads[key].before(before)


def _stored_entries(workspace: Workspace, key: _Key) -> Iterator[Entry]:
    """One under another spelling of the id is blank, and only counts toward the limit."""
    owner, is_conversation, own_id, user = key
    values = {"owner": owner, "id": folded(own_id or "")} | ({"user": person(user)} if user else {})
    connection = workspace.connection
    statement = _statement(connection.dialect.name, is_conversation, of_user=bool(user))
    rows = fetch(connection, statement, tenant=workspace.tenant, **values)
    for _, action_id, _ in rows:
        if action_id:
            workspace.want_action(action_id)
    for seq, action_id, leaf in rows:
        if action := action_id and workspace.action(action_id):
            its_id = action.conversation_id if is_conversation else action.request_id
            entry = Entry(seq, action.on_behalf_of, action_id)
        else:
            note = decode_envelope(leaf)
            its_id, entry = _id_in(note, is_conversation), _entry(note)
        yield entry if its_id == own_id else Entry(seq)


def _entry(envelope: Envelope) -> Entry:
    seq, user = envelope.seq, envelope.on_behalf_of
    if envelope.action_id:
        return Entry(seq, user, envelope.action_id)
    if is_imported(envelope):
        return Entry(seq)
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
    of_note = case((events.c.action_id.is_(None), events.c.envelope)).label("leaf")
    query = select(events.c.seq, events.c.action_id, of_note).where(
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
