"""Plays stored tasks: alone, with the user's Python tools, or on a server."""

from functools import cached_property
from typing import Any

from rollbook.backend.core.actions import FINAL_ANSWER
from rollbook.backend.core.environment import (
    Connectable,
    EnvFactory,
    Environment,
    Refused,
    StepResult,
    close_env,
    closing_env,
    refuse_options,
)
from rollbook.backend.core.goals import GOAL_FIELD, asked_task, goal_to_add
from rollbook.backend.core.prompts import SERVER_TASK
from rollbook.backend.core.returns import as_reply
from rollbook.backend.envs.registry import env_factory
from rollbook.backend.scoring.graders.base import Attempt
from rollbook.backend.scoring.grading import answer_of, conversation_of, fields_of, make_graders
from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.arguments import filled, setup_of
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tools.functions import Toolbox
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import digest, snapshot
from rollbook.db.library.tasks import Task
from rollbook.db.records import EnvSpec, Episode, Json, Score, TaskSpec
from rollbook.db.records.identity import game_key, prompt_key, told_apart
from rollbook.db.records.profile import Profile

SERVER_SCORE = "server"
"""What a server's rewards came to, where a grader gives the return."""
LONGEST_COLUMN_KEPT = 200
_ANSWER_SCHEMA = {
    "type": "object",
    "properties": {FINAL_ANSWER: {"type": "string"}},
    "required": [FINAL_ANSWER],
}


class TaskEnvFactory:
    """Holds what the environments of one run share."""

    def __init__(
        self, plan: TaskPlan, tasks: TaskSource, timeout: float = 60, profile: Profile | None = None
    ) -> None:
        self.tasks, self.graders = tasks, make_graders(plan)
        self.toolbox = Toolbox(plan.tools) if plan.tools and not is_url(plan.tools) else None
        self._open_server: EnvFactory | None = None
        if is_url(plan.tools):
            spec = server_spec(plan.tools, timeout, profile)
            self._open_server = env_factory(plan.tools, timeout, spec, profile)
        elif self.toolbox:
            spec = EnvSpec(name=plan.name, tools=self.toolbox.tools, hidden_chance=False)
        else:
            spec = EnvSpec(name=plan.name, action_schema=_ANSWER_SCHEMA, hidden_chance=False)
        self.server_spec = spec if self._open_server else None
        self.goals = spec.goals | (profile.goals if profile else {})
        self.spec = spec.model_copy(
            update={
                "name": plan.name,
                "tasks": [],
                "max_steps": plan.max_steps or spec.max_steps,
                "task_set": TaskSpec(key=plan.key, graders=plan.graders, rubric=plan.rubric),
            }
        )

    @cached_property
    def grades_slowly(self) -> bool:
        return any(grader.is_slow or grader.second for grader in self.graders)

    def __call__(self) -> "TaskEnv":
        return TaskEnv(self, self._open_server() if self._open_server else None)


def server_spec(url: str, timeout: float, profile: Profile | None = None) -> EnvSpec:
    with closing_env(env_factory(url, timeout, profile=profile)()) as server:
        if server.spec.seats:
            raise RollbookError(f"{server.spec.name} is a game for two, so it cannot be given tasks.")
        return server.spec


class TaskEnv:
    """A final answer never reaches `step`. The rollout ends the episode with it, and then calls `grade`."""

    _task: Task
    _task_key: str

    def __init__(self, shared: TaskEnvFactory, server: Environment | None) -> None:
        self._shared, self._server = shared, server
        self.spec, self.grades_slowly = shared.spec, shared.grades_slowly
        self._server_return: float | None = None

    def connect(self) -> None:
        if self._server is not None and isinstance(self._server, Connectable):
            self._server.connect()

    def close(self) -> None:
        if self._server:
            close_env(self._server)

    def reset(self, seed: int | None = None, task_id: str | None = None, **options: Any) -> StepResult[Json]:
        if (task := self._shared.tasks.find(task_id or "")) is None:
            raise Refused(f"{self.spec.name} has no task '{task_id}'.")
        self._task, self._server_return = task, None
        seen: Json = {}
        info = None
        if self._server:
            arguments: Json = {"seed": seed} | filled(options, task)
            started = self._server.reset(**arguments)
            seen, info = started.observation, started.info
            if not task.prompt:
                return self._stated_by(self._server.spec, arguments, started)
        else:
            refuse_options(self.spec.name, options)
        prompt, setup = task.prompt, setup_of(options, task)
        shown = prompt if isinstance(prompt, str) else [_as_written(message) for message in snapshot(prompt)]
        family = digest(shown)
        instance = digest([family, task.reference, setup] if setup else [family, task.reference])
        self._task_key = _key_with(task, setup)
        return StepResult(seen | {"task": shown}, instance=instance, family=family, info=info)

    def _stated_by(self, server: EnvSpec, arguments: Json, started: StepResult[Json]) -> StepResult[Json]:
        """Starts a task with no prompt. It is the server's own game, which is known by what its reset was sent."""
        family = digest({name: value for name, value in arguments.items() if name != "seed"})
        seed = None if server.hidden_chance is False else arguments["seed"]
        instance = digest([family, seed, self._task.reference])
        self._task_key = self._task.key or game_key(server.name, None, instance, family)
        seen = {SERVER_TASK if name == "task" else name: value for name, value in started.observation.items()}
        reply = as_reply(started.observation, started.info)
        asked = asked_task(arguments, server.dialect)
        with_goals = server.model_copy(update={"goals": self._shared.goals})
        if goal := goal_to_add(with_goals, None if asked is None else str(asked), reply, started.observation):
            seen = {GOAL_FIELD: goal} | seen
        return StepResult(seen | {"task": ""}, instance=instance, family=family, info=started.info)

    def step(self, action: Json) -> StepResult[Json]:
        if self._server:
            return self._step_on(self._server, action)
        name, arguments = action.get("tool_name"), action.get("arguments", {})
        if self._shared.toolbox and isinstance(name, str) and isinstance(arguments, dict):
            return StepResult(self._shared.toolbox.call(name, arguments))
        call = ', or a call with "tool_name" and "arguments"' if self._shared.toolbox else ""
        raise Refused(f'An action is {{"{FINAL_ANSWER}": TEXT}}{call}.')

    def _step_on(self, server: Environment, action: Json) -> StepResult[Json]:
        result = server.step(action)
        if not self._shared.graders:
            return result
        if result.reward is not None:
            self._server_return = (self._server_return or 0) + result.reward
        return StepResult(result.observation, done=result.done, truncated=result.truncated, info=result.info)

    def describe_task(self, episode: Episode) -> None:
        episode.reference = self._task.reference
        episode.task_key = episode.task_key or self._task_key
        # Every attempt has a copy, so only what a filter can use.
        if columns := {name: value for name, value in self._task.columns.items() if _is_brief(value)}:
            episode.meta["task"] = columns

    def grade(self, episode: Episode, answered: bool) -> dict[str, Score]:
        graders = self._shared.graders
        if not graders:
            return {}
        if answered:
            messages = conversation_of(episode)
            attempt = Attempt(
                answer_of(episode, messages), self._task.reference, fields_of(self._task), messages
            )
            scores = {grader.name: grader.score(attempt) for grader in graders}
        else:
            why = "It ended with no answer."
            scores = {
                grader.name: Score(value=0, scorer=grader.scorer, explanation=why) for grader in graders
            }
        if self._server_return is not None:
            scores.setdefault(SERVER_SCORE, Score(value=self._server_return, scorer="the server"))
        return scores


def _key_with(task: Task, setup: Json) -> str:
    """Returns the key of a task whose server is sent these cells."""
    if not setup:
        return task.task_key
    asked = prompt_key(task.prompt, task.reference, task.columns)
    if not task.key:
        return told_apart(asked, digest(setup))
    # A twin that its columns tell apart may still need its id. Any other key of its own is final.
    if task.key == told_apart(asked, digest(task.columns)):
        return told_apart(asked, digest(task.columns | setup))
    return task.key


def _as_written(message: Json) -> Json:
    return {name: value for name, value in message.items() if value}


def _is_brief(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and len(value) <= LONGEST_COLUMN_KEPT)
