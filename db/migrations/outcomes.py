"""Takes success rules out of the metadata, and tells a model's own failures from those of the machinery."""

from rollbook.db.connection import Connection
from rollbook.db.episodes.packing import readable_episodes
from rollbook.db.records.facts import is_overflow
from rollbook.db.records.openings import opening_of

_RULED = """
    SELECT id FROM episode_body WHERE json_type(meta, '$.success_rule') = 'text'
        AND json_type(meta, '$.env_success') IN ('true', 'false', 'null')"""
_REFUSED = "SELECT id, cause FROM episode WHERE status = 'error' AND coalesce(fault, 'policy') = 'policy'"
_ASKED_AGAIN = "SELECT id FROM episode_body WHERE json_extract(meta, '$.failed_tries')"
_STATEMENTS = (
    "UPDATE episode SET env_success = success WHERE success IS NOT NULL",
    f"""UPDATE episode SET (env_success, success_rule) = (
            SELECT json_extract(meta, '$.env_success'), json_extract(meta, '$.success_rule')
            FROM episode_body WHERE id = episode.id)
        WHERE id IN ({_RULED})""",
    f"""UPDATE episode_body SET meta = nullif(json_remove(meta, '$.success_rule', '$.env_success'), '{{}}')
        WHERE id IN ({_RULED})""",
    # A rule passed over every error, and now judges those that are the model's own.
    """UPDATE episode SET success_rule = coalesce(
            (SELECT json_extract(body, '$.profile.success') FROM spec WHERE id = env_spec), whole_run.rule)
        FROM (SELECT run, iif(count(success_rule) = sum(status IN ('finished', 'truncated')), max(success_rule), NULL)
                AS rule FROM episode GROUP BY run) whole_run
        WHERE status = 'error' AND whole_run.run IS episode.run""",
    # Both seats of a game were given the fault of one.
    """UPDATE episode SET fault = 'environment' WHERE seat != '' AND status = 'error' AND (
            fault = 'context' OR fault = 'answer' AND
            (SELECT json_extract(meta, '$.failed_tries') FROM episode_body WHERE id = episode.id) IS NULL)""",
    """UPDATE episode SET total_reward = 0
        WHERE status = 'error' AND fault IN ('answer', 'context') AND total_reward IS NULL AND seat = '' AND run IN (
            SELECT id FROM run WHERE kind = 'play' AND coalesce(json_array_length(plan, '$.tasks.graders'), 1))""",
    # The built-in Blackjack did not yet state its forfeit.
    """UPDATE episode SET total_reward = -1
        WHERE status = 'error' AND fault IN ('answer', 'context') AND run IN (
            SELECT id FROM run WHERE kind = 'play' AND json_extract(plan, '$.env') = 'blackjack')""",
    "UPDATE match SET instance = (SELECT task_key FROM episode WHERE id = left_episode) WHERE left_episode",
    "DELETE FROM setting WHERE key GLOB 'vacated:*'",
    "ALTER TABLE quality DROP COLUMN advantage",
    "ALTER TABLE quality DROP COLUMN rank",
)


def upgrade(connection: Connection) -> None:
    for episode_id, cause in connection.rows(_REFUSED):
        if is_overflow(cause or ""):
            connection.run("UPDATE episode SET fault = 'context' WHERE id = ?", episode_id)
    # These showed the request to try again in place of their prompt.
    for episode, _ in readable_episodes(connection, connection.values(_ASKED_AGAIN), {}):
        connection.update("episode_body", {"id": episode.id}, opening=opening_of(episode))
    for statement in _STATEMENTS:
        connection.run(statement)
