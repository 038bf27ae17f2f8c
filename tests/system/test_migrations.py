"""The migration builds exactly the tables that the code declares."""

from sqlalchemy import inspect, text

from foureyes.service.delivery import schema as delivery_schema
from foureyes.service.storage import SCHEMA_REVISION
from ledger import schema as ledger_schema
from ledger.database import Database
from projections import schema as projections_schema

# The databases' own account of themselves, which leaves out no collation and no index condition.
CATALOGUE = {
    "sqlite": [
        """SELECT t.name, t.wr, c.cid, c.name, c.type, c."notnull", c.dflt_value, c.pk
           FROM pragma_table_list t, pragma_table_info(t.name) c WHERE t.schema = 'main'""",
        "SELECT tbl_name, sql FROM sqlite_master WHERE type = 'index'",
    ],
    "postgresql": [
        """SELECT table_name, ordinal_position, column_name, data_type, is_nullable,
                  column_default, collation_name
           FROM information_schema.columns WHERE table_schema = 'public'""",
        "SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'public'",
    ],
}


def catalogue(connection):
    queries = CATALOGUE[connection.dialect.name]
    rows = (row for query in queries for row in connection.execute(text(query)))
    return {tuple(row) for row in rows if row[0] != "alembic_version"}


def test_the_migration_equals_the_declared_schema(site, dialect, tmp_path, request):
    if dialect == "sqlite":
        declared = Database(f"sqlite:///{tmp_path}/declared.db")
    else:
        declared = Database(request.getfixturevalue("postgres").create_database())

    with declared.connect() as ours, site.service.database.connect() as migrated:
        ledger_schema.metadata.create_all(ours)
        projections_schema.metadata.create_all(ours)
        delivery_schema.metadata.create_all(ours)

        assert {"events", "actions", "cursors"} <= set(inspect(migrated).get_table_names())
        assert catalogue(migrated) == catalogue(ours)
        assert migrated.scalar(text("SELECT version_num FROM alembic_version")) == SCHEMA_REVISION
    declared.close()
