"""Matches that a reviewer decided, and can take back."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("match", sa.Column("batch", sa.String))
    op.create_index("match_batch", "match", ["batch"], sqlite_where=sa.text("batch IS NOT NULL"))
