"""Taking a database back to an earlier moment, under processes that stay connected to it."""

from sqlalchemy import text

from ledger import schema as ledger_schema
from projections import schema as projections_schema

TABLES = [
    table
    for table in {*ledger_schema.metadata.sorted_tables, *projections_schema.metadata.sorted_tables}
    if "tenant" in table.c
]


class Moment:
    """One tenant's rows, as they are now."""

    def __init__(self, site):
        self._database, self._tenant = site.service.database, site.tenant
        with self._database.snapshot() as connection:
            self._rows = {
                table: connection.execute(table.select().where(table.c.tenant == site.tenant))
                .mappings()
                .all()
                for table in TABLES
            }

    def go_back(self):
        with self._database.transaction() as connection:
            triggers = []
            if self._database.is_sqlite:
                listed = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
                triggers = connection.execute(text(listed)).all()
            else:
                connection.execute(text("SET LOCAL session_replication_role = replica"))
            for name, _ in triggers:
                connection.execute(text(f"DROP TRIGGER {name}"))
            for table, rows in self._rows.items():
                connection.execute(table.delete().where(table.c.tenant == self._tenant))
                if rows:
                    connection.execute(table.insert(), list(map(dict, rows)))
            for _, definition in triggers:
                connection.exec_driver_sql(definition)
