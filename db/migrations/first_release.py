"""Moves what 0.1.0 stored to where 0.2.0 has it."""

import json
from typing import Any

from rollbook.db.connection import Connection
from rollbook.db.episodes.packing import LONGEST_CAUSE, NO_RETURN, readable_episodes
from rollbook.db.jsontext import digest
from rollbook.db.migrations.progress import every_episode
from rollbook.db.records.facts import facts_in_meta
from rollbook.db.records.openings import opening_of

_INFINITE = "SELECT id FROM episode WHERE total_reward IN (9e999, -9e999)"
_MOVED_TO_THE_JOB = (
    "status",
    "message",
    "owner",
    "heartbeat",
    "stop_requested",
    "claimed_at",
    "done_at_claim",
)
_STATEMENTS = (
    # Judgements that came with an import or a fork were nobody's act in this database.
    """INSERT INTO act (batch, reviewer) SELECT batch, reviewer FROM judgement
        WHERE source = 'person' AND batch NOT GLOB 'import:*' AND batch NOT GLOB 'carried:*'
        GROUP BY batch ORDER BY min(id)""",
    # A pick's value ends with the other episode's id. An imported one names an episode of another database.
    """UPDATE judgement SET other = CAST(ltrim(value, 'abcdefghijklmnopqrstuvwxyz ') AS INT)
        WHERE kind = 'pick' AND batch NOT GLOB 'import:*'""",
    # Rewards could add up to infinity, and the episode could then be neither read nor deleted.
    f"""UPDATE episode_body SET meta = json_set(coalesce(meta, '{{}}'), '$.bad_reward', '{NO_RETURN}')
        WHERE id IN ({_INFINITE})""",
    f"UPDATE episode SET total_reward = NULL WHERE id IN ({_INFINITE})",
    # These had too little evidence for `sound`. Exports go on taking them.
    "UPDATE move SET verdict = 'leading' WHERE verdict = 'sound'",
    # It left the words of deleted episodes in the index.
    """INSERT INTO setting (key, value) SELECT 'deleted', '' FROM sqlite_sequence
        WHERE name = 'episode' AND seq > (SELECT count(*) FROM episode)""",
    """INSERT INTO job (kind, subject, run, status, owner, heartbeat, stop_requested, started_at, done_at_start,
            done, total, waiting, message, result)
        SELECT kind, '', id, status, owner, heartbeat, stop_requested, claimed_at, done_at_claim, 0, total, '',
            message, '{}' FROM run WHERE status != 'hidden' ORDER BY id""",
    "UPDATE run SET hidden = status = 'hidden'",
    *(f"ALTER TABLE run DROP COLUMN {column}" for column in _MOVED_TO_THE_JOB),
)
_PLAYED = """
    SELECT id, plan, (SELECT json_extract(body, '$.max_steps') FROM spec
                      WHERE id = (SELECT env_spec FROM episode WHERE run = run.id LIMIT 1))
    FROM run WHERE kind = 'play'"""


def upgrade(connection: Connection) -> None:
    for statement in _STATEMENTS:
        connection.run(statement)
    _copy_facts(connection)
    for run_id, text, own_limit in connection.rows(_PLAYED):
        plan = json.loads(text)
        rules = {name: plan[name] for name in ("max_steps", "reset") if plan.get(name)}
        if rules.get("max_steps") == (own_limit or 100):
            del rules["max_steps"]
        if rules:
            connection.run("UPDATE episode SET rules = ? WHERE run = ?", digest(rules), run_id)


def _copy_facts(connection: Connection) -> None:
    specs: dict[int, Any] = {}
    for ids in every_episode(connection):
        for episode, _ in readable_episodes(connection, ids, specs):
            facts = facts_in_meta(episode) | {"cause": episode.error and episode.error[:LONGEST_CAUSE]}
            if any(fact is not None for fact in facts.values()):
                sql = (
                    f"UPDATE episode SET ({', '.join(facts)}) = ({', '.join('?' * len(facts))}) WHERE id = ?"
                )
                connection.run(sql, *facts.values(), episode.id)
            if opening := opening_of(episode):
                connection.run("UPDATE episode_body SET opening = ? WHERE id = ?", opening, episode.id)
