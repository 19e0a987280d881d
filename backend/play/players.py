"""Asks any kind of player for its turn."""

from typing import Any

from rollbook.backend.core.actions import reply_field
from rollbook.backend.core.policy import CannotPlay, Player, Policy, PolicyError, Speaker, Turn
from rollbook.db.errors import describe
from rollbook.db.jsontext import snapshot
from rollbook.db.records import Episode, Json


class SeatedPlayer:
    """A policy at play in one episode. Its player is made when it is first to move."""

    def __init__(self, policy: Policy, episode: Episode) -> None:
        self.policy, self._episode = policy, episode
        self._player: Player | None = None

    @property
    def can_try_again(self) -> bool:
        return isinstance(self._player, Speaker)

    def turn(self, observation: Json, refusal: str = "") -> Turn:
        try:
            player = self._player = self._player or self._start()
            if isinstance(player, Speaker):
                action, messages = player.turn(observation, refusal)
                return Turn(as_action(action), messages)
            chosen: Any = player(observation)
            spec = self._episode.env_spec
            is_answer = isinstance(chosen, str) and spec.task_set
            return Turn({reply_field(spec): chosen} if is_answer else as_action(chosen))
        except (CannotPlay, PolicyError):
            raise
        except Exception as error:
            raise PolicyError(describe(error)) from error

    def _start(self) -> Player:
        episode = self._episode
        player = self.policy.start(episode.env_spec, episode.policy_seed or 0)
        if isinstance(player, Speaker):
            player.resume(episode.messages)
            episode.tools = list(player.tools)
        return player


def as_action(chosen: Any) -> Json:
    """An action as it is sent and stored: plain JSON, without null fields."""
    action = snapshot(chosen)
    if not isinstance(action, dict):
        raise TypeError(f"a policy must return a dict or a Pydantic model, and this one returned {chosen!r}")
    return {name: value for name, value in action.items() if value is not None}
