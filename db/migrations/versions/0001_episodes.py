"""Runs, episodes and judgements."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    setting = op.create_table(
        "setting",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("value", sa.String, nullable=False),
    )
    op.bulk_insert(setting, [{"key": "identity", "value": uuid.uuid4().hex}])
    op.create_table(
        "spec",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest", sa.String, nullable=False, unique=True),
        sa.Column("body", sa.String, nullable=False),
    )
    op.create_table(
        "run",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("env", sa.String, nullable=False),
        sa.Column("policy", sa.String, nullable=False),
        sa.Column("seat", sa.String, nullable=False),
        sa.Column("plan", sa.String, nullable=False),
        sa.Column("total", sa.Integer, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("message", sa.String, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
        sa.Column("owner", sa.String),
        sa.Column("heartbeat", sa.Float, nullable=False),
        sa.Column("stop_requested", sa.Boolean, nullable=False),
        sa.Column("claimed_at", sa.Float, nullable=False),
        sa.Column("done_at_claim", sa.Integer, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "episode",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("env", sa.String, nullable=False),
        sa.Column("env_spec", sa.Integer, nullable=False),
        sa.Column("policy", sa.String, nullable=False),
        sa.Column("policy_spec", sa.Integer, nullable=False),
        sa.Column("task", sa.String),
        sa.Column("seed", sa.Integer),
        sa.Column("instance", sa.String, nullable=False),
        sa.Column("family", sa.String, nullable=False),
        sa.Column("train_step", sa.Integer),
        sa.Column("seat", sa.String, nullable=False),
        sa.Column("match_key", sa.String),
        sa.Column("run", sa.Integer),
        sa.Column("run_index", sa.Integer),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("parent", sa.Integer),
        sa.Column("fork_step", sa.Integer),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("success", sa.Boolean),
        sa.Column("total_reward", sa.Float),
        sa.Column("steps", sa.Integer, nullable=False),
        sa.Column("tokens", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
        sa.Column("label", sa.String),
        sqlite_autoincrement=True,
    )
    op.create_index("episode_origin", "episode", ["run", "run_index", "seat"], unique=True)
    op.create_index("episode_instance", "episode", ["instance"])
    op.create_index("episode_label", "episode", ["label"], sqlite_where=sa.text("label IS NOT NULL"))
    op.create_index("episode_parent", "episode", ["parent"], sqlite_where=sa.text("parent IS NOT NULL"))
    op.create_table(
        "episode_body",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("meta", sa.String),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.execute("CREATE VIRTUAL TABLE episode_text USING fts5(text, content='', columnsize=0)")
    op.create_table(
        "tally",
        sa.Column("run", sa.Integer, primary_key=True),
        sa.Column("env", sa.String, primary_key=True),
        sa.Column("policy", sa.String, primary_key=True),
        sa.Column("seat", sa.String, primary_key=True),
        sa.Column("episodes", sa.Integer, nullable=False),
        sa.Column("errors", sa.Integer, nullable=False),
        sa.Column("scored", sa.Integer, nullable=False),
        sa.Column("scored_starts", sa.Integer, nullable=False),
        sa.Column("reward_sum", sa.Float, nullable=False),
        sa.Column("reward_squares", sa.Float, nullable=False),
    )
    op.create_table(
        "judgement",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("episode", sa.Integer, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("value", sa.String, nullable=False),
        sa.Column("step", sa.Integer),
        sa.Column("note", sa.String, nullable=False),
        sa.Column("reviewer", sa.String, nullable=False),
        sa.Column("source", sa.String, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
        sa.Column("batch", sa.String, nullable=False),
        sa.Column("undone_at", sa.Float),
        sqlite_autoincrement=True,
    )
    op.create_index("judgement_episode", "judgement", ["episode", "kind"])
    op.create_index("judgement_batch", "judgement", ["batch"])
