"""The ledger's tables."""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, MetaData, Table, Text, text

metadata = MetaData()

# Byte order on both databases: it is faster than a locale's, and sorts the same everywhere.
Name = Text().with_variant(Text(collation="C"), "postgresql")


def partial_index(name: str, *columns: str, where: str) -> Index:
    condition: dict[str, Any] = {"sqlite_where": text(where), "postgresql_where": text(where)}
    return Index(name, *columns, **condition)


# A counter row, not a sequence: a rollback leaves no gap, so a gap is evidence of damage.
heads = Table(
    "heads",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("peaks", Text, nullable=False),
    Column("time", BigInteger, nullable=False),
    # Raised when derived tables change with no new event, so that writers drop what they cached.
    Column("generation", BigInteger, nullable=False),
)

# The columns after `nodes` repeat fields of the envelope, so that they can be searched.
# `on_behalf_of` and `request_id` are in the form in which the writer compares them.
events = Table(
    "events",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("envelope", Text, nullable=False),
    Column("nodes", Text, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("type", Name, nullable=False),
    Column("actor", Name, nullable=False),
    Column("owner", Name),
    Column("on_behalf_of", Name),
    Column("request_id", Name),
    Column("action_id", Name),
    Column("tool", Name),
    # Null unless it differs from `request_id`.
    Column("request_as_sent", Name),
    Index("events_by_type", "tenant", "type", "seq"),
    Index("events_by_actor", "tenant", "actor", "seq"),
    Index("events_by_request", "tenant", "request_id", "seq"),
    partial_index("events_by_owner", "tenant", "owner", "seq", where="owner <> actor"),
    partial_index("events_by_tool", "tenant", "tool", "seq", where="tool IS NOT NULL"),
    partial_index(
        "events_by_user", "tenant", "on_behalf_of", "seq", where="on_behalf_of IS NOT NULL"
    ),
)

payloads = Table(
    "payloads",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("salt", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("fingerprint", Name),
    partial_index(
        "payloads_by_fingerprint", "tenant", "fingerprint", where="fingerprint IS NOT NULL"
    ),
)
ERASED_BODY = "null"
IS_KEPT = payloads.c.body != ERASED_BODY

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("size", BigInteger, primary_key=True, autoincrement=False),
    Column("time", BigInteger, nullable=False),
    Column("note", Text, nullable=False),
)

# Lets a server that has other keys than the rest refuse to start.
key_fingerprints = Table(
    "key_fingerprints",
    metadata,
    Column("name", Name, primary_key=True),
    Column("fingerprint", Text, nullable=False),
)
