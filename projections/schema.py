"""The derived tables. `foureyes rebuild` empties them and replays the ledger."""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, MetaData, Table, Text

from ledger.schema import Name, partial_index

metadata = MetaData()
_FIXED: dict[str, Any] = {"info": {"fixed": True}}

# An action's state is not stored: it is what `evolve` makes of the events in its `outline`. The
# other columns are for finding it, and hold ids as those of `events` do.
actions = Table(
    "actions",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("id", Name, nullable=False, **_FIXED),
    Column("owner", Name, nullable=False, **_FIXED),
    Column("tool", Name, nullable=False, **_FIXED),
    Column("request_id", Name, nullable=False, **_FIXED),
    Column("on_behalf_of", Name, **_FIXED),
    Column("status", Name, nullable=False),
    Column("risk", Name),
    Column("policy_version", BigInteger, nullable=False),
    # The deadline or, for what waits on a person without one, when the wait began.
    Column("due", BigInteger),
    # Those who may not vote now, each between line feeds.
    Column("barred", Text),
    Column("succeeded_at", BigInteger),
    # Set while a late report may yet overturn the `failed` of the person named.
    Column("failed_by", Name),
    Column("outline", Text, nullable=False),
    Column("request_as_sent", Name, **_FIXED),
    # As `authz.labels.labels_text` writes them, if it has any.
    Column("labels", Name, **_FIXED),
    # As it was sent: another spelling may be another customer's.
    Column("conversation_id", Name, **_FIXED),
    Index("actions_by_status", "tenant", "status", "seq"),
    Index("actions_by_owner", "tenant", "owner", "seq"),
    Index("actions_by_tool", "tenant", "tool", "seq"),
    Index("actions_by_risk", "tenant", "risk", "seq"),
    Index("actions_by_policy", "tenant", "policy_version", "seq"),
    Index("actions_by_request", "tenant", "request_id", "seq"),
    partial_index(
        "actions_by_user", "tenant", "on_behalf_of", "seq", where="on_behalf_of IS NOT NULL"
    ),
    partial_index(
        "actions_by_conversation", "tenant", "conversation_id", where="conversation_id IS NOT NULL"
    ),
    partial_index("actions_by_due", "tenant", "status", "due", "seq", where="due IS NOT NULL"),
    # Only what waits for a person.
    partial_index(
        "actions_by_labels",
        *("tenant", "status", "labels", "due", "seq"),
        where="barred IS NOT NULL AND due IS NOT NULL AND labels IS NOT NULL",
    ),
)
ACTIONS_BY_ID = Index("actions_by_id", actions.c.tenant, actions.c.id, unique=True)

# Small JSON documents. Each key begins with the name of a `summaries.Kind`.
summaries = Table(
    "summaries",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("key", Name, primary_key=True),
    Column("value", Text, nullable=False),
    sqlite_with_rowid=False,
)

# A meter's running total after each success. Two rows give the total of any window.
spends = Table(
    "spends",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("key", Name, primary_key=True),
    Column("time", BigInteger, primary_key=True, autoincrement=False),
    Column("total", Text, nullable=False),
    sqlite_with_rowid=False,
)

# Kind `id` leads from a folded business or related id to each event of its trace. Kinds
# `approver` and `rule` lead to each event of an action. Heartbeats are left out. Kind
# `conversation` leads to each note and proposal that names the conversation.
links = Table(
    "links",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("kind", Name, primary_key=True),
    Column("value", Name, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)
