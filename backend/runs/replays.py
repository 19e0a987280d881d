"""Plays the tasks of stored episodes again, with the tools, the user and the graders that they had."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from rollbook.backend.core.options import worded
from rollbook.backend.core.wording import plural
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.holdout.guard import Guard
from rollbook.backend.holdout.sides import ABOUT_A_SIDE, sides_of
from rollbook.backend.play.origins import origin_key, plan_of
from rollbook.backend.policies.registry import is_model
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.task_runs import plan_for
from rollbook.backend.tasks.check import fitting_grader
from rollbook.backend.tasks.file import renumbered
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import HeldTasks, StoredTasks, TaskSource
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes, load_episodes, one_of_each_task
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import get_run
from rollbook.db.jsontext import digest
from rollbook.db.library.tasks import Task, TaskSet, task_of
from rollbook.db.records import Episode, Json

_CONDITIONS = ("env_name", "max_steps", "profile", "seat", "opponent", "timeout")
"""What a replay takes over from a run's plan, beside its tasks."""


@dataclass
class Replay:
    """Tasks that were played under the same conditions, and so make one run."""

    about: str
    fields: Json
    """Those of its plan that the tasks bring with them."""
    tasks: TaskPlan | None = None
    source: TaskSource | None = None
    chosen: list[Any] = field(default_factory=list)
    """The ids of the tasks, or for games the arguments of each reset."""

    def describe(self) -> str:
        if self.tasks is None:
            return f"{plural(len(self.chosen), 'start')} of {self.fields['env']}."
        graders = f"graded by {', '.join(self.tasks.graders)}" if self.tasks.graders else "with no grader"
        tools = ", with their tools" if self.tasks.tools else ""
        user = f", and {self.tasks.user} as the user" if self.tasks.user else ""
        return f"{plural(len(self.chosen), 'task')} from {self.tasks.name}, {graders}{tools}{user}."

    def plan(self, **fields: Any) -> Plan:
        """Takes the fields that say who plays, and how often."""
        if is_model(self.fields.get("opponent")) and "opponent" not in fields:
            raise RollbookError(
                f"Their opponent was {self.fields['opponent']}. Name one again, with "
                f"{worded('--opponent', '`rollbook run --where FILTER --opponent POLICY`')}."
            )
        fields = self.fields | fields | {"about": self.about}
        if self.tasks:
            return plan_for(self.tasks, task=self.chosen, **fields)
        return Plan(episodes=len(self.chosen), starts=self.chosen, **fields)


@dataclass
class Replays:
    runs: list[Replay]
    left_out: Counter[str] = field(default_factory=Counter)
    """Tasks that cannot be played again, by the reason."""
    held_out: int = 0
    """How many of the tasks that were found are held out."""

    @property
    def tasks(self) -> int:
        return sum(len(run.chosen) for run in self.runs)

    def first(self, count: int) -> "Replays":
        runs = []
        for run in self.runs:
            if count > 0:
                runs.append(replace(run, chosen=run.chosen[:count]))
            count -= len(run.chosen)
        return replace(self, runs=runs, held_out=0 if count < 0 else self.held_out)

    def notes(self) -> list[str]:
        notes = [f"Left out {plural(count, 'task')}: {reason}." for reason, count in self.left_out.items()]
        if 0 < self.held_out < self.tasks:
            notes.append(
                f"Held out, so that no training file will take their attempts: {self.held_out:,} of the tasks. "
                "To leave them out, play the tasks of a filter with -split:held-out."
            )
        if len(self.runs) > 1:
            notes.append(
                f"They differ in their files, tools or graders, so they make {len(self.runs):,} runs."
            )
        return notes


def of_episodes(db: Database, where: str, *, has_tools: bool = False) -> Replays:
    """Each task is played once, as in its latest matching try. `has_tools` says that the user brings tools."""
    ids, about = one_of_each_task(db, where), f"the tasks of {where or 'every episode'}"
    if not ids:
        raise RollbookError(f"No episode matches '{where}', so there is no task to play. Change the filter.")
    runs: dict[str, Replay] = {}
    plans: dict[object, Json] = {}
    found, bare = Replays([]), []
    guard = Guard.of_held_out(db)
    with db.read() as connection:
        for episode in load_episodes(db, connection, ids):
            found.held_out += guard.has(episode.task_key)
            origin = origin_key(episode)
            if origin not in plans:
                plans[origin] = plan_of(db, episode)
            if conditions := _conditions(episode, plans[origin]):
                key = _likeness(conditions)
                if key not in runs:
                    runs[key] = _replay(db, about, conditions)
                runs[key].chosen.append(episode.task if runs[key].tasks else episode.reset)
            elif not (task := task_of(db, episode)):
                found.left_out["no run names their environment"] += 1
            elif episode.tools and not has_tools:
                found.left_out["they need tools that no run names"] += 1
            else:
                bare.append(task.model_copy(update={"key": episode.task_key}))
    found.runs = [*runs.values(), *([_of_tasks(about, "replayed", bare, {})] if bare else [])]
    if not found.runs:
        raise RollbookError(f"None of those tasks can be played again. {' '.join(found.notes())}")
    return found


def of_dataset(db: Database, title: str, split: str, *, has_tools: bool = False) -> Replays:
    """A dataset keeps its validation tasks, so those can be played after their episodes are deleted."""
    dataset = datasets.find(db, title)
    summary, where = datasets.summary(db, dataset), f"dataset:{dataset.title} split:{split}"
    if split == "validation" and split not in summary["splits"]:
        raise RollbookError(
            f"The dataset {dataset.title} has no validation split. Freeze it with a share for one."
        )
    frozen = summary["splits"].get(split, {}).get("episodes", 0)
    deleted = max(frozen - count_episodes(db, where), 0)
    kept = list(datasets.validation_tasks(db, dataset.id)) if deleted and split == "validation" else []
    if kept:
        about = f"the validation tasks of {dataset.title}"
        return Replays([_of_tasks(about, dataset.name, kept, summary.get("plan", {}))])
    found = of_episodes(db, where, has_tools=has_tools)
    lacking = summary["splits"][split]["tasks"] - len(one_of_each_task(db, where)) if deleted else 0
    if lacking > 0:
        found.left_out["their episodes were deleted"] = lacking
    return found


def of_run(db: Database, run_id: int, split: str) -> Replays:
    """Returns one side of a run's task file, or with no `split` all of it, under that run's conditions."""
    planned = get_run(db, run_id).plan
    if not planned.get("tasks"):
        raise RollbookError(f"Run {run_id} played no task file.")
    replay = _replay(db, ABOUT_A_SIDE.get(split, "all tasks"), _of_plan(planned))
    assert replay.source is not None
    replay.chosen = sides_of(db, replay.source).of(split) if split else [task.id for task in replay.source]
    return Replays([replay])


def _of_plan(planned: Json) -> Json:
    names = (*_CONDITIONS, "tasks", "reset") if planned.get("tasks") else _CONDITIONS
    return {name: planned[name] for name in names if planned.get(name)}


def _conditions(episode: Episode, planned: Json) -> Json:
    """Returns what decides how its task is played, or nothing if that is not known."""
    if episode.env_spec.task_set:
        return _of_plan(planned) if planned.get("tasks") else {}
    env = planned.get("env") if "episodes" in planned else None
    env = env or (episode.env if episode.env in ENVIRONMENTS else None)
    if not (env and episode.reset):
        return {}
    return _of_plan(planned) | {"env": env}


def _likeness(conditions: Json) -> str:
    """Leaves out what says only how patiently a server or a model is called."""
    tasks = dict(conditions.get("tasks", {}))
    for role in ("model", "user_model"):
        tasks[role] = (tasks.get(role) or {}).get("base_url")
    return digest(conditions | {"timeout": None, "tasks": tasks | {"tool_timeout": None}})


def _replay(db: Database, about: str, conditions: Json) -> Replay:
    fields = dict(conditions)
    if "tasks" not in fields:
        return Replay(about, fields)
    tasks = TaskPlan.model_validate(fields.pop("tasks"))
    return Replay(about, fields, tasks, StoredTasks(db, tasks.key))


def _of_tasks(about: str, name: str, bare: Iterable[Task], planned: Json) -> Replay:
    """Makes a new set of tasks that no stored run holds."""
    rows = list(renumbered(bare))
    name = planned["tasks"]["name"] if planned.get("tasks") else name
    task_set = TaskSet(digest(rows, size=16), name, len(rows))
    source = HeldTasks(task_set, map(Task.model_validate, rows))
    tasks = TaskPlan.model_validate((planned.get("tasks") or {}) | task_set._asdict())
    if not planned.get("tasks"):
        tasks.graders = list(filter(None, [fitting_grader(source, None, False)]))
    fields = {each: planned[each] for each in ("reset", "profile") if planned.get(each)}
    return Replay(about, fields, tasks, source, [row["id"] for row in rows])
