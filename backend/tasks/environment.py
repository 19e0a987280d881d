"""Plays stored tasks: alone, with tools or on a server, and with or without a simulated user."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from rollbook.backend.core.actions import FINAL_ANSWER, SAY, is_reply, reply_field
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
from rollbook.backend.core.limits import DEFAULT_MAX_TURNS
from rollbook.backend.core.prompts import SERVER_TASK
from rollbook.backend.core.returns import as_reply
from rollbook.backend.envs.registry import env_factory
from rollbook.backend.jobs.waiting import notify
from rollbook.backend.scoring.graders.base import Attempt, GraderError
from rollbook.backend.scoring.graders.expectation import Expectation, expectation_of, with_expectation
from rollbook.backend.scoring.grading import (
    NamedGrader,
    attempt_of,
    fields_of,
    is_users_own,
    make_graders,
    reference_of,
)
from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.arguments import filled, setup_of
from rollbook.backend.tasks.dialogue import ENDED_BY, Dialogue
from rollbook.backend.tasks.fields import add_a_user
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.toolsets import load_tools
from rollbook.backend.tasks.users import STOP, UserFault, make_user
from rollbook.backend.tasks.worlds import TaskWorld, expected_with_state
from rollbook.backend.tools.base import ToolFault
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import digest, snapshot
from rollbook.db.library.tasks import Task
from rollbook.db.records import EnvSpec, Episode, Json, Message, Score, TaskSpec
from rollbook.db.records.calls import call_failed, seems_to_read
from rollbook.db.records.identity import game_key, prompt_key, told_apart
from rollbook.db.records.profile import Profile

SERVER_SCORE = "server"
"""What a server's rewards came to, where a grader gives the return."""
LONGEST_COLUMN_KEPT = 200
FAULTS_TOLD = 10
EXPECTATIONS_HELD = 512
NEEDS_A_USER = "has a scenario and no prompt, so a simulated user must open it."


class TaskEnvFactory:
    """Holds what the environments of one run share."""

    def __init__(
        self, plan: TaskPlan, tasks: TaskSource, timeout: float = 60, profile: Profile | None = None
    ) -> None:
        self.tasks = tasks
        self.toolset, code = load_tools(plan)
        self.graders = make_graders(plan, code)
        self.notices = list(
            dict.fromkeys(told for each in (self.toolset, code) if each for told in each.notices)
        )
        self.user = make_user(plan.user, plan.user_model) if plan.user else None
        self.max_turns = plan.max_turns or DEFAULT_MAX_TURNS
        self._open_server: EnvFactory | None = None
        self._expected: dict[str, Expectation] = {}
        self._faults_told: set[str] = set()
        if is_url(plan.tools):
            spec = server_spec(plan.tools, timeout, profile)
            self._open_server = env_factory(plan.tools, timeout, spec, profile)
        elif self.toolset:
            spec = EnvSpec(name=plan.name, tools=list(self.toolset.tools), hidden_chance=False)
        else:
            schema = _one_text(SAY if plan.user else FINAL_ANSWER)
            spec = EnvSpec(name=plan.name, action_schema=schema, hidden_chance=False)
        if plan.user and self._open_server and not spec.tools:
            raise RollbookError(
                f"{spec.name} has no tools, so each reply is a move, and none can be said to a simulated user."
            )
        self.server_spec = spec if self._open_server else None
        self.goals = spec.goals | (profile.goals if profile else {})
        task_set = TaskSpec(
            key=plan.key,
            graders=plan.graders,
            rubric=plan.rubric,
            user=plan.user or None,
            max_turns=self.max_turns if plan.user else None,
            shared=list(self.toolset.shared) if self.toolset else [],
        )
        limit = plan.max_steps or spec.max_steps
        self.spec = spec.model_copy(
            update={"name": plan.name, "tasks": [], "max_steps": limit, "task_set": task_set}
        )

    @cached_property
    def grades_slowly(self) -> bool:
        return any(grader.is_slow or grader.second for grader in self.graders)

    def expected(self, task: Task) -> Expectation:
        """Raises `GraderError`. The expected calls are made once for all of a task's attempts."""
        if self.toolset is None:
            return expectation_of(task.columns, task.reference)
        expected = self._expected.get(task.id) or expected_with_state(self.toolset, task)
        if len(self._expected) >= EXPECTATIONS_HELD:
            self._expected = {}
        self._expected[task.id] = expected
        return expected

    def tell(self, fault: str) -> None:
        """Names a fault at once, since the run goes on. The episodes hold those that are too many to tell."""
        if len(self._faults_told) < FAULTS_TOLD:
            self._faults_told.add(fault)
            notify(f"{fault} That attempt is void.")

    def __call__(self) -> "TaskEnv":
        return TaskEnv(self, self._open_server() if self._open_server else None)


def _one_text(field: str) -> Json:
    return {"type": "object", "properties": {field: {"type": "string"}}, "required": [field]}


def server_spec(url: str, timeout: float, profile: Profile | None = None) -> EnvSpec:
    with closing_env(env_factory(url, timeout, profile=profile)()) as server:
        if server.spec.seats:
            raise RollbookError(f"{server.spec.name} is a game for two, so it cannot be given tasks.")
        return server.spec


class TaskEnv:
    """A final answer never reaches `step`. The rollout ends the episode with it, and then calls `grade`."""

    _task: Task

    def __init__(self, shared: TaskEnvFactory, server: Environment | None) -> None:
        self._shared, self._server = shared, server
        self.spec, self.grades_slowly = shared.spec, shared.grades_slowly
        self._server_return: float | None = None
        self._task_key = self._ended_by = ""
        self._world: TaskWorld | None = None
        self._dialogue: Dialogue | None = None
        self._has_acted = False
        self._source: Episode | None = None
        self._stored: deque[tuple[Json, Json | None]] = deque()
        """The actions that an earlier play took from here on, each with the observation after it."""

    @property
    def task(self) -> Task:
        """The one that it was last reset to."""
        return self._task

    def connect(self) -> None:
        if self._server is not None and isinstance(self._server, Connectable):
            self._server.connect()

    def close(self) -> None:
        self._close_world()
        if self._server:
            close_env(self._server)

    def recall(self, source: Episode) -> None:
        self._source = source

    def reset(self, seed: int | None = None, task_id: str | None = None, **options: Any) -> StepResult[Json]:
        self._close_world()
        self._task_key = self._ended_by = ""
        if (task := self._shared.tasks.find(task_id or "")) is None:
            raise Refused(f"{self.spec.name} has no task '{task_id}'.")
        self._task, self._server_return, self._has_acted = task, None, False
        user = self._shared.user
        self._dialogue = Dialogue(user, task, self._shared.max_turns) if user else None
        started: StepResult[Json] = StepResult({})
        if self._server:
            arguments: Json = {"seed": seed} | filled(options, task)
            # After an outage this reset is called again, and must still have what it is to recall.
            started = self._server.reset(**arguments)
        else:
            refuse_options(self.spec.name, options)
        stored_opening = self._take_source()
        if self._server and not (task.prompt or user):
            return self._stated_by(self._server.spec, arguments, started)
        if not (task.has_prompt or user):
            raise Refused(f"The task '{task.id}' {NEEDS_A_USER} {add_a_user()}")
        setup = setup_of(options, task)
        self._task_key = _key_with(task, setup)
        seen = started.observation | {"task": _as_shown(task.prompt)}
        family = digest(seen["task"] if task.has_prompt else [seen["task"], task.scenario])
        instance = digest([family, task.reference, setup] if setup else [family, task.reference])
        with self._faults_named():
            if self._shared.toolset:
                self._world = TaskWorld(self._shared.toolset, task)
            if self._dialogue:
                seen["task"] = _as_shown(self._dialogue.open(stored_opening))
        return StepResult(seen, instance=instance, family=family, info=started.info)

    def _take_source(self) -> Json | None:
        """Lines up the steps to be recalled, and returns the observation before them."""
        source, self._source = self._source, None
        if source is None:
            self._stored = deque()
            return None
        first, *later = [*(step.observation for step in source.steps), source.final_observation]
        self._stored = deque(zip((step.action for step in source.steps), later, strict=True))
        return first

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
        is_as_before = bool(self._stored) and self._stored[0][0] == action
        with self._faults_named():
            result = self._take(action, self._stored[0][1] if is_as_before else None)
        if is_as_before:
            self._stored.popleft()
        else:
            self._stored.clear()
        tool = action.get("tool_name")
        if isinstance(tool, str) and not (seems_to_read(tool) or call_failed(result.observation)):
            self._has_acted = True
        return result

    def _take(self, action: Json, stored: Json | None) -> StepResult[Json]:
        if self._dialogue and is_reply(self.spec, action):
            seen = self._dialogue.answer(action[SAY], self._has_acted, stored)
            self._ended_by = seen.get(ENDED_BY, "")
            return StepResult(seen, done=ENDED_BY in seen)
        if self._server:
            return self._step_on(self._server, action)
        name, arguments = action.get("tool_name"), action.get("arguments", {})
        toolset = self._shared.toolset
        if toolset and self._world and isinstance(name, str) and isinstance(arguments, dict):
            if stored is not None and name in toolset.shared:
                return StepResult(stored)
            return StepResult(self._world.tools.call(name, arguments))
        call = ', or a call with "tool_name" and "arguments"' if toolset else ""
        raise Refused(f'An action is {{"{reply_field(self.spec)}": TEXT}}{call}.')

    def _step_on(self, server: Environment, action: Json) -> StepResult[Json]:
        result = server.step(action)
        if not self._shared.graders:
            return result
        if result.reward is not None:
            self._server_return = (self._server_return or 0) + result.reward
        return StepResult(result.observation, done=result.done, truncated=result.truncated, info=result.info)

    def describe_task(self, episode: Episode) -> None:
        if not self._task_key:
            return  # The reset failed before it knew the task.
        task = self._task
        episode.reference = reference_of(task)
        episode.task_key = episode.task_key or self._task_key
        episode.scenario = self._dialogue.scenario if self._dialogue else None
        # Every attempt has a copy, so only what a filter can use.
        if columns := {name: value for name, value in task.columns.items() if _is_brief(value)}:
            episode.meta["task"] = columns
        if self._ended_by:
            episode.meta[ENDED_BY] = self._ended_by

    def grade(self, episode: Episode, answered: bool, delegated: Sequence[Episode] = ()) -> dict[str, Score]:
        """`delegated` has the conversations of a recorded agent's sub-agents, whose calls count as its own."""
        graders = self._shared.graders
        if self._dialogue:
            episode.meta[ENDED_BY] = self._ended_by or ("server" if answered else "truncated")
        if not (graders or self._world):
            return {}
        attempt = attempt_of(episode, episode.reference, fields_of(self._task), delegated)
        if self._world:
            with self._faults_named():
                attempt = self._world.with_state(attempt)
            episode.state, episode.changes = attempt.state, list(attempt.changes)
        if answered:
            scores = {grader.name: self._score(grader, episode, attempt) for grader in graders}
        else:
            why = (
                "It was cut off before the user had ended it."
                if self._dialogue
                else "It ended with no answer."
            )
            scores = {
                grader.name: Score(value=0, scorer=grader.scorer, explanation=why) for grader in graders
            }
        if graders and self._dialogue and self._ended_by == STOP:
            deciding = scores[graders[0].name]
            if deciding.value is not None and deciding.value < 1:
                deciding.doubt = deciding.doubt or self._dialogue.doubt or None
        if graders and self._server_return is not None:
            scores.setdefault(SERVER_SCORE, Score(value=self._server_return, scorer="the server"))
        return scores

    def _score(self, grader: NamedGrader, episode: Episode, attempt: Attempt) -> Score:
        if grader.compares_states:
            try:
                expected = self._shared.expected(self._task)
            except (GraderError, ToolFault) as fault:
                return Score(value=None, scorer=grader.scorer, explanation=str(fault))
            if self._task.reference is None:
                # Reviewers then see the state that the calls stand for, and it can be graded again with no tools.
                episode.reference = expected.as_reference()
            attempt = replace(attempt, task=with_expectation(attempt.task, expected))
        score = (grader.inside(self._world.tools) if self._world else grader).score(attempt)
        if score.value is None and is_users_own(grader.scorer):
            self._shared.tell(
                f"In task '{self._task.id}': The grader {grader.name} failed. {score.explanation}"
            )
        return score

    @contextmanager
    def _faults_named(self) -> Iterator[None]:
        try:
            yield
        except UserFault as fault:
            self._ended_by = fault.ended_by
            raise
        except ToolFault as fault:
            named = f"In task '{self._task.id}': {fault}"
            self._shared.tell(named)
            raise ToolFault(named) from None

    def _close_world(self) -> None:
        world, self._world = self._world, None
        if world:
            world.close()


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


def _as_shown(prompt: str | list[Message]) -> str | list[Json]:
    if isinstance(prompt, str):
        return prompt
    return [{name: value for name, value in message.items() if value} for message in snapshot(prompt)]


def _is_brief(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and len(value) <= LONGEST_COLUMN_KEPT)
