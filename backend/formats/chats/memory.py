"""`memory`: specialists' entries, as an object from each name to a list."""

from collections.abc import Iterator

from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.formats.fields import need
from rollbook.backend.formats.reader import BadRecord, Reader, ReadResult, Rewards, rest_of
from rollbook.db.jsontext import digest
from rollbook.db.records import Episode, Json, Message, PolicySpec


class Memory(Reader):
    description = "Specialist memory"

    def fits(self, document: Json) -> bool:
        if not all(isinstance(entries, list) for entries in document.values()):
            return False
        first = next((entries[0] for entries in document.values() if entries), None)
        return isinstance(first, dict) and {"task", "output"} <= first.keys()

    def read(self, document: Json, source: object) -> Iterator[ReadResult | BadRecord]:
        for name in document:
            # The file knows no versions, and a specialist's first prompt is the one that it came with.
            player = PolicySpec(name=f"specialist:{name}", version="v1")
            for number, entry in enumerate(need(document, name, list, "a list of entries"), 1):
                try:
                    task, output = (need(entry, key, str, "text") for key in ("task", "output"))
                    rewards = Rewards()
                    episode = entry_episode(task, output, rewards.read(entry.get("reward")), player)
                    episode.meta = rest_of(entry, "task", "output", "reward", "specialist_id")
                    yield ReadResult([name, entry], [episode], bad_rewards=rewards.bad)
                except BadRecord as fault:
                    yield BadRecord(f"entry {number} of '{name}': {fault}")


def entry_episode(task: str, output: str, reward: float | None, player: PolicySpec) -> Episode:
    said = [Message(role="user", content=task), Message(role="assistant", content=output)]
    return chat_episode(
        said, env="specialist-memory", policy=player, instance=digest(task), total_reward=reward
    )
