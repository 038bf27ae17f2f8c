"""The ledger and its projections."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    _create_ledger()
    _forbid_changes_to_events()
    _create_projections()
    _create_followers()
    op.create_table("key_fingerprints", _key("name"), _required("fingerprint", sa.Text))
    _sample_no_documents()


def _create_ledger() -> None:
    op.create_table(
        "heads",
        _key("tenant"),
        _required("size", sa.BigInteger),
        _required("peaks", sa.Text),
        _required("time", sa.BigInteger),
        _required("generation", sa.BigInteger),
    )
    op.create_table(
        "events",
        _key("tenant"),
        _key("seq", sa.BigInteger),
        _required("envelope", sa.Text),
        _required("nodes", sa.Text),
        _required("time", sa.BigInteger),
        _required("type"),
        _required("actor"),
        *(
            sa.Column(name, NAME)
            for name in ("owner", "on_behalf_of", "request_id", "action_id", "tool")
        ),
    )
    _index("events_by_type", "tenant", "type", "seq")
    _index("events_by_actor", "tenant", "actor", "seq")
    _index("events_by_request", "tenant", "request_id", "seq")
    _index("events_by_owner", "tenant", "owner", "seq", where="owner <> actor")
    _index("events_by_tool", "tenant", "tool", "seq", where="tool IS NOT NULL")
    _index("events_by_user", "tenant", "on_behalf_of", "seq", where="on_behalf_of IS NOT NULL")
    op.create_table(
        "payloads",
        _key("tenant"),
        _key("seq", sa.BigInteger),
        _required("salt", sa.Text),
        _required("body", sa.Text),
        sa.Column("fingerprint", NAME),
    )
    _index("payloads_by_fingerprint", "fingerprint", "seq", where="fingerprint IS NOT NULL")
    op.create_table(
        "checkpoints",
        _key("tenant"),
        _key("size", sa.BigInteger),
        _required("time", sa.BigInteger),
        _required("note", sa.Text),
    )


def _forbid_changes_to_events() -> None:
    message = "events are append-only"
    if op.get_bind().dialect.name == "sqlite":
        for change in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER events_no_{change.lower()} BEFORE {change} ON events "
                f"BEGIN SELECT RAISE(ABORT, '{message}'); END"
            )
        return
    op.execute(
        "CREATE FUNCTION events_refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN RAISE EXCEPTION '{message}'; END $$"
    )
    op.execute(
        "CREATE TRIGGER events_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON events "
        "FOR EACH STATEMENT EXECUTE FUNCTION events_refuse_change()"
    )


def _sample_no_documents() -> None:
    """No query filters on these. Samples would cost ANALYZE its time, and outlive an erasure."""
    if op.get_bind().dialect.name == "postgresql":
        for table, columns in {
            "events": ("envelope", "nodes"),
            "payloads": ("salt", "body", "fingerprint"),
            "actions": ("record",),
            "tallies": ("value",),
        }.items():
            changes = ", ".join(f"ALTER {column} SET STATISTICS 0" for column in columns)
            op.execute(f"ALTER TABLE {table} {changes}")


def _create_projections() -> None:
    op.create_table(
        "actions",
        _key("id"),
        _required("tenant"),
        _required("seq", sa.BigInteger),
        _required("owner"),
        _required("tool"),
        _required("request_id"),
        sa.Column("on_behalf_of", NAME),
        _required("status"),
        sa.Column("risk", NAME),
        _required("policy_version", sa.BigInteger),
        sa.Column("due", sa.BigInteger),
        sa.Column("barred", sa.Text),
        sa.Column("succeeded_at", sa.BigInteger),
        _required("record", sa.Text),
    )
    _index("actions_by_seq", "tenant", "seq")
    _index("actions_by_status", "tenant", "status", "seq")
    _index("actions_by_owner", "tenant", "owner", "seq")
    _index("actions_by_tool", "tenant", "tool", "seq")
    _index("actions_by_risk", "tenant", "risk", "seq")
    _index("actions_by_policy", "tenant", "policy_version", "seq")
    _index("actions_by_request", "tenant", "request_id", "seq")
    _index("actions_by_user", "tenant", "on_behalf_of", "seq", where="on_behalf_of IS NOT NULL")
    _index("actions_by_due", "tenant", "status", "due", "seq", where="due IS NOT NULL")
    op.create_table(
        "tallies", _key("tenant"), _key("key"), _required("value", sa.Text), sqlite_with_rowid=False
    )
    op.create_table(
        "spends",
        _key("tenant"),
        _key("key"),
        _key("time", sa.BigInteger),
        _required("total", sa.Text),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "links",
        _key("tenant"),
        _key("kind"),
        _key("value"),
        _key("seq", sa.BigInteger),
        sqlite_with_rowid=False,
    )


def _create_followers() -> None:
    op.create_table(
        "cursors",
        _key("tenant"),
        _key("name"),
        _required("position", sa.BigInteger),
        _required("checkpoint", sa.BigInteger),
        sa.Column("holder", NAME),
        _required("held_until", sa.BigInteger),
        _required("failures", sa.BigInteger),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "deliveries",
        _key("tenant"),
        _key("follower"),
        _key("seq", sa.BigInteger),
        _key("kind"),
        sa.Column("due", sa.BigInteger),
        _required("attempts", sa.BigInteger),
        sa.Column("tried_at", sa.BigInteger),
        sa.Column("error", sa.Text),
    )
    _index("deliveries_by_due", "tenant", "follower", "due", where="due IS NOT NULL")
    op.create_table("webhooks", _key("tenant"), _key("id"), _required("record", sa.Text))


def _key(name: str, kind: object = NAME) -> sa.Column:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: object = NAME) -> sa.Column:
    return sa.Column(name, kind, nullable=False)


def _index(name: str, *columns: str, where: str | None = None) -> None:
    only = sa.text(where) if where else None
    table = name.partition("_")[0]
    op.create_index(name, table, list(columns), sqlite_where=only, postgresql_where=only)
