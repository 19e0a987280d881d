"""Estimates of move quality. They are derived, and can be worked out again at any time."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "move",
        sa.Column("env", sa.String, primary_key=True),
        sa.Column("situation", sa.String, primary_key=True),
        sa.Column("action", sa.String, primary_key=True),
        sa.Column("value", sa.Float, nullable=False),
        sa.Column("error", sa.Float, nullable=False),
        sa.Column("visits", sa.Integer, nullable=False),
        sa.Column("verdict", sa.String, nullable=False),
        sa.Column("best", sa.String, nullable=False),
    )
    op.create_table(
        "quality",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("mistakes", sa.Integer),
        sa.Column("luck", sa.String),
        sa.Column("surprise", sa.Float),
        sa.Column("advantage", sa.Float),
        sa.Column("rank", sa.Integer),
    )
