"""Reads what a project's openenv.yaml says about its goal, its tasks and its actions."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from rollbook.backend.core.action_fields import fields_of_description
from rollbook.backend.core.json_values import as_object
from rollbook.backend.openenv.task_lists import by_id, step_limit_in, tasks_in
from rollbook.backend.system.reading.yaml_text import load_yaml
from rollbook.db.errors import ProfileError
from rollbook.db.jsontext import snapshot
from rollbook.db.records import Json

MAX_BYTES = 2**18
MOST_ALIASES = 20
"""Each alias may double what the file unfolds to."""
LONGEST_TEXT = 10_000


@dataclass(frozen=True)
class Manifest:
    description: str = ""
    goals: dict[str, str] = field(default_factory=dict)
    """By task. One with no description has an empty goal."""
    fields: Json = field(default_factory=dict)
    """The action's, as a profile's dialect gives them."""
    actions: str = ""
    """What it says about the actions, in words."""
    max_steps: int = 0


def read_manifest(text: str, path: Path) -> Manifest:
    """`path` is what errors call the text."""
    loaded = load_yaml(text, path)
    if sum(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)) > MOST_ALIASES:
        raise ProfileError(f"{path} has over {MOST_ALIASES} aliases. Write them out, or leave the file out.")
    try:
        given = as_object(snapshot(loaded))
    except (ValueError, TypeError, RecursionError) as error:
        raise ProfileError(
            f"{path} holds a value that is no text, number, list or table ({error})."
        ) from None
    for holder in ("env", "environment", "openenv", "metadata"):
        given = as_object(given.get(holder)) | given
    if not given.keys() & {"name", "description", "tasks", "spec_version"}:
        raise ProfileError(f"{path} has no name, description or tasks. Give the project's openenv.yaml.")
    tasks = by_id(tasks_in({"tasks": given.get("tasks")}) or [])
    space = next((given[key] for key in ("action_space", "actions", "action") if key in given), None)
    description = given.get("description")
    return Manifest(
        description=description.strip()[:LONGEST_TEXT] if isinstance(description, str) else "",
        goals={str(name): task.goal for name, task in tasks.items()},
        fields=fields_of_description(space),
        actions=_in_words(space)[:LONGEST_TEXT],
        max_steps=max([step_limit_in(given), *(task.max_steps for task in tasks.values())]),
    )


def _in_words(space: Any) -> str:
    """A bare name, such as that of the action's class, tells a player nothing."""
    if isinstance(space, dict):
        space = {name: value for name, value in space.items() if name not in ("type", "class", "model")}
    if not space or (isinstance(space, str) and len(space.split()) < 3):
        return ""
    text = (
        space
        if isinstance(space, str)
        else yaml.safe_dump(space, sort_keys=False, allow_unicode=True, width=1000)
    )
    return f"About the actions:\n{text.strip()}"
