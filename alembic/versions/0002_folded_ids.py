"""Request ids are searched for in their folded form.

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
    op.add_column("actions", sa.Column("request_as_sent", NAME))
