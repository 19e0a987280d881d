"""The triggers that report, in `episode_change`, each episode that a write adds, changes or removes.

An episode's first report in a write has its columns as they were, which are NULL for a new one. A later report can
only make it major. A change is major unless it is only to a label, or to an episode that is still running.
"""

from collections.abc import Iterable

from rollbook.db.connection import Connection

_REPORTED = (
    *("run", "env", "policy", "seat", "task", "task_key", "status", "fault", "parent", "extra_try"),
    *("success", "label", "total_reward", "branch", "root"),
)
_MAJOR = (
    *(name for name in _REPORTED if name != "label"),
    *("env_success", "success_rule", "attempt", "rules", "match_key", "arena", "winner"),
)


def create_triggers(connection: Connection) -> None:
    def as_it_was(is_major: str) -> str:
        return f"VALUES (old.id, {is_major}, {_of('old')})"

    def as_it_is(episode_id: str, is_major: str = "e.status != 'running'") -> str:
        return f"SELECT e.id, {is_major}, {_of('e')} FROM episode e WHERE e.id = {episode_id}"

    changed = (
        f"UPDATE OF {', '.join(_MAJOR)} ON episode WHEN ({_of('old', _MAJOR)}) IS NOT ({_of('new', _MAJOR)})"
    )
    judged = "ON judgement WHEN new.kind IN ('label', 'mark')"
    reports = {
        "INSERT ON episode": "(id, is_major) VALUES (new.id, new.status != 'running')",
        "DELETE ON episode": as_it_was("1"),
        changed: as_it_was("old.status != 'running' OR new.status != 'running'"),
        "UPDATE OF label ON episode": as_it_was("0"),
        "UPDATE OF meta ON episode_body": as_it_is("new.id"),
        "INSERT ON score": as_it_is("new.episode"),
        "UPDATE ON score": as_it_is("new.episode"),
        f"INSERT {judged}": as_it_is("new.episode", "0"),
        f"UPDATE {judged}": as_it_is("new.episode", "0"),
    }
    for number, (event, report) in enumerate(reports.items()):
        connection.run(f"""
            CREATE TRIGGER report_{number} AFTER {event} BEGIN INSERT INTO episode_change {report}
                ON CONFLICT DO UPDATE SET is_major = 1 WHERE excluded.is_major > is_major; END""")


def drop_triggers(connection: Connection) -> None:
    """With those by which 0.2.0 kept its facets."""
    ours = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND (name GLOB 'report_*' OR name GLOB 'facet_*')"
    for name in connection.values(ours):
        connection.run(f"DROP TRIGGER {name}")


def _of(row: str, columns: Iterable[str] = _REPORTED) -> str:
    return ", ".join(f"{row}.{name}" for name in columns)
