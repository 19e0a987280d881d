"""One key for each task, by which every statistic, match and split groups episodes."""

import sqlalchemy as sa
from alembic import op

from rollbook.db.jsontext import digest

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column("episode", sa.Column("task_key", sa.String, nullable=False, server_default=""))
    connection = op.get_bind()
    rows = connection.exec_driver_sql("SELECT id, env, instance FROM episode").all()
    for episode_id, env, instance in rows:
        key = digest([env, instance or episode_id])
        connection.exec_driver_sql("UPDATE episode SET task_key = ? WHERE id = ?", (key, episode_id))
    op.drop_index("episode_instance")
    op.create_index("episode_task_key", "episode", ["task_key"])
