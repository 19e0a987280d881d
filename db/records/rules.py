"""The limits and rules that an episode was played under. Only episodes that share them are compared."""

from rollbook.db.jsontext import digest, snapshot
from rollbook.db.records import EnvSpec, Episode, Json

GRADE = "grade"
"""Names a server's final grade, both as a score and as a return rule."""
BY_THE_SERVER = "the server"
"""Begins the scorer of such a grade."""
_NAME_THE_INSTANCE = {"seed", "task_id"}
_CHANGE_NO_RETURN = {"name", "version", "success", "honours_seeds", "volatile"}
_COUNTED_AS_APPLIED = {"reset", "max_steps", "return_rule"}
"""A run may override these settings of a profile, and a stored episode may be given another return rule."""


def default_return_rule(spec: EnvSpec) -> str:
    """Returns the rule that holds where no profile gives one."""
    is_settled_otherwise = (spec.profile and spec.profile.seats) or (spec.task_set and spec.task_set.graders)
    return GRADE if spec.dialect and not is_settled_otherwise else "sum"


def own_return_rule(episode: Episode) -> str:
    """Returns the rule that the episode was stored under."""
    profile = episode.env_spec.profile
    return profile.return_rule if profile and profile.return_rule else default_return_rule(episode.env_spec)


def return_rule_of(episode: Episode) -> str:
    return episode.return_rule or own_return_rule(episode)


def rules_of(episode: Episode) -> str | None:
    """Returns a hash of the episode's rules, or None for an environment as it comes."""
    profile, task_set = episode.env_spec.profile, episode.env_spec.task_set
    has_settings = episode.step_limit or episode.return_rule or profile or task_set
    if not has_settings and episode.reset.keys() <= _NAME_THE_INSTANCE:
        return None
    return_rule = return_rule_of(episode)
    rules: Json = {
        "max_steps": episode.step_limit,
        "reset": {name: value for name, value in episode.reset.items() if name not in _NAME_THE_INSTANCE},
        "profile": profile and profile.model_dump(exclude=_CHANGE_NO_RETURN | _COUNTED_AS_APPLIED),
        "return": None if return_rule == default_return_rule(episode.env_spec) else return_rule,
        "grader": task_set and [*task_set.graders[:1], task_set.rubric],
        "tools": task_set and [tool.name for tool in episode.env_spec.tools],
        "user": task_set and task_set.user and [task_set.user, task_set.max_turns],
    }
    given = {name: value for name, value in rules.items() if value}
    return digest(snapshot(given)) if given else None
