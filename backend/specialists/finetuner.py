"""An improvement pass: propose, try, and keep a prompt only if it wins."""

import logging
import random
import statistics
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any

from rollbook.backend.core.json_values import without_nulls
from rollbook.backend.core.limits import DEFAULT_MAX_WAIT, IMPROVE_CALLS, IMPROVE_UNDER
from rollbook.backend.core.policy import CannotPlay
from rollbook.backend.core.wording import p_value
from rollbook.backend.holdout.guard import Guard
from rollbook.backend.jobs.job import Job
from rollbook.backend.llm.advice import for_python, with_arguments
from rollbook.backend.llm.endpoint import CallBudget
from rollbook.backend.llm.settings import ModelSettings, configured_model
from rollbook.backend.models.saved import find_model
from rollbook.backend.policies.llm import LanguageModel
from rollbook.backend.policies.specialist import connect
from rollbook.backend.specialists.memory import MemoryEntry, SpecialistMemory
from rollbook.backend.specialists.proposal import examples, propose
from rollbook.backend.specialists.registry import SpecialistRegistry
from rollbook.backend.specialists.task_trial import SHOWN
from rollbook.backend.specialists.trial import (
    SIGNIFICANCE,
    EnvTrial,
    Rewards,
    Trial,
    fresh_seed,
    paired_rewards,
    weigh,
)
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, describe
from rollbook.db.library import specialists
from rollbook.db.library.specialists import Specialist
from rollbook.db.records import Episode, Json

logger = logging.getLogger("rollbook")


@dataclass(frozen=True)
class Outcome:
    specialist: str
    status: str
    """`skipped`, `promoted`, `rejected` or `failed`."""
    reason: str

    def __str__(self) -> str:
        return f"{self.specialist}: {self.status}, {self.reason}."


class SpecialistFinetuner:
    """`trial(name, prompt, seed)` returns a reward. By default, the specialist's last environment is played.

    `model`, `base_url` and `api_key_env` name the proposer. The specialist's own model plays the default trial.
    `max_calls` bounds one pass: each request to either model, and each call of `trial`, is one.
    """

    def __init__(
        self,
        min_entries: int = 10,
        improve_threshold: float = IMPROVE_UNDER,
        *,
        model: str | None = None,
        base_url: str | None = None,
        api_key_env: str | None = None,
        timeout: float | None = None,
        trial: Trial | None = None,
        tasks: int = 30,
        max_calls: int = IMPROVE_CALLS,
        seed: int | None = None,
    ) -> None:
        if tasks < 5:
            raise RollbookError("A trial needs at least 5 tasks. With fewer, no win can be told from noise.")
        self.outcomes: list[Outcome] = []
        """What the last pass did with each specialist, and why."""
        self._min_entries, self._threshold, self._trial = max(1, min_entries), improve_threshold, trial
        self._tasks, self._max_calls, self._chance = tasks, max_calls, random.Random(seed)
        self._settings = configured_model(base_url, api_key_env, model=model, timeout=timeout)
        self._may_be_saved = bool(model) and not base_url
        self._model_name, self._key_variable, self._timeout = model, api_key_env, timeout

    def improve_all(self, registry: SpecialistRegistry, memory: SpecialistMemory) -> int:
        """Returns how many specialists got a new prompt. Warns of each that could not be tried."""
        job = Improving(self, registry, memory, self._proposer(registry))
        job.run()
        self.outcomes = [replace(each, reason=with_arguments(each.reason)) for each in job.outcomes]
        if job.error:
            raise for_python(job.error)
        for outcome in self.outcomes:
            logger.log(logging.WARNING if outcome.status == "failed" else logging.INFO, "%s", outcome)
        return sum(outcome.status == "promoted" for outcome in self.outcomes)

    def _proposer(self, registry: SpecialistRegistry) -> ModelSettings | None:
        own = without_nulls({"timeout": self._timeout, "key_variable": self._key_variable})
        if self._may_be_saved and (saved := find_model(registry._db, self._model_name or "")):
            return saved.settings(**own)
        settings = self._settings or registry._model
        if settings is None:
            return None
        if self._model_name:
            settings = settings.of(self._model_name)
            own["model"] = self._model_name
        if self._key_variable:
            own["key_named"] = True
        return ModelSettings.model_validate(settings.model_dump(exclude_unset=True) | own)


class Improving(Job[Specialist]):
    """One pass. Its progress is in the tasks of its trials."""

    kind = "improve"

    def __init__(
        self,
        finetuner: SpecialistFinetuner,
        registry: SpecialistRegistry,
        memory: SpecialistMemory,
        settings: ModelSettings | None,
        names: Sequence[str] = (),
        max_wait: float = DEFAULT_MAX_WAIT,
    ) -> None:
        super().__init__(registry._db, " ".join(names), max_wait=max_wait)
        self.outcomes: list[Outcome] = []
        self._min_entries, self._threshold = finetuner._min_entries, finetuner._threshold
        self._trial, self._tasks, self._chance = finetuner._trial, finetuner._tasks, finetuner._chance
        self._specialists = [registry.get(name) for name in names or registry.names()]
        self._active = {specialist.name: specialist.version for specialist in self._specialists}
        self._memory, self._settings, self._budget = memory, settings, CallBudget(finetuner._max_calls)
        self._given = [each for each in (settings, registry._model) if each]

    def work(self) -> None:
        self._proposer = connect(self._settings)
        self._proposer.endpoint.call_budget = self._budget
        super().work()

    def items(self) -> list[Specialist]:
        return self._specialists

    def do(self, specialist: Specialist) -> None:
        entries = [entry for entry in self._memory.entries(specialist.name) if entry.reward is not None]
        # A prompt learns from what its proposer reads, as a model does from its rows.
        guard = Guard.of_held_out(self.db)
        entries = [entry for entry in entries if not guard.why_left_out(entry.episode)]
        try:
            status, reason = self._skipped(entries) or self._rewrite(specialist, entries)
        except RollbookError as error:
            status, reason = "failed", str(error).rstrip(".")
        self._active[specialist.name] = specialists.get_specialist(self.db, specialist.name).version
        self.outcomes.append(Outcome(specialist.name, status, reason))

    def result(self) -> Json:
        """`active` has each specialist's version as this pass left it."""
        return {"outcomes": [asdict(outcome) for outcome in self.outcomes], "active": self._active}

    def _begin_task(self) -> None:
        if not self.threads:
            self.report()
        self.waiter.check_stop()

    def _skipped(self, entries: list[MemoryEntry]) -> tuple[str, str] | None:
        if len(entries) < self._min_entries:
            return "skipped", f"it has {len(entries)} of the {self._min_entries} entries that are needed"
        mean = statistics.mean(entry.reward or 0 for entry in entries)
        if mean >= self._threshold:
            return "skipped", f"its mean reward of {_figure(mean)} is not under {self._threshold:g}"
        return None

    def _rewrite(self, specialist: Specialist, entries: list[MemoryEntry]) -> tuple[str, str]:
        if self._budget.left < 1 + 2 * self._tasks:
            raise CannotPlay(
                f"a trial takes at least {1 + 2 * self._tasks} calls, more than the budget has left"
            )
        trial = self._trial or EnvTrial(self.db, entries, self._given)
        shown, count = examples(entries), self._tasks
        if isinstance(trial, EnvTrial):
            trial.player.endpoint.call_budget = self._budget
            count = trial.choose(specialist, [entry.episode for entry in shown], count, self._chance)
        read: Json = {SHOWN: [entry.episode.task_key for entry in shown if entry.episode.env_spec.task_set]}
        prompt = propose(self.db, self._proposer, specialist, shown)
        version = specialists.add_proposal(self.db, specialist, prompt)
        self.total = self.done + count
        try:
            if isinstance(trial, EnvTrial):
                rewards = self._play(trial.play(specialist, version, prompt, self._chance), count)
            else:
                rewards = [self._call(trial, specialist, prompt) for _ in range(self._tasks)]
        except Exception as error:
            specialists.decide(
                self.db,
                specialist,
                version,
                "undecided",
                {"error": describe(error)} | self._models(trial) | read,
            )
            raise RollbookError(f"version {version} is undecided: {describe(error)}") from error
        evidence = weigh(rewards) | self._models(trial) | read
        verdict: specialists.Status = "promoted" if evidence["p"] <= SIGNIFICANCE else "rejected"
        status = specialists.decide(self.db, specialist, version, verdict, evidence)
        if status == "undecided":
            raise RollbookError(f"version {version} won, but the active prompt was changed during its trial")
        return status, f"version {version} {summary(evidence)}"

    def _models(self, trial: Trial | EnvTrial) -> Json:
        player = _described(trial.player) if isinstance(trial, EnvTrial) else None
        return {"proposer": _described(self._proposer), "player": player}

    def _call(self, trial: Trial, specialist: Specialist, prompt: str) -> tuple[float, float]:
        self._begin_task()
        seed = fresh_seed(self._chance)
        self._budget.spend(2)
        old, new = (float(trial(specialist.name, each, seed)) for each in (specialist.prompt, prompt))
        self.done += 1
        return old, new

    def _play(self, pairs: Generator[list[Episode], None, None], count: int) -> Rewards:
        played = []
        with closing(pairs):
            for _ in range(count):
                self._begin_task()
                played.append(next(pairs))
                self.done += 1
        if len(rewards := paired_rewards(played)) < count / 2:
            errors = Counter(episode.error for pair in played for episode in pair if episode.error)
            if not errors:
                raise RollbookError("most of its trial's episodes got no reward")
            [(cause, count)] = errors.most_common(1)
            raise RollbookError(f"most of its trial ended in errors, {count} of them with: {cause}")
        return rewards


def _described(model: LanguageModel) -> Json:
    sampling = model.endpoint.sampling_used(model.model)
    return {"model": model.model, "base_url": model.endpoint.settings.base_url, "sampling": sampling}


def _figure(mean: float) -> str:
    return f"{mean:.2f}" if abs(mean) < 1e12 else f"{mean:.2e}"


def summary(evidence: dict[str, Any]) -> str:
    """Completes "In its trial it …"."""
    new, old = _figure(evidence["new"]), _figure(evidence["old"])
    scores = f"scored {new} against {old} on {evidence['tasks']} fresh tasks (p {p_value(evidence['p'])})"
    if "proposer" not in evidence:
        return scores  # Earlier releases stored no models.
    player = evidence["player"]["model"] if evidence["player"] else "your own trial function"
    return f"{scores}, proposed by {evidence['proposer']['model']} and played by {player}"


def improvement(
    db: Database,
    settings: ModelSettings | None,
    finetuner: SpecialistFinetuner,
    names: Sequence[str],
    max_wait: float = DEFAULT_MAX_WAIT,
) -> Improving:
    """A pass for a command or a page, over the named specialists or else all."""
    registry = SpecialistRegistry(db.path)
    registry._db.close()
    registry._db = db  # The caller's, which the caller closes.
    if not registry.names():
        raise RollbookError(
            "There is no specialist yet. Create one on the Prompts page, or with `rollbook specialist`."
        )
    job = Improving(finetuner, registry, SpecialistMemory(registry), settings, names, max_wait)
    job.threads = 1  # So that Stop need not wait for a request that hangs.
    return job
