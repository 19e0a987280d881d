"""The tasks that a server lists: at a route of its own, or by OpenEnv's Task API."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import quote

from rollbook.backend.core.environment import EnvError
from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.core.limits import MAX_STEPS
from rollbook.backend.openenv.endpoint import Endpoint
from rollbook.db.records import Json
from rollbook.db.records.profile import Dialect

LONGEST_GOAL = 5000
_GOAL_KEYS = ("description", "objective", "goal", "instructions", "instruction", "prompt")
_BESIDE_TASKS = ("action_schema", "observation_schema", "action_space", "observation_space")


class Listed(NamedTuple):
    goal: str = ""
    max_steps: int = 0
    place: Json | None = None
    """The reset arguments of the Task API, if it comes from there."""


def tasks_in(answer: Any) -> list[Any] | None:
    """Reads a list of tasks or a map by id, bare or under a key. Returns None for anything else."""
    holder = as_object(answer)
    tasks = next((holder[key] for key in ("tasks", "available_tasks", "scenarios") if key in holder), answer)
    if isinstance(tasks, list):
        return tasks
    by_id = {name: task for name, task in as_object(tasks).items() if name not in _BESIDE_TASKS}
    if by_id and all(isinstance(task, dict) for task in by_id.values()):
        return [task | {"task_id": name} for name, task in by_id.items()]
    if tasks is not answer and by_id:
        return [{"task_id": name, "description": task} for name, task in by_id.items()]
    return None


def by_id(tasks: Iterable[Any], key: str = "") -> dict[str | int, Listed]:
    """`key` is the reset argument that takes the id."""
    found: dict[str | int, Listed] = {}
    for task in tasks:
        name = task_id(task, key)
        if name is not None:
            found.setdefault(name, Listed(_goal(as_object(task)), step_limit_in(task)))
    return found


def task_id(task: Any, key: str = "") -> str | int | None:
    """Each environment shapes its tasks in its own way."""
    keys = (key, "task_id", "id", "task", "task_name", "name")
    names = [task.get(each) for each in keys] if isinstance(task, dict) else [task]
    if key == "task_name" and isinstance(task, dict):
        names = [name for name in names if isinstance(name, str)] or names
    return next((name for name in names if isinstance(name, str | int)), None)


def step_limit_in(described: Any) -> int:
    limit = str(as_object(described).get("max_steps"))[:20]
    return int(limit) if limit.isdecimal() and int(limit) <= MAX_STEPS else 0


def _goal(task: Json) -> str:
    texts = [task[key].strip() for key in _GOAL_KEYS if isinstance(task.get(key), str)]
    return "\n".join(dict.fromkeys(filter(None, texts)))[:LONGEST_GOAL]


def tasks_by_split(endpoint: Endpoint, dialect: Dialect | None) -> dict[str | None, list[Any]]:
    """The split is None for a server that lists its tasks at a route, and not by the Task API."""
    if dialect:
        return {None: tasks_in(endpoint.remembered(dialect.tasks.path or "/tasks")) or []}
    tasks = tasks_in(endpoint.optional("/tasks"))
    if tasks is not None:
        return {None: tasks}
    prefix, splits = fetch_splits(endpoint)
    return {
        split: as_list(as_object(endpoint.optional(f"{prefix}/tasks", {"split": split})).get("tasks"))
        for split in splits
    }


def fetch_splits(endpoint: Endpoint) -> tuple[str, list[str]]:
    """How the Task API's routes begin, and the names of its splits."""
    for name in as_list(endpoint.optional("/list_environments")):
        prefix = "/" + quote(str(name), safe="")
        splits = as_list(endpoint.optional(f"{prefix}/splits"))
        return prefix, [str(split.get("name") if isinstance(split, dict) else split) for split in splits]
    return "", []


def count_tasks(endpoint: Endpoint, prefix: str, split: str) -> int:
    """A list may be only a preview, so the server's own count comes first."""
    count = as_object(endpoint.optional(f"{prefix}/num_tasks", {"split": split})).get("num_tasks")
    if type(count) is int:
        return count
    return len(as_list(as_object(endpoint.optional(f"{prefix}/tasks", {"split": split})).get("tasks")))


def fetch_tasks(endpoint: Endpoint, dialect: Dialect | None, key: str = "") -> dict[str | int, Listed]:
    """Returns the tasks by their ids as the server lists them, so a number is a number."""
    try:
        by_split = tasks_by_split(endpoint, dialect)
    except EnvError:
        return {}  # A data set too large or too slow to list can still be played.
    found = by_id(by_split.pop(None, []), key)
    for split, tasks in by_split.items():
        for index, name in enumerate(map(task_id, tasks)):
            if name is not None:
                found.setdefault(name, Listed(place={"split": split, "index": index}))
    return found
