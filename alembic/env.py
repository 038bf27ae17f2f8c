"""Migrations run on the connection, and in the transaction, that `foureyes` opens at its start."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
