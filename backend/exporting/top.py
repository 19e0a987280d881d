"""`--top`: the best tries, spread over as many tasks as there are."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterator

from rollbook.db.episodes.queries import RankedTry


class Top:
    """Yields each task's best try before any task's second, and those of one round in the order of merit.

    A try that gives no row must not use up a place, so the caller says which ones it has `taken`.
    """

    def __init__(self, tries: list[RankedTry], wanted: int) -> None:
        """`tries` are in the order of merit."""
        self._tries, self._wanted, self.count = tries, wanted, 0
        self._waiting: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        for place, each in enumerate(tries):
            self._waiting[each.task_key, each.seat].append(place)

    def __iter__(self) -> Iterator[RankedTry]:
        due = sorted((0, places[0]) for places in self._waiting.values())
        while due and self.count < self._wanted:
            round_number, place = heapq.heappop(due)
            each, before = self._tries[place], self.count
            later = self._waiting[each.task_key, each.seat]
            later.popleft()
            yield each
            if later:
                heapq.heappush(due, (round_number + self.count - before, later[0]))

    def taken(self) -> None:
        """Counts the try that was last yielded."""
        self.count += 1

    def rest(self) -> Iterator[RankedTry]:
        return (self._tries[place] for places in self._waiting.values() for place in places)
