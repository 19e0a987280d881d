"""What a specialist has done lately."""

import statistics
from dataclasses import dataclass

from rollbook.backend.formats.chats.memory import entry_episode
from rollbook.backend.policies.specialist import specialist_spec
from rollbook.backend.specialists.registry import SpecialistRegistry
from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.library.specialists import Specialist, recent_episodes
from rollbook.db.records import OWN_FAULTS, Episode
from rollbook.db.records.facts import fail

CAPACITY = 200


@dataclass(frozen=True)
class MemoryEntry:
    episode: Episode
    reward: float | None
    """None where the endpoint or the environment broke, which says nothing about the prompt."""


class SpecialistMemory:
    """Each specialist's latest episodes under its active prompt. Nothing is evicted for being bad."""

    def __init__(self, registry: SpecialistRegistry, *, capacity: int = CAPACITY) -> None:
        self._registry, self._capacity = registry, capacity

    def record(self, specialist_id: str, task: str, output: str, reward: float | None) -> int:
        """Store one piece of work as an episode, and return its id. A reward of None is a failure."""
        episode = entry_episode(task, output, reward, specialist_spec(self._registry.get(specialist_id)))
        if reward is None:
            fail(episode, "answer", "The specialist failed.")
        return add_episodes(self._registry._db, [episode])[0]

    def entries(self, specialist_id: str) -> list[MemoryEntry]:
        return recall(self._registry._db, self._registry.get(specialist_id), self._capacity)

    def mean_reward(self, specialist_id: str) -> float | None:
        rewards = [entry.reward for entry in self.entries(specialist_id) if entry.reward is not None]
        # Not `fmean`, whose sum can overflow.
        return statistics.mean(rewards) if rewards else None

    def save(self) -> None:
        """Entries are safe once recorded. This also folds the log into the database file, ready to copy."""
        self._registry._db.checkpoint()


def recall(db: Database, specialist: Specialist, capacity: int = CAPACITY) -> list[MemoryEntry]:
    episodes = recent_episodes(db, specialist, capacity)
    return [
        MemoryEntry(episode, reward) for episode, reward in zip(episodes, rewards_of(episodes), strict=True)
    ]


def rewards_of(episodes: list[Episode]) -> list[float | None]:
    """A prompt is to blame when the model gives no usable answer: that counts as the worst reward, or 0."""
    floor = min([0.0, *(episode.total_reward or 0.0 for episode in episodes)])
    return [
        episode.total_reward if episode.status != "error" else floor if episode.fault in OWN_FAULTS else None
        for episode in episodes
    ]
