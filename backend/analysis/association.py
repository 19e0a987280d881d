"""Tests whether a trouble is commoner in losses than in wins.

It is the Cochran-Mantel-Haenszel test with a stratum for each player, so that a weak policy's habits are not taken
for causes. The tries of a task rise and fall together, so the variance is at least that which the tasks show.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any

from rollbook.db.statistics.agents import Count

FEW_TASKS = 30
"""So few tasks can prove little between them, so the tries within each are compared too."""


def p_values(counts: Sequence[Count]) -> dict[str, float]:
    """Returns each trouble's two-sided p-value times the number of tests, or 1 if it is no commoner in losses."""
    by_trouble = _grouped(counts, attrgetter("trouble"))
    tries = by_trouble.pop("", [])
    tests = [_Test(tries, attrgetter("player"), by_task=True)]
    has_few_tasks = len({count.task for count in tries}) < FEW_TASKS
    if has_few_tasks and any(count.lost and count.won for count in tries):
        tests.append(_Test(tries, attrgetter("player", "task"), by_task=False))
    tried = len(tests) * len(by_trouble)
    return {
        trouble: min(1.0, tried * min(test.p_value(troubled) for test in tests))
        for trouble, troubled in by_trouble.items()
    }


def _grouped(counts: Sequence[Count], key: Callable[[Count], Any]) -> dict[Any, list[Count]]:
    groups = defaultdict(list)
    for count in counts:
        groups[key(count)].append(count)
    return groups


class _Test:
    def __init__(
        self, tries: Sequence[Count], stratum_of: Callable[[Count], Hashable], by_task: bool
    ) -> None:
        self._stratum_of, self._by_task = stratum_of, by_task
        self._tries = _grouped(tries, stratum_of)
        self._losses = {stratum: sum(count.lost for count in its) for stratum, its in self._tries.items()}
        self._sizes = {stratum: sum(count.judged for count in its) for stratum, its in self._tries.items()}

    def p_value(self, troubled: Sequence[Count]) -> float:
        # A task's part is the sum over its tries of (has it - the share that has it) * (lost - the share that lost).
        parts: dict[str, float] = defaultdict(float)
        variance = 0.0
        for stratum, counts in _grouped(troubled, self._stratum_of).items():
            size = self._sizes[stratum]
            having, losing = sum(count.judged for count in counts) / size, self._losses[stratum] / size
            for count in counts:
                parts[count.task] += count.lost - count.judged * losing
            for count in self._tries[stratum]:
                parts[count.task] -= having * (count.lost - count.judged * losing)
            variance += having * (1 - having) * losing * (1 - losing) * size**2 / max(size - 1, 1)
        if self._by_task:
            variance = max(variance, sum(part**2 for part in parts.values()))
        # The half allows for counts being whole numbers.
        excess = sum(parts.values()) - 0.5
        if excess <= 0:
            return 1.0
        score = excess / math.sqrt(variance)
        if self._by_task:
            # Hall's (1992) correction: where wins are rare, a few tasks that lack them make a high score too easily.
            skew = min(0.0, sum(part**3 for part in parts.values()) / variance**1.5)
            score += skew * score**2 / 3 + skew**2 * score**3 / 27 + skew / 6
        return math.erfc(score / math.sqrt(2))
