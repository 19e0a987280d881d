"""The limits and rules that an episode was played under. Only episodes that share them are compared."""

from rollbook.db.jsontext import digest, snapshot
from rollbook.db.records import Episode, Json

_NAME_THE_INSTANCE = {"seed", "task_id"}
_CHANGE_NO_RETURN = {"name", "version", "success", "honours_seeds", "volatile", "reset", "max_steps"}
"""Of a profile's fields. The last two count where they take effect."""


def rules_of(episode: Episode) -> str | None:
    """A hash, which is stored. None for an environment as it comes."""
    profile, task_set = episode.env_spec.profile, episode.env_spec.task_set
    if not (episode.step_limit or profile or task_set) and episode.reset.keys() <= _NAME_THE_INSTANCE:
        return None
    rules: Json = {
        "max_steps": episode.step_limit,
        "reset": {name: value for name, value in episode.reset.items() if name not in _NAME_THE_INSTANCE},
        "profile": profile and profile.model_dump(exclude=_CHANGE_NO_RETURN),
        "grader": task_set and [*task_set.graders[:1], task_set.rubric],
        "tools": task_set and [tool.name for tool in episode.env_spec.tools],
    }
    given = {name: value for name, value in rules.items() if value}
    return digest(snapshot(given)) if given else None
