"""Specialists and the versions of their prompts."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "specialist",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("description", sa.String, nullable=False),
        sa.Column("active", sa.Integer, nullable=False),
    )
    op.create_table(
        "prompt",
        sa.Column("specialist", sa.String, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("parent", sa.Integer),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("evidence", sa.String, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
    )
