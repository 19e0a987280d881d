"""One outcome for each episode, means by task, and the triggers that report every change to an episode.

The upgrade rebuilds what is derived after its last step, which fills the new tables.
"""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from alembic import op

from rollbook.db.records.facts import is_overflow

revision = "0021"
down_revision = "0020"

_REPORTED = {
    "run": sa.Integer,
    "env": sa.String,
    "policy": sa.String,
    "seat": sa.String,
    "task": sa.String,
    "task_key": sa.String,
    "status": sa.String,
    "fault": sa.String,
    "parent": sa.Integer,
    "extra_try": sa.Boolean,
    "success": sa.Boolean,
    "label": sa.String,
    "total_reward": sa.Float,
}
_MAJOR = [
    *(name for name in _REPORTED if name != "label"),
    *("env_success", "success_rule", "attempt", "rules", "branch", "match_key", "arena", "winner"),
]
_SCOPE = {"run": sa.Integer, "env": sa.String, "policy": sa.String, "seat": sa.String}
_RULED = """
    SELECT id FROM episode_body WHERE json_type(meta, '$.success_rule') = 'text'
        AND json_type(meta, '$.env_success') IN ('true', 'false', 'null')"""


def upgrade() -> None:
    op.execute("DROP TRIGGER facet_delete")
    op.execute("DROP TRIGGER facet_update")
    _keep_verdicts_apart()
    _name_own_failures()
    _create_tables()
    _create_triggers()
    op.execute("ALTER TABLE quality DROP COLUMN advantage")
    op.execute("ALTER TABLE quality DROP COLUMN rank")
    op.execute("ALTER TABLE unrated RENAME COLUMN episodes TO tasks")
    op.execute("DELETE FROM setting WHERE key GLOB 'vacated:*'")
    op.execute(
        "UPDATE match SET instance = (SELECT task_key FROM episode WHERE id = left_episode) WHERE left_episode"
    )


def _keep_verdicts_apart() -> None:
    op.add_column("episode", sa.Column("env_success", sa.Boolean))
    op.add_column("episode", sa.Column("success_rule", sa.String))
    op.execute("UPDATE episode SET env_success = success WHERE success IS NOT NULL")
    op.execute(f"""
        UPDATE episode SET (env_success, success_rule) = (
            SELECT json_extract(meta, '$.env_success'), json_extract(meta, '$.success_rule')
            FROM episode_body WHERE id = episode.id)
        WHERE id IN ({_RULED})""")
    op.execute(f"""
        UPDATE episode_body SET meta = nullif(json_remove(meta, '$.success_rule', '$.env_success'), '{{}}')
        WHERE id IN ({_RULED})""")
    # A rule passed over every error, and now judges those that are the model's own.
    op.execute("""
        UPDATE episode SET success_rule = coalesce(
            (SELECT json_extract(body, '$.profile.success') FROM spec WHERE id = env_spec), ruled.rule)
        FROM (SELECT run, iif(count(success_rule) = sum(status IN ('finished', 'truncated')), max(success_rule), NULL)
                AS rule FROM episode GROUP BY run) ruled
        WHERE status = 'error' AND ruled.run IS episode.run""")


def _name_own_failures() -> None:
    connection = op.get_bind()
    refused = "status = 'error' AND coalesce(fault, 'policy') = 'policy'"
    for episode_id, cause in connection.exec_driver_sql(
        f"SELECT id, cause FROM episode WHERE {refused}"
    ).all():
        if is_overflow(cause or ""):
            connection.exec_driver_sql("UPDATE episode SET fault = 'context' WHERE id = ?", (episode_id,))
    # Both seats of a game were given the fault of one.
    op.execute("""
        UPDATE episode SET fault = 'environment' WHERE seat != '' AND status = 'error' AND (
            fault = 'context' OR fault = 'answer' AND
            (SELECT json_extract(meta, '$.failed_tries') FROM episode_body WHERE id = episode.id) IS NULL)""")
    op.execute("""
        UPDATE episode SET total_reward = 0
        WHERE status = 'error' AND fault IN ('answer', 'context') AND total_reward IS NULL AND seat = ''
            AND run IN (SELECT id FROM run WHERE kind = 'play'
                AND coalesce(json_array_length(plan, '$.tasks.graders'), 1))""")


def _columns(kinds: dict[str, Any], **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, **options) for name, kind in kinds.items()]


def _create_tables() -> None:
    counts = dict.fromkeys(("episodes", "errors", "scored", "truncated", "unanswered", "void"), sa.Integer)
    op.drop_table("tally")
    op.create_table("tally", *_columns(_SCOPE, primary_key=True), *_columns(counts, nullable=False))
    op.create_table(
        "mean",
        *_columns(_SCOPE, primary_key=True),
        *_columns({"tasks": sa.Integer, "total": sa.String, "squares": sa.String}, nullable=False),
    )
    op.create_table(
        "crowded_task",
        *_columns({"task_key": sa.String} | _SCOPE, primary_key=True),
        *_columns({"tries": sa.Integer, "total": sa.String}, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table("judging", *_columns({"env_spec": sa.Integer, "run": sa.Integer}, primary_key=True))
    op.create_table(
        "episode_change",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("is_major", sa.Boolean, nullable=False),
        *_columns(_REPORTED),
    )


def _create_triggers() -> None:
    """The first report of an episode in a write has its columns as they were. A later one can only make it major."""

    def of(row: str, names: Iterable[str] = _REPORTED) -> str:
        return ", ".join(f"{row}.{name}" for name in names)

    def trigger(name: str, event: str, values: str) -> None:
        op.execute(f"""
            CREATE TRIGGER report_{name} AFTER {event} BEGIN INSERT INTO episode_change {values}
                ON CONFLICT DO UPDATE SET is_major = 1 WHERE excluded.is_major > is_major; END""")

    def stored(episode_id: str, is_major: str) -> str:
        return f"SELECT e.id, {is_major}, {of('e')} FROM episode e WHERE e.id = {episode_id}"

    has_ended = "e.status != 'running'"
    trigger("insert", "INSERT ON episode", "(id, is_major) VALUES (new.id, new.status != 'running')")
    trigger("delete", "DELETE ON episode", f"VALUES (old.id, 1, {of('old')})")
    trigger(
        "update",
        f"UPDATE OF {', '.join(_MAJOR)} ON episode WHEN ({of('old', _MAJOR)}) IS NOT ({of('new', _MAJOR)})",
        f"VALUES (old.id, old.status != 'running' OR new.status != 'running', {of('old')})",
    )
    trigger("label", "UPDATE OF label ON episode", f"VALUES (old.id, 0, {of('old')})")
    trigger("meta", "UPDATE OF meta ON episode_body", stored("new.id", has_ended))
    for event in ("INSERT", "UPDATE"):
        trigger(f"score_{event.lower()}", f"{event} ON score", stored("new.episode", has_ended))
        judged = f"{event} ON judgement WHEN new.kind IN ('label', 'mark')"
        trigger(f"judgement_{event.lower()}", judged, stored("new.episode", "0"))
