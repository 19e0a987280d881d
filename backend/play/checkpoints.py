"""Goes on with a game whose `running` episodes were stored."""

from collections.abc import Mapping, Sequence

from rollbook.backend.core.environment import Environment, Refused
from rollbook.backend.core.observations import Diverged
from rollbook.backend.core.policy import Policy, Turn
from rollbook.backend.jobs.waiting import Waiter
from rollbook.backend.play.rollout import UNTAKEN, Rollout
from rollbook.db.records import Episode

_PLAYED = dict.fromkeys(("total_reward", "final_observation", "error", "fault", "success", "state"))
_OUTDATED = (UNTAKEN, "ended_by", "fault", "prompt_tokens", "completion_tokens")
"""Keys of `meta` that playing on makes false. Only earlier releases stored the last three there."""


def resume(
    env: Environment,
    checkpoint: Sequence[Episode],
    policies: Mapping[str, Policy],
    max_steps: int | None,
    waiter: Waiter | None,
) -> Rollout:
    """Replays the steps, and takes the action that was paid for last. Any fault in the replay is `Diverged`."""
    task_set, untaken = checkpoint[0].env_spec.task_set, checkpoint[0].meta.get(UNTAKEN, {})
    if task_set and untaken.get("tool_name") in task_set.shared:
        raise Diverged(f"Its call of {untaken['tool_name']} may have written, so it is not sent again.")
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
        emptied = {"steps": [], "messages": [], "scores": {}, "changes": [], "meta": meta}
        episodes.append(stored.model_copy(update=_PLAYED | emptied))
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
