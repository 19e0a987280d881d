"""Frozen datasets, and marks on steps."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("episode", sa.Column("marks", sa.String))
    op.create_table(
        "dataset",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
        sa.Column("format", sa.String, nullable=False),
        sa.Column("filter", sa.String, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
        sa.Column("owner", sa.String),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "dataset_piece",
        sa.Column("dataset", sa.Integer, primary_key=True),
        sa.Column("file", sa.String, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "dataset_family",
        sa.Column("dataset", sa.Integer, primary_key=True),
        sa.Column("family", sa.String, primary_key=True),
    )
