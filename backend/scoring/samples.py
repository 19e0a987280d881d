"""The random sample of episodes on which people check a rubric's judge. The filter `drawn:RUBRIC` finds it.

A draw never drops an episode from it. Episodes that came later had no chance in the earlier draws, so they form a
stratum of their own. Within each stratum the sample is a simple random one.
"""

import random
from itertools import groupby
from typing import NamedTuple

from rollbook.backend.analysis.correction import SMALLEST_SAMPLE
from rollbook.backend.scoring.rubrics import Rubric
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.filters.syntax import parse
from rollbook.db.judgements.answers import ended_ids
from rollbook.db.library.definitions import Library

MAX_DRAWN = 10_000
SAMPLES = Library("sample", dict)
_KEYS_OF_ANSWERS = ("answer", "answered-by", "completed-by", "drawn")


class Sample(NamedTuple):
    where: str
    """The filter of the latest draw."""
    strata: list[set[int]]
    """The episodes that it was drawn from, in groups that each had one chance of being drawn."""
    drawn: list[int]

    @property
    def population(self) -> set[int]:
        return set().union(*self.strata)


def goes_by_answers(where: str) -> bool:
    """Whether a filter's matches depend on the sample or on its answers."""
    keys = [(term.key or "").lower().partition(".")[0] for clause in parse(where) for term in clause]
    return any(key in _KEYS_OF_ANSWERS for key in keys)


def current_sample(db: Database, rubric: Rubric) -> Sample | None:
    """The rubric's sample, without the episodes that have been deleted."""
    body = SAMPLES.find(db, rubric.name)
    if not body:
        return None
    # Version 0.2.0 stored the ranges of its one stratum.
    stored = body["strata"] if "strata" in body else [body["ranges"]]
    lowest, highest = min(ranges[0][0] for ranges in stored), max(ranges[-1][1] for ranges in stored)
    existing = set(ended_ids(db, f"id:{lowest}..{highest}"))
    strata = [_as_ids(ranges) & existing for ranges in stored]
    drawn = [number for number in body["drawn"] if number in existing]
    return Sample(body["where"], [stratum for stratum in strata if stratum], drawn)


def draw_sample(db: Database, rubric: Rubric, where: str, size: int) -> Sample:
    """Add up to `size` of the filter's episodes to the sample."""
    if not 0 < size <= MAX_DRAWN:
        raise RollbookError(f"A sample has 1 to {MAX_DRAWN:,} episodes.")
    matching = set(ended_ids(db, where))
    if not matching:
        raise RollbookError("No ended episode matches the filter, so there is nothing to draw from.")
    last = current_sample(db, rubric) or Sample(where, [], [])
    # A stratum that was cut along its own answers would no longer be sampled at random.
    parts = last.strata if goes_by_answers(where) else _cut(last.strata, matching)
    strata = [stratum for stratum in (*parts, matching - last.population) if stratum]
    asked = [stratum for stratum in strata if not stratum.isdisjoint(matching)]
    drawn = last.drawn + _draw_more(asked, set(last.drawn), size)
    body = {"where": where, "strata": list(map(_as_ranges, strata)), "drawn": drawn}
    SAMPLES.save(db, rubric.name, body)
    return Sample(where, strata, drawn)


def _cut(strata: list[set[int]], matching: set[int]) -> list[set[int]]:
    return [part for stratum in strata for part in (stratum & matching, stratum - matching)]


def _draw_more(strata: list[set[int]], drawn: set[int], size: int) -> list[int]:
    """Draw first until each stratum has enough for a figure, and then from the one that is sampled most thinly."""
    undrawn = [random.sample(sorted(stratum - drawn), min(size, len(stratum - drawn))) for stratum in strata]
    counts = [len(stratum & drawn) for stratum in strata]

    def rank(at: int) -> tuple[bool, float]:
        return counts[at] >= SMALLEST_SAMPLE, counts[at] / len(strata[at])

    added: list[int] = []
    while len(added) < size and any(undrawn):
        at = min((at for at in range(len(strata)) if undrawn[at]), key=rank)
        added.append(undrawn[at].pop())
        counts[at] += 1
    return added


def _as_ranges(ids: set[int]) -> list[tuple[int, int]]:
    """The first and last id of each unbroken stretch."""
    ranges = []
    for _, run in groupby(enumerate(sorted(ids)), lambda placed: placed[1] - placed[0]):
        stretch = [number for _, number in run]
        ranges.append((stretch[0], stretch[-1]))
    return ranges


def _as_ids(ranges: list[list[int]]) -> set[int]:
    return {number for first, last in ranges for number in range(first, last + 1)}
