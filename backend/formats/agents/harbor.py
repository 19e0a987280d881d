"""The folder of a Harbor job. Each trial has its outcome in `result.json`, and its trajectory in `agent/`."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.formats.fields import inside, object_at, objects_at
from rollbook.backend.formats.log_fields import ending, first_object, label_in, usage_of
from rollbook.backend.formats.reader import ReadResult, Rewards, rest_of
from rollbook.backend.formats.shapes.unread import texts_of, without_repeats
from rollbook.backend.system.reading.sources import Source
from rollbook.db.records import Episode, Json, Usage

MAIN = "trajectory.json"
_RESULT = "result.json"
_OF_A_JOB = (_RESULT, "config.json", "lock.json", "job.log")
_OUTCOMES = {"verifier_result", "exception_info"}
_DEEPEST = 8
_LIMITS = ("AgentTimeoutError", "ContextLengthExceededError", "OutputLengthExceededError")


def is_trial_result(document: Json) -> bool:
    keys = document.keys()
    is_outcome = bool(keys & _OUTCOMES) and not keys & {"messages", "conversations"}
    return {"task_name", "trial_name"} <= keys and is_outcome and "steps" not in keys


class Trial(NamedTuple):
    result: Json
    step: str
    """In a task of several steps, the one whose folder holds the file."""
    has_trajectory: bool


class Jobs:
    """Finds the trial that a file belongs to."""

    def __init__(self) -> None:
        self._results: dict[str, Json] = {}

    def trial_of(self, source: Source) -> Trial | None:
        folders = source.name.split("/")[:-1]
        for depth in range(min(_DEEPEST, len(folders) + 1)):
            up = "../" * depth
            result = self._result(source, up)
            if "task_name" in result and result.keys() & _OUTCOMES:
                below = folders[len(folders) - depth :]
                step = below[1] if len(below) > 1 and below[0] == "steps" else ""
                return Trial(result, step, _has_trajectory(source, up, result))
        return None

    def is_jobs_own(self, source: Source) -> bool:
        return posixpath.basename(source.name) in _OF_A_JOB and "n_total_trials" in self._result(source, "")

    def count(self, source: Source) -> Iterator[ReadResult]:
        """For a trial's result, which is imported with its trajectory."""
        trial = self.trial_of(source)
        if not source.nested:
            yield ReadResult(None, passed_over="being only the result of a Harbor trial (import its folder)")
        elif not self.is_jobs_own(source) and not (trial and trial.has_trajectory):
            yield ReadResult(None, passed_over="being a Harbor trial with no ATIF trajectory")

    def _result(self, source: Source, up: str) -> Json:
        file = source.sibling(up + _RESULT)
        if file is None:
            return {}
        if file.name not in self._results:
            # Files come folder by folder, so only the latest few are asked for again.
            if len(self._results) > _DEEPEST:
                self._results.clear()
            self._results[file.name] = first_object(source, up + _RESULT)
        return self._results[file.name]


def _has_trajectory(source: Source, up: str, result: Json) -> bool:
    names = [label_in(as_object(step), "step_name") for step in as_list(result.get("step_results"))]
    folders = ["agent/", "", *(f"steps/{name}/agent/" for name in names)]
    return any(source.sibling(up + folder + MAIN) for folder in folders)


def add_outcome(episode: Episode, trial: Trial, rewards: Rewards) -> None:
    """Gives a trial's main episode its reward, scores and ending."""
    with inside(f"the trial's {_RESULT}"):
        steps = objects_at(trial.result, "step_results")
        outcome = next((step for step in steps if step.get("step_name") == trial.step), trial.result)
        raised, spent = object_at(outcome, "exception_info"), object_at(outcome, "agent_result")
        given = object_at(outcome, "verifier_result", "rewards")
    kind = label_in(raised, "exception_type")
    if kind in _LIMITS:
        episode.status = "truncated"
    elif raised:
        cause = ": ".join(filter(None, (kind, label_in(raised, "exception_message"))))
        episode.status, episode.error = "error", ending(cause or raised)["error"]
    # The verifier also runs after a crash, and its zero then says nothing about the agent.
    if episode.status != "error":
        episode.scores = rewards.scores(given)
        main = episode.scores.get("reward" if len(given) != 1 else next(iter(given)))
        if main:
            episode.total_reward = main.value
            if episode.steps and all(step.reward is None for step in episode.steps):
                episode.steps[-1].reward = main.value
    usage, stated = episode.usage or Usage(), usage_of([spent])
    if stated and usage.prompt_tokens is None:
        usage.prompt_tokens, usage.completion_tokens = stated.prompt_tokens, stated.completion_tokens
        episode.usage = usage
    # The configuration is left out, since it may hold API keys.
    kept = rest_of(trial.result, "config", "step_results") | rest_of(outcome, "config", "step_results")
    kept["agent_result"] = rest_of(spent, "rollout_details", "metadata") | rest_of(
        {"metadata": without_repeats(spent.get("metadata"), texts_of(episode.messages))}
    )
    episode.meta["trial"] = kept
