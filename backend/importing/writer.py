"""Stores an import's batches and the links between them. SQLite indexes one batch while the next is read."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from rollbook.backend.formats.reader import ReadResult
from rollbook.db.derived.matches import UNRATED, Match
from rollbook.db.episodes.imports import HiddenRun
from rollbook.db.episodes.packing import Packed, pack
from rollbook.db.judgements.picks import VERDICTS
from rollbook.db.records import EnvSpec, Episode
from rollbook.db.records.identity import place_in_source
from rollbook.db.scratch import Scratch

PAUSE_SECONDS = 0.004
"""Between two writes, so that a label that waits gets the lock."""


class NewRecord(NamedTuple):
    fingerprint: bytes
    found: ReadResult
    place: str
    file: str
    """Stands for its file, within which its id means something."""


class BatchWriter:
    def __init__(self, run: HiddenRun, name: str | None, when_idle: Callable[[], None]) -> None:
        """`when_idle` is called between two writes."""
        self._run, self._name, self._when_idle, self._count = run, name, when_idle, 0
        self._new_ids, self._thread = Scratch(), ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None
        self._renamed: dict[bytes, EnvSpec] = {}
        self._picks: list[tuple[int, str, float]] = []
        self._parents: dict[int, int | str] = {}
        """From a branch's new id to its parent's, or to the parent's outside id."""
        self._old_parents: dict[int, int] = {}
        """The same for a `rollbook` file, in which a branch may come before its parent."""

    @property
    def is_busy(self) -> bool:
        return self._pending is not None and not self._pending.done()

    def write(self, batch: list[NewRecord]) -> None:
        start = 0
        for at, record in enumerate(batch):
            # A fork is stored after its parent, whose new id it needs.
            if any(episode.parent for episode in record.found.episodes):
                self._store(batch[start:at])
                self._wait()
                start = at
        self._store(batch[start:])

    def finish(self) -> int:
        """Makes the links that may point forward, and returns how many branches have no parent."""
        self._wait()
        self._run.follow_stated_ids()
        # Picks in a `rollbook` file name the other episode by its old id.
        known = [(own, self._new_ids.recall(other.encode()), score) for own, other, score in self._picks]
        self._run.add_matches([_preference(own, int(other), score) for own, other, score in known if other])
        for branch, old in self._old_parents.items():
            if parent := self._new_ids.recall(b"%d" % old):
                self._parents[branch] = int(parent)
        return self._run.link_branches(self._parents)

    def close(self) -> None:
        self._thread.shutdown()
        self._new_ids.close()

    def _wait(self) -> None:
        if self._pending:
            self._pending.result()

    def _store(self, records: list[NewRecord]) -> None:
        episodes = [episode for record in records for episode in record.found.episodes]
        old_parents = [episode.parent for episode in episodes]
        for record in records:
            for episode in record.found.episodes:
                # A `rollbook` file may hold the episodes of many files, each under its first run.
                file = f"{record.file} {episode.run}"
                place_in_source(self._placed(episode), file, self._name)
            if record.found.preferred:
                chosen, rejected = record.found.episodes
                rejected.task_key = chosen.task_key
        packed = [pack(episode) for episode in episodes]
        if self.is_busy:
            self._wait()
            time.sleep(PAUSE_SECONDS)
        self._wait()
        self._when_idle()
        self._pending = self._thread.submit(self._commit, records, packed, old_parents)

    def _commit(self, records: list[NewRecord], packed: list[Packed], old_parents: list[int | None]) -> None:
        episodes: list[Episode] = []
        results = [record.found for record in records]
        said, firsts = [], []
        for found in results:
            firsts.append(len(episodes))
            said += [(len(episodes), judgement) for judgement in found.judgements]
            episodes += found.episodes
        ids = self._run.store([record.fingerprint for record in records], packed, said)
        played = [
            match._replace(arena=self._name or match.arena) for found in results for match in found.matches
        ]
        pairs = [
            _preference(ids[at], ids[at + 1], 1)
            for at, found in zip(firsts, results, strict=True)
            if found.preferred
        ]
        self._run.add_matches(played + pairs)
        for first, found in zip(firsts, results, strict=True):
            for at, parent in found.parents.items():
                self._parents[ids[first + at]] = ids[first + parent] if isinstance(parent, int) else parent
        for episode, new_id, old_parent in zip(episodes, ids, old_parents, strict=True):
            if episode.branch and old_parent and episode.parent is None:
                self._old_parents[new_id] = old_parent
            if episode.id is not None:
                self._new_ids.remember(b"%d" % episode.id, str(new_id))
        scores = {verdict: score for score, verdict in VERDICTS.items()}
        for at, judgement in said:
            verdict, _, other = judgement.value.rpartition(" ")
            if judgement.kind == "pick" and not judgement.undone_at and verdict in scores:
                self._picks.append((ids[at], other, scores[verdict]))

    def _placed(self, episode: Episode) -> Episode:
        episode.run, episode.run_index, self._count = self._run.id, self._count, self._count + 1
        if episode.parent is not None:
            episode.parent = int(self._new_ids.recall(b"%d" % episode.parent) or 0) or None
        if episode.match:
            episode.match = f"{self._run.id}/{episode.match}"
        if self._name:
            renamed = episode.env_spec.model_copy(update={"name": self._name})
            episode.env_spec = self._renamed.setdefault(renamed.model_dump_json().encode(), renamed)
        return episode


def _preference(left: int, right: int, score: float) -> Match:
    return Match(UNRATED, "left", "right", score, None, "import", left, right)
