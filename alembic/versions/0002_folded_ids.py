"""Ids are searched for in their folded form, and every key starts with the tenant.

This changes only the schema. After any upgrade, foureyes derives the search columns, the
fingerprints and the projections again from the log, in the same transaction.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("events", sa.Column("request_as_sent", NAME))
    op.drop_index("payloads_by_fingerprint", "payloads")
    _index("payloads_by_fingerprint", "fingerprint", where="fingerprint IS NOT NULL")
    op.drop_table("tallies")
    op.create_table(
        "summaries",
        sa.Column("tenant", NAME, primary_key=True),
        sa.Column("key", NAME, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.drop_table("actions")
    _create_actions()
    op.add_column("deliveries", sa.Column("receipt", sa.Text))
    op.create_table(
        "presses",
        sa.Column("tenant", NAME, primary_key=True),
        sa.Column("id", NAME, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("mark", NAME, nullable=False),
    )


def _create_actions() -> None:
    op.create_table(
        "actions",
        sa.Column("tenant", NAME, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("id", NAME, nullable=False),
        sa.Column("owner", NAME, nullable=False),
        sa.Column("tool", NAME, nullable=False),
        sa.Column("request_id", NAME, nullable=False),
        sa.Column("on_behalf_of", NAME),
        sa.Column("status", NAME, nullable=False),
        sa.Column("risk", NAME),
        sa.Column("policy_version", sa.BigInteger, nullable=False),
        sa.Column("due", sa.BigInteger),
        sa.Column("barred", sa.Text),
        sa.Column("succeeded_at", sa.BigInteger),
        sa.Column("failed_by", NAME),
        sa.Column("outline", sa.Text, nullable=False),
        sa.Column("request_as_sent", NAME),
        sa.Column("labels", NAME),
        sa.Column("conversation_id", NAME),
    )
    op.create_index("actions_by_id", "actions", ["tenant", "id"], unique=True)
    _index("actions_by_status", "status", "seq")
    _index("actions_by_owner", "owner", "seq")
    _index("actions_by_tool", "tool", "seq")
    _index("actions_by_risk", "risk", "seq")
    _index("actions_by_policy", "policy_version", "seq")
    _index("actions_by_request", "request_id", "seq")
    _index("actions_by_user", "on_behalf_of", "seq", where="on_behalf_of IS NOT NULL")
    _index("actions_by_conversation", "conversation_id", where="conversation_id IS NOT NULL")
    _index("actions_by_due", "status", "due", "seq", where="due IS NOT NULL")
    waiting = "barred IS NOT NULL AND due IS NOT NULL AND labels IS NOT NULL"
    _index("actions_by_labels", "status", "labels", "due", "seq", where=waiting)


def _index(name: str, *columns: str, where: str | None = None) -> None:
    only = sa.text(where) if where else None
    table = name.partition("_")[0]
    op.create_index(name, table, ["tenant", *columns], sqlite_where=only, postgresql_where=only)
