"""A PostgreSQL role for servers. Triggers guard the events, but their owner can drop a trigger."""

from sqlalchemy import text

from foureyes.errors import Invalid
from foureyes.service.delivery import schema as delivery
from ledger import schema as ledger
from ledger.database import Database
from projections import schema as projections

APPEND_ONLY = (ledger.events, ledger.key_fingerprints)

_EXISTS = text("SELECT current_schema() FROM pg_roles WHERE rolname = :role")
# The owner of the schema or the database can drop the table, whatever is granted.
_TOO_STRONG = text("""
    SELECT has_table_privilege(:role, c.oid, 'UPDATE, DELETE, TRUNCATE, TRIGGER')
        OR pg_has_role(:role, c.relowner, 'MEMBER')
        OR pg_has_role(:role, n.nspowner, 'MEMBER')
        OR pg_has_role(:role, d.datdba, 'MEMBER')
    FROM pg_class c, pg_namespace n, pg_database d
    WHERE c.oid = 'events'::regclass AND n.oid = c.relnamespace AND d.datname = current_database()
""")


def grant_server_role(database: Database, role: str) -> None:
    """Give the role what a server needs on every table, and take away the rest."""
    if database.is_sqlite:
        raise Invalid("bad_role", "SQLite has no roles. Set FOUREYES_DATABASE_URL to PostgreSQL.")
    privileges = {"alembic_version": "SELECT"} | {
        table.name: "SELECT, INSERT" if table in APPEND_ONLY else "SELECT, INSERT, UPDATE, DELETE"
        for metadata in (ledger.metadata, projections.metadata, delivery.metadata)
        for table in metadata.sorted_tables
    }
    quote = database.engine.dialect.identifier_preparer.quote_identifier
    with database.transaction() as connection:
        if (schema := connection.scalar(_EXISTS, {"role": role})) is None:
            raise Invalid(
                "bad_role", f"There is no role {role}. Make it with CREATE ROLE ... LOGIN PASSWORD."
            )
        connection.exec_driver_sql(f"GRANT USAGE ON SCHEMA {quote(schema)} TO {quote(role)}")
        for table, granted in privileges.items():
            connection.exec_driver_sql(f"REVOKE ALL ON {table} FROM {quote(role)}")
            connection.exec_driver_sql(f"GRANT {granted} ON {table} TO {quote(role)}")
        if connection.scalar(_TOO_STRONG, {"role": role}):
            raise Invalid(
                "bad_role",
                f"{role} could still change events: it is a superuser or an owner, or a member of "
                "a role that may. Nothing was granted. Make a new role for the servers.",
            )
