"""Matches and Elo history."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "unrated",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("episodes", sa.String, nullable=False),
    )
    op.execute("INSERT INTO unrated (episodes) SELECT json_group_array(id) FROM episode GROUP BY id / 1000")
    op.create_table(
        "match",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("arena", sa.String, nullable=False),
        sa.Column("left_player", sa.String, nullable=False),
        sa.Column("right_player", sa.String, nullable=False),
        sa.Column("score", sa.Float, nullable=False),
        sa.Column("instance", sa.String),
        sa.Column("source", sa.String, nullable=False),
        sa.Column("left_episode", sa.Integer),
        sa.Column("right_episode", sa.Integer),
        sa.Column("left_elo", sa.Float, nullable=False),
        sa.Column("right_elo", sa.Float, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("match_arena", "match", ["arena"])
    op.create_index("match_left", "match", ["left_episode"])
    op.create_index("match_right", "match", ["right_episode"])
    op.create_table(
        "rating",
        sa.Column("arena", sa.String, primary_key=True),
        sa.Column("player", sa.String, primary_key=True),
        sa.Column("elo", sa.Float, nullable=False),
    )
