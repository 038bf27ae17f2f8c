"""The state of those who follow the log. It is no evidence, and a rebuild leaves it alone."""

from sqlalchemy import BigInteger, Column, MetaData, Table, Text

from ledger.schema import Name, partial_index

metadata = MetaData()

cursors = Table(
    "cursors",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("name", Name, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("checkpoint", BigInteger, nullable=False),
    Column("holder", Name),
    Column("held_until", BigInteger, nullable=False),
    Column("failures", BigInteger, nullable=False),
    Column("error", Text),
)

# What a follower still owes for events behind its cursor. It holds no message and no URL.
deliveries = Table(
    "deliveries",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("follower", Name, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("kind", Name, primary_key=True),
    Column("due", BigInteger),
    Column("attempts", BigInteger, nullable=False),
    Column("tried_at", BigInteger),
    Column("error", Text),
    Column("receipt", Text),
    partial_index("deliveries_by_due", "tenant", "follower", "due", where="due IS NOT NULL"),
)

# The presses of chat buttons that were answered lately.
presses = Table(
    "presses",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("id", Name, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("mark", Name, nullable=False),
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("tenant", Name, primary_key=True),
    Column("id", Name, primary_key=True),
    Column("record", Text, nullable=False),
)
