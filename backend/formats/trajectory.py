"""The record that `collect_episode` gives and the `episodes` format holds."""

from dataclasses import dataclass, field
from typing import ClassVar

from rollbook.backend.core.grades import REWARDS
from rollbook.backend.core.json_values import as_object
from rollbook.backend.core.rewards import BAD_REWARD
from rollbook.db.jsontext import snapshot
from rollbook.db.records import EnvSpec, Episode, Json, PolicySpec, Step


@dataclass
class TrajectoryStep:
    observation: Json
    """From before the action."""
    action: Json
    reward: float
    done: bool


@dataclass
class TrajectoryEpisode:
    task_id: str
    snippet_id: str
    final_score: float
    cumulative_reward: float
    steps: list[TrajectoryStep] = field(default_factory=list)

    # All that was recorded, for storing. It is no field, so that `asdict` gives the file's record.
    _whole: ClassVar[Episode | None] = None


def as_trajectory(episode: Episode) -> TrajectoryEpisode:
    last = episode.final_observation or {}
    metrics, total = as_object(last.get("metrics")), episode.total_reward or 0.0
    if BAD_REWARD in episode.meta:
        total = sum(step.reward or 0.0 for step in episode.steps)
    score, earned = (metrics.get(name) for name in ("current_score", "cumulative_reward"))
    if REWARDS in episode.scores and episode.env_spec.dialect:
        score, earned = total, episode.scores[REWARDS].value
    trajectory = TrajectoryEpisode(
        task_id=str(last.get("task_id") or episode.task or ""),
        snippet_id=str(last.get("snippet_id") or episode.instance),
        final_score=float(score) if isinstance(score, int | float) else total,
        cumulative_reward=float(earned) if isinstance(earned, int | float) else total,
        steps=[TrajectoryStep(s.observation or {}, s.action, s.reward or 0.0, s.done) for s in episode.steps],
    )
    vars(trajectory)["_whole"] = episode
    return trajectory


def as_episode(trajectory: TrajectoryEpisode) -> Episode:
    if trajectory._whole is not None:
        return trajectory._whole
    totals = {"current_score": trajectory.final_score, "cumulative_reward": trajectory.cumulative_reward}
    return Episode(
        env_spec=EnvSpec(name="unknown"),
        policy_spec=PolicySpec(name="unknown"),
        task=trajectory.task_id,
        instance=trajectory.snippet_id,
        family=trajectory.snippet_id,
        steps=[Step(**snapshot(step)) for step in trajectory.steps],
        final_observation={"metrics": totals},
        status="finished" if trajectory.steps and trajectory.steps[-1].done else "truncated",
        total_reward=trajectory.cumulative_reward,
    )
