"""The one job that scores stored episodes: for `grade`, for `judge` and for rubrics."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from rollbook.backend.jobs.job import Job
from rollbook.db.database import Database
from rollbook.db.episodes.branches import working_parts
from rollbook.db.episodes.queries import load_episodes
from rollbook.db.episodes.selecting import has_trees
from rollbook.db.errors import RollbookError
from rollbook.db.records.tries import Try

BATCH = 200
MAX_FAULTS_AT_START = 20
IDS_SHOWN = 8


@dataclass
class Counts:
    """What one grader or judge made of the episodes."""

    scored: int = 0
    kept: int = 0
    """The same model had already scored these by the same rubric. They are among the scored."""
    failed: int = 0
    first_failure: str = ""
    passed: int = 0
    total: float = 0
    doubtful: int = 0
    replaced: int = 0
    """These had another score under this name."""


class Scoring(Job[Try]):
    """One pass over tries that are fixed at its start, since verdicts change what a filter matches.

    A subclass gives `score`, which stores what it finds and counts it.
    """

    is_paid = True

    def __init__(
        self, db: Database, subject: str, ids: list[int], names: list[str], threads: int, max_wait: float
    ) -> None:
        super().__init__(db, subject, len(ids), max_wait)
        self.ids, self.threads = ids, min(len(ids), threads)
        self.counts = {name: Counts() for name in names}
        self.noted: dict[str, list[int]] = defaultdict(list)
        """The episodes to which each remark applies."""
        self.lock = threading.RLock()

    def score(self, tried: Try) -> None:
        raise NotImplementedError

    def items(self) -> Iterator[Try]:
        # Each is read just before it is paid for, so that one which was deleted meanwhile costs nothing.
        size = 1 if self.is_paid else BATCH
        in_trees = has_trees(self.db)
        for start in range(0, len(self.ids), size):
            ids = self.ids[start : start + size]
            with self.db.read() as connection:
                episodes = list(load_episodes(self.db, connection, ids))
                parts = [
                    working_parts(self.db, connection, root.id or 0) if in_trees else [] for root in episodes
                ]
            for episode_id in set(ids) - {episode.id for episode in episodes}:
                self.note("Deleted meanwhile", episode_id)
                with self.lock:
                    self.done += 1
            yield from map(Try, episodes, parts)

    def do(self, tried: Try) -> None:
        self.score(tried)
        with self.lock:
            self.done += 1

    def note(self, remark: str, episode_id: int) -> None:
        with self.lock:
            self.noted[remark].append(episode_id)

    def count_failure(self, name: str, episode_id: int, fault: str) -> None:
        counts = self.counts[name]
        with self.lock:
            counts.failed += 1
            counts.first_failure = counts.first_failure or f"Episode {episode_id}: {fault}"
            # Until one verdict has come, the set-up is in doubt, and each further try may be money lost.
            if self.is_paid and not counts.scored and counts.failed >= MAX_FAULTS_AT_START:
                raise RollbookError(
                    f"The first {MAX_FAULTS_AT_START} episodes got no verdict from {name}. Check its settings."
                )

    @property
    def is_whole(self) -> bool:
        return self.done == self.total and not any(counts.failed for counts in self.counts.values())

    def remarks(self) -> list[str]:
        with self.lock:
            return [f"{remark}: {len(ids):,} ({_as_filter(ids)})." for remark, ids in self.noted.items()]


def _as_filter(ids: list[int]) -> str:
    more = " and more" if len(ids) > IDS_SHOWN else ""
    return f"id:{','.join(map(str, sorted(ids[:IDS_SHOWN])))}{more}"
