"""Which of a run's indexes are still to play, where `until_wins` may make some of them needless."""

from collections.abc import Iterable, Iterator

from rollbook.backend.runs.plan import Plan
from rollbook.db.jobs.leases import ENDED, WON

_BEGUN = 3


class Tries:
    """With `until_wins`, the attempts at one start are played one after another, so no timing decides how many."""

    def __init__(self, plan: Plan, ended: bytearray | None = None, begun: Iterable[int | None] = ()) -> None:
        """`ended` is from the run's lease. An index that has `begun` has paid steps, and is always played out."""
        self._attempts, self._wanted = plan.attempts, plan.until_wins
        self._marks = bytearray(plan.total) if ended is None else ended
        for index in begun if self._wanted else ():
            if index is not None and not self._marks[index]:
                self._marks[index] = _BEGUN

    def due(self) -> Iterator[int]:
        """Those that can be played now. `record` gives the ones that follow from them."""
        if not self._wanted:
            return (index for index, mark in enumerate(self._marks) if not mark)
        firsts = map(self._first_due, range(0, len(self._marks), self._attempts))
        return (index for index in firsts if index is not None)

    def record(self, index: int, won: bool) -> int | None:
        """Returns the next attempt at the same start, if this outcome calls for one."""
        if not self._wanted:
            return None
        self._marks[index] = WON if won else ENDED
        return self._first_due(self._span(index).start)

    def known(self, index: int) -> bytes:
        """How the attempts at its start have gone, for the `learn` of another process."""
        return bytes(self._marks[self._span(index)])

    def learn(self, index: int, known: bytes) -> None:
        self._marks[self._span(index)] = known

    def _span(self, index: int) -> slice:
        first = index - index % self._attempts
        return slice(first, first + self._attempts)

    def _first_due(self, first: int) -> int | None:
        wins = 0
        for index in range(first, first + self._attempts):
            mark = self._marks[index]
            if mark == _BEGUN or (not mark and wins < (self._wanted or 0)):
                return index
            wins += mark == WON
        return None
