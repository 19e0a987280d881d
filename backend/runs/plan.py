"""What a run is asked to play. A stored plan is all that a resume needs."""

import operator
from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from rollbook.backend.core.job_options import RunOptions
from rollbook.backend.core.limits import MAX_EPISODES
from rollbook.backend.core.options import named
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.runs.duel import HistoryPlan
from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.plan import SERVER_KEYS, TaskPlan
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import decode
from rollbook.db.records import Json
from rollbook.db.records.profile import Profile, column_in


class AgentPlan(BaseModel):
    """What is stored about the command that plays a run. Nothing here can be run."""

    model_config = ConfigDict(extra="forbid")

    upstream: str
    program: str
    fingerprint: str
    time_limit: float = Field(default=600, gt=0, le=86_400)
    """Seconds for one attempt."""


class Plan(RunOptions):
    env: str
    """A name or a URL. With `tasks`, their name."""
    policy: str | None = None
    """By default `random`, or in a two-player game the seat's own default."""
    seat: str | None = None
    opponent: str | None = None
    task: str | list[str] | None = None
    """Several are played in turn."""
    starts: list[Json] = Field(default_factory=list, exclude_if=operator.not_)
    """For games that are played again: the arguments of each start's reset."""
    about: str = Field(default="", exclude_if=operator.not_)
    """How its tasks or starts were chosen, in words, where they are too many to name."""
    reset: Json = Field(default_factory=dict)
    policy_name: str | None = None
    timeout: float = Field(default=60, gt=0, le=86_400)
    model: ModelSettings | None = None
    ladder: bool = False
    """Duels only: raise the difficulty with the solver's streak."""
    history: HistoryPlan | None = None
    profile: Profile | None = None
    tasks: TaskPlan | None = None
    agent: AgentPlan | None = Field(default=None, exclude_if=operator.not_)
    """With one, the user's own command plays the tasks, in place of `policy`."""
    seeds_ignored: str = ""
    """What showed that its server ignores seeds. The run itself sets this."""

    @field_validator("task")
    @classmethod
    def _one_as_text(cls, task: str | list[str] | None) -> str | list[str] | None:
        return task[0] if isinstance(task, list) and len(task) == 1 else task

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.total > MAX_EPISODES:
            raise RollbookError(f"A run plays at most {MAX_EPISODES:,} episodes. Split it into several.")
        self._need_tasks_for(self.reset)
        for key, option in (("seed", "seed"), ("task_id", "task")):
            if key in self.reset and not (self.tasks and self.url):
                raise RollbookError(f"Give '{key}' as the run's {option}, not as a reset argument.")
        if self.ladder and self.concurrency > 1:
            raise RollbookError("Rising difficulty needs one duel at a time. Fix the difficulty instead.")
        until_wins = named(RunOptions, "until_wins")
        if self.until_wins and (self.until_wins > self.attempts or self.attempts == 1):
            raise RollbookError(
                f"{until_wins} {self.until_wins} needs the most that a task may be tried, as in "
                f"{named(RunOptions, 'attempts')} {4 * self.until_wins}."
            )
        if self.until_wins and self.tasks and not self.tasks.graders and not self.url:
            raise RollbookError(f"{until_wins} needs a grader, since without one nothing is a success.")
        return self

    def _need_tasks_for(self, reset: Json) -> None:
        for key, value in reset.items():
            if column_in(value) and not (self.tasks and self.url):
                raise RollbookError(
                    f"The reset argument '{key}' takes the column '{column_in(value)}' of a task file to a server. "
                    f"Play a task file on a server, or give '{key}' a value of its own."
                )

    def all_model_settings(self) -> list[ModelSettings]:
        """Returns those of its players, its graders and its simulated user."""
        helpers = [self.tasks.model, self.tasks.user_model] if self.tasks else []
        return list(filter(None, [self.model, *helpers]))

    def for_each_seed(self) -> list[Self]:
        """A model that was trained with several seeds plays one run for each. Any other plan stays as it is."""
        plays = self.model and self.policy == f"llm:{self.model.saved}"
        if not (self.model and plays):
            return [self]
        seeds = self.model.each_seed()
        if len(seeds) == 1:
            return [self]
        return [self.model_copy(deep=True).model_copy(update={"model": model}) for model in seeds]

    def limit_cost(self, dollars: float) -> None:
        """Gives all of its models what is left of a budget that several runs share."""
        if dollars <= 0:
            raise RollbookError("The budget is spent.")
        for settings in self.all_model_settings():
            settings.set_budget(dollars)

    def check_reset(self) -> None:
        """Refuses a profile that needs a task file, where there is none. A preview does without."""
        self._need_tasks_for(self.given_reset)

    @property
    def given_reset(self) -> Json:
        """The profile's reset arguments, and over them the run's own."""
        return (self.profile.reset if self.profile else {}) | self.reset

    @property
    def stored_reset(self) -> Json:
        """The same, as each episode stores them beside its seed and its task."""
        if self.tasks:
            return {SERVER_KEYS.get(key, key): value for key, value in self.given_reset.items()}
        return {key: value for key, value in self.given_reset.items() if not column_in(value)}

    @property
    def url(self) -> str:
        """That of the server which it is played on, if any."""
        target = self.tasks.tools if self.tasks else self.env
        return target if is_url(target) else ""

    @property
    def total(self) -> int:
        return self.episodes * self.attempts


def as_list(task: str | list[str] | None) -> list[str]:
    """Returns the tasks that a plan names."""
    if not task:
        return []
    return [task] if isinstance(task, str) else task


def parse_lines(text: str) -> Json:
    """Reads a box with one KEY=VALUE a line."""
    return parse_pairs(line for line in text.splitlines() if line.strip())


def parse_pairs(pairs: Iterable[str]) -> Json:
    """Arguments from KEY=VALUE texts. A value is read as JSON where it is JSON, else as text."""
    arguments = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise RollbookError(f"'{pair}' is not of the form KEY=VALUE.")
        try:
            arguments[key] = decode(value)
        except ValueError:
            arguments[key] = {"True": True, "False": False}.get(value, value)
    return arguments
