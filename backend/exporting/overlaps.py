"""`--unlike`: finds the episodes whose task is in an evaluation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from rollbook.backend.core.trigrams import SharedText, trigrams, words_in
from rollbook.db.records import Message

OVERLAP = 0.6
"""The least share of an evaluation task's trigrams that an overlapping prompt holds."""
_LEAST_TELLING = 4
"""Fewer trigrams than this come from one word, which a different question may hold too."""
_LEAST_OWN = 3
"""Fewer trigrams than this, such as those of a closing "Answer:", cannot stand for a task."""


class Evaluation:
    def __init__(self, prompts: Iterable[str]) -> None:
        tasks = [set(trigrams(words)) for words in map(words_in, dict.fromkeys(prompts)) if words]
        # Words that many of its tasks share, such as an instruction, say nothing about which task it is.
        uses = Counter(run for runs in tasks for run in runs)
        most = max(2, len(tasks) // 100)
        self._whole = tasks
        self._telling = [{run for run in runs if uses[run] <= most} or runs for runs in tasks]
        self._tasks_with: dict[str, list[int]] = defaultdict(list)
        for number, runs in enumerate(self._telling):
            for run in runs:
                self._tasks_with[run].append(number)

    def overlaps(self, messages: Sequence[Message], shared: SharedText) -> bool:
        """Any user's turn may hold the task, with other text around it."""
        runs = {run for said in messages if said.role == "user" for run in trigrams(words_in(said.content))}
        held = Counter(number for run in runs for number in self._tasks_with.get(run, ()))
        alike = (number for number, count in held.items() if count >= OVERLAP * len(self._telling[number]))
        return any(self._is_same_task(number, runs, shared) for number in alike)

    def _is_same_task(self, number: int, runs: set[str], shared: SharedText) -> bool:
        telling, whole = self._telling[number], self._whole[number]
        if len(telling) < _LEAST_TELLING and len(whole & runs) < OVERLAP * min(len(whole), len(runs)):
            return False
        # A small evaluation does not show which of its words are an instruction, but the episodes may.
        own = telling - shared.by_most
        return len(own) < _LEAST_OWN or len(own & runs) >= OVERLAP * len(own)
