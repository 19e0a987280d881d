"""Finds the final grade among what a hand-written server said, and tells a second try from a new question."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from rollbook.backend.core.fields import field_at
from rollbook.backend.core.json_values import as_number, as_object, leaves
from rollbook.backend.core.returns import last_reply
from rollbook.backend.core.rewards import BAD_REWARD, same_reward
from rollbook.db.records import Episode, Json, Score, Step
from rollbook.db.records.rules import BY_THE_SERVER, GRADE, return_rule_of

REWARDS = "rewards"
"""The score that holds the sum of the rewards."""
SUMMED = "the sum of the rewards"
"""Its scorer."""
GRADER = "grader"
"""The key of the last step's info that holds a grading route's answer."""
_OF_THE_GAME = ("final_score", "final_grade", "episode_score", "episode_grade", "best_score", "best_reward")
_OF_A_GRADER = ("grader_score", "grader_total", "grade", "task_score")
_IN_A_RESULT = (*_OF_THE_GAME, *_OF_A_GRADER, "score", "total", "value", "total_score", "overall_score")
_RESULT = re.compile(r"(final_|episode_|task_)?(grade|grader|grading)(_result|_report)?")
LEAST_PAY = 0.05
"""Many servers give 0.01 where they mean nothing."""
_COUNTER = re.compile(r"step|turn|round|tries|remaining|left|score|reward|progress", re.IGNORECASE)
_REASONS = ("feedback", "explanation", "reason", "message")
_FEEDBACK = re.compile(r"feedback|hint|last_|prev|history|error|status|result|attempt|time", re.IGNORECASE)


def add_server_scores(episode: Episode) -> None:
    """Gives an ended game of a plain-HTTP server its grade and the sum of its rewards, and the grade as its return."""
    if not episode.env_spec.dialect or episode.seat or BAD_REWARD in episode.meta:
        return
    grade = grade_of(episode)
    if grade:
        episode.scores[GRADE] = grade
    if grade and return_rule_of(episode) == GRADE:
        episode.total_reward = grade.value
    rewards = [step.reward for step in episode.steps if step.reward is not None]
    if rewards and as_number(sum(rewards)) is not None:
        episode.scores[REWARDS] = Score(value=sum(rewards), scorer=SUMMED)


def grade_of(episode: Episode) -> Score | None:
    reply = last_reply(episode) if episode.steps else {}
    for path in _places(reply):
        value = as_number(field_at(reply, path))
        if value is None:
            continue
        if _grades_each_question(episode.steps, path):
            total = sum(step.reward or 0 for step in episode.steps)
            return Score(value=total, scorer=f"{BY_THE_SERVER}: {path} of each step, added up")
        beside = as_object(field_at(reply, path.rpartition(".")[0]))
        reason = next((beside[name] for name in _REASONS if isinstance(beside.get(name), str)), "")
        return Score(value=value, scorer=f"{BY_THE_SERVER}: {path}", explanation=reason)
    return None


def states_grade(reply: Json) -> bool:
    """Says whether a reply has a grade that is plainly the whole game's, so that no route need be asked."""
    return any(as_number(field_at(reply, f"info.{name}")) is not None for name in _OF_THE_GAME)


def number_in_result(result: Any) -> float | None:
    """Returns the grade in a grader's answer, which may be a bare number."""
    found = (as_number(field_at({"result": result}, path)) for path in _in_result("result", result))
    return next((number for number in found if number is not None), None)


def _places(reply: Json) -> Iterator[str]:
    """Yields where a grade may be, with the surest place first."""
    info = as_object(reply.get("info"))
    yield from (f"info.{name}" for name in _OF_THE_GAME)
    for name in sorted(filter(_RESULT.fullmatch, info), key=lambda name: name != GRADER):
        yield from _in_result(f"info.{name}", info[name])
    yield from (f"info.{name}" for name in _OF_A_GRADER)
    for holder in ("info.reward.", "info.reward.info.", ""):
        yield from (f"{holder}{name}" for name in ("final_score", "final_grade", "grader_score"))
    yield "info.score"


def _in_result(path: str, result: Any) -> list[str]:
    return [f"{path}.{name}" for name in _IN_A_RESULT] if isinstance(result, dict) else [path]


def _grades_each_question(steps: Sequence[Step], path: str) -> bool:
    """A score that only repeats each step's reward, while the question moves on, is not the whole game's."""
    if len(steps) < 2 or path.rpartition(".")[2] in _OF_THE_GAME:
        return False
    scores = (as_number(field_at({"info": step.info}, path)) for step in steps)
    repeats = all(same_reward(score, step.reward) for score, step in zip(scores, steps, strict=True))
    return repeats and not is_same_question(steps[0].observation or {}, steps[-1].observation or {})


def is_same_question(earlier: Json, later: Json) -> bool:
    """Says whether all of one observation is still there in another, but for feedback and counters."""
    asked = {path: value for path, value in leaves(earlier) if _is_part_of_question(path, value)}
    # Rollbook adds the task to the first observation alone, and a message beside other texts is feedback.
    asked = {path: value for path, value in asked.items() if not path.startswith("task") or path in later}
    texts = [path for path, value in asked.items() if isinstance(value, str | list)]
    if len(texts) > 1:
        asked.pop("message", None)
    return bool(texts) and all(field_at(later, path) == value for path, value in asked.items())


def _is_part_of_question(path: str, value: Any) -> bool:
    if isinstance(value, int | float):
        return not (_FEEDBACK.search(path) or _COUNTER.search(path))
    return bool(value) and not _FEEDBACK.search(path)


def pays_each_try(episode: Episode) -> bool:
    """Says whether one answer to one question was paid twice in a row."""
    return any(
        min(one.reward or 0, other.reward or 0) > LEAST_PAY
        and one.action == other.action
        and is_same_question(one.observation or {}, other.observation or {})
        for one, other in pairwise(episode.steps)
    )
