"""Findings, the messages of failed calls, and the start of each prompt."""

from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa
from alembic import op

from rollbook.db.episodes import bodies
from rollbook.db.jsontext import decode_own, scrub
from rollbook.db.migrations.progress import Reading
from rollbook.db.records import Episode
from rollbook.db.records.calls import calls_of
from rollbook.db.records.findings import findings_of
from rollbook.db.records.openings import opening_of

revision = "0015"
down_revision = "0014"

_OF_AN_AGENT = (b'"messages":[{', b'"tool_name":', b'"final_answer":')


def upgrade() -> None:
    op.add_column("episode_body", sa.Column("opening", sa.String))
    op.add_column("call", sa.Column("error", sa.String))
    op.create_table(
        "finding",
        sa.Column("episode", sa.Integer, primary_key=True),
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("step", sa.Integer, primary_key=True),
        sa.Column("detail", sa.String, primary_key=True),
        sqlite_with_rowid=False,
    )
    connection = op.get_bind()
    # By today's rules, so that old and new episodes are counted alike.
    for episode in _agent_episodes(connection):
        calls = calls_of(episode)
        connection.exec_driver_sql(
            "UPDATE episode_body SET opening = ? WHERE id = ?", (opening_of(episode), episode.id)
        )
        if errors := [
            (call.row()[-1], episode.id, number) for number, call in enumerate(calls) if call.failed
        ]:
            connection.exec_driver_sql("UPDATE call SET error = ? WHERE episode = ? AND number = ?", errors)
        if found := [
            (episode.id, kind, step, scrub(detail)) for kind, step, detail in findings_of(episode, calls)
        ]:
            connection.exec_driver_sql("INSERT OR IGNORE INTO finding VALUES (?, ?, ?, ?)", found)
    op.create_index("call_tool", "call", ["tool", "error"])


def _agent_episodes(connection: sa.Connection) -> Iterator[Episode]:
    """Without their images and their places. `doctor` names the damaged ones."""
    sql = (
        "SELECT e.id, status, b.body, spec.body FROM episode e JOIN episode_body b USING (id) "
        "JOIN spec ON spec.id = e.env_spec WHERE status != 'running' AND e.id > ? ORDER BY e.id LIMIT 50"
    )
    last, reading = 0, Reading(connection)
    while rows := connection.exec_driver_sql(sql, (last,)).all():
        last = rows[-1][0]
        reading.reached(last)
        for episode_id, status, data, spec in rows:
            with suppress(bodies.Damaged, ValueError):
                text = bodies.decompress(data)
                if any(piece in text for piece in _OF_AN_AGENT):
                    body = decode_own(text)
                    steps = [
                        {"observation": s[0], "action": s[1], "done": s[3], "message": s[4]}
                        for s in body["steps"]
                    ]
                    kept = {
                        name: body[name]
                        for name in ("messages", "final_observation", "reference")
                        if name in body
                    }
                    named = {"env_spec": decode_own(spec), "policy_spec": {"name": "any"}}
                    yield Episode.model_validate(
                        {"id": episode_id, "status": status, "steps": steps, **kept, **named}
                    )
