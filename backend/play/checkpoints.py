"""Goes on with a game whose `running` episodes were stored."""

from collections.abc import Mapping, Sequence

from rollbook.backend.core.environment import Environment, Refused
from rollbook.backend.core.observations import Diverged
from rollbook.backend.core.policy import Policy, Turn
from rollbook.backend.jobs.waiting import Waiter
from rollbook.backend.play.rollout import UNTAKEN, Rollout
from rollbook.db.records import Episode

_PLAYED = {"total_reward": None, "final_observation": None, "error": None, "fault": None, "success": None}
_OUTDATED = (UNTAKEN, "fault", "prompt_tokens", "completion_tokens")
"""Keys of `meta` that playing on makes false. Only earlier releases stored the last three there."""


def resume(
    env: Environment,
    checkpoint: Sequence[Episode],
    policies: Mapping[str, Policy],
    max_steps: int | None,
    waiter: Waiter | None,
) -> Rollout:
    """Replays the steps, and takes the action that was paid for last. Any fault in the replay is `Diverged`."""
    rollout = Rollout(env, rewound(checkpoint), policies, max_steps, waiter=waiter)
    with rollout.faults_recorded(Diverged):
        rollout.replay(checkpoint)
    if error := rollout.episodes[0].error:
        raise Diverged(f"The environment failed: {error}")
    for stored in checkpoint:
        if UNTAKEN in stored.meta and stored.seat == rollout.to_move.seat:
            _take_paid_action(rollout, stored)
            break
    return rollout


def rewound(checkpoint: Sequence[Episode]) -> list[Episode]:
    """Returns the same episodes as they were before their first step."""
    episodes = []
    for stored in checkpoint:
        meta = {name: value for name, value in stored.meta.items() if name not in _OUTDATED}
        episodes.append(
            stored.model_copy(update=_PLAYED | {"steps": [], "messages": [], "scores": {}, "meta": meta})
        )
    return episodes


def _take_paid_action(rollout: Rollout, stored: Episode) -> None:
    episode = rollout.to_move
    before = episode.messages
    episode.messages, episode.tools = list(stored.messages), stored.tools  # Their tokens are counted already.
    try:
        with rollout.faults_recorded():
            rollout.act(Turn(stored.meta[UNTAKEN]))
    except Refused:
        episode.messages = before  # The model is asked again, as after any refusal.
