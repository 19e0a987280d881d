"""Indexes from which a run's episodes, and the few that did not finish, are listed in order."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_index("episode_run", "episode", ["run"])
    unfinished = sa.text("status = 'error' OR status = 'running'")
    op.create_index("episode_unfinished", "episode", ["status"], sqlite_where=unfinished)
