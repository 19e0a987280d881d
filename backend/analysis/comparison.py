"""Is B better than A? The two are compared task by task, which takes the tasks' own difficulty out."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rollbook.backend.analysis.intervals import Estimate, mean_of, p_value
from rollbook.backend.analysis.seeds import (
    by_seed,
    mean_return,
    p_with_seeds,
    seed_rates,
    seed_spreads,
    success_rate,
    with_seeds,
)
from rollbook.backend.analysis.tasks import UNSEEN, listed_tries
from rollbook.backend.analysis.versions import version_notice
from rollbook.backend.core.wording import plural
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.filters.syntax import quote
from rollbook.db.library import lineage
from rollbook.db.records import Json
from rollbook.db.statistics.grouping import (
    TRIES,
    ReturnRange,
    TaskTally,
    by_task,
    conditions,
    group_key,
    return_range,
)


class TaskPair(NamedTuple):
    a: TaskTally
    b: TaskTally
    difference: float
    """B's mean less A's."""

    @property
    def name(self) -> str:
        """The task's id, or its key where it has none."""
        return self.b.name or self.a.name or self.a.key


@dataclass
class Comparison:
    pairs: list[TaskPair]
    """The tasks that both played, from B's greatest gain to its greatest loss."""
    measure: str
    """What is compared: "return", or "success" where returns are missing or would mislead."""
    difference: Estimate
    p: float | None
    only_a: int
    only_b: int
    void: tuple[int, int]
    own_failures: tuple[int, int]
    """Of A and of B, like `void`, but only on the tasks that are compared."""
    caveat: str = ""
    """Why success is compared, although there are returns."""
    unlike: Sequence[str] = ()
    """What differs between the two besides the player."""
    seen: set[str] = field(default_factory=set)
    """The keys of the compared tasks that either side was trained on."""
    unseen: "Comparison | None" = None
    """Where there are such tasks: the comparison without them, if any task is left."""
    kind: str = ""
    """Of such a comparison: whether its tasks are held out, or merely unseen."""
    by: str | None = None
    groups: "dict[Any, Comparison]" = field(default_factory=dict)
    by_seed: tuple[Sequence[TaskTally], Sequence[TaskTally]] = (), ()
    """The tries of A and of B by training seed, where a side has several."""

    @property
    def seen_in_training(self) -> int:
        return sum(pair.a.key in self.seen for pair in self.pairs)

    def among(self, pairs: list[TaskPair]) -> "Comparison":
        """Returns the comparison on some of its tasks."""
        difference, p = _paired_test([pair.difference for pair in pairs])
        compared = {(pair.a.key, pair.a.seat) for pair in pairs}
        sides = [[task for task in side if (task.key, task.seat) in compared] for side in self.by_seed]
        value = mean_return if self.measure == "return" else success_rate
        spreads = [spread for side in sides for spread in seed_spreads(side, value)]
        difference, p = with_seeds(difference, spreads), p_with_seeds(difference, spreads, p)
        failed = sum(pair.a.own_failures for pair in pairs), sum(pair.b.own_failures for pair in pairs)
        return replace(
            self, pairs=pairs, difference=difference, p=p, own_failures=failed, unseen=None, groups={}
        )

    def names(self, *, better: bool) -> list[str]:
        """Returns the ids of the tasks on which B is better or worse, the greatest change first."""
        in_order = self.pairs if better else reversed(self.pairs)
        return [pair.name for pair in in_order if pair.difference and (pair.difference > 0) == better]

    @property
    def better(self) -> int:
        return sum(pair.difference > 0 for pair in self.pairs)

    @property
    def worse(self) -> int:
        return sum(pair.difference < 0 for pair in self.pairs)

    def value(self, task: TaskTally) -> float:
        return (mean_return if self.measure == "return" else success_rate)(task) or 0.0

    def verdict(self) -> str:
        """Where a side was trained on some of the tasks, only the others decide."""
        if self.unseen:
            tasks = plural(len(self.unseen.pairs), f"{self.unseen.kind} task")
            return f"On {tasks}: {self.unseen.verdict()}"
        if self.seen_in_training:
            return "These tasks were trained on, so they cannot tell which is better."
        _, low, high, _ = self.difference
        if len(self.pairs) > 1 and not (self.better or self.worse):
            return "A and B did equally well on each of these tasks."
        if low is None or high is None:
            return "There are too few tasks to tell."
        if low > 0 or high < 0:
            return f"B is {'better' if low > 0 else 'worse'} than A."
        return "These tasks do not tell A and B apart."

    def notes(self) -> list[str]:
        """Returns the sentences that belong beside the difference."""
        notes = [self.caveat] if self.caveat else []
        notes += self.unlike
        if self.seen_in_training:
            notes.append(
                f"Seen in training by A or B: {self.seen_in_training:,} of {plural(len(self.pairs), 'shared task')}. "
                "Figures that include those flatter the model that was trained on them."
            )
        for side, tallies in zip("AB", self.by_seed, strict=True):
            if tallies:
                seeds = len(seed_rates(tallies))
                notes.append(f"The interval includes the spread between {side}'s {seeds} training seeds.")
        if self.only_a or self.only_b:
            notes.append(
                f"Left out: {plural(self.only_a, 'task')} with a result for A alone, and {self.only_b:,} for B alone."
            )
        if any(self.own_failures):
            notes.append(
                "Lost by the model's own failure: {:,} of A's tries and {:,} of B's.".format(
                    *self.own_failures
                )
            )
        if any(self.void):
            notes.append("Void, and so left out: {:,} of A's tries and {:,} of B's.".format(*self.void))
        return notes

    def as_json(self) -> Json:
        groups = [{"group": group, **within._figures()} for group, within in self.groups.items()]
        return {
            **self._figures(),
            "measure": self.measure,
            "only_a": self.only_a,
            "only_b": self.only_b,
            **dict(zip(("void_a", "void_b"), self.void, strict=True)),
            **dict(zip(("own_failures_a", "own_failures_b"), self.own_failures, strict=True)),
            "unseen": {"kind": self.unseen.kind, **self.unseen._figures()} if self.unseen else None,
            **({"groups": groups} if self.by else {}),
        }

    def counted(self, own: str, other: str) -> str:
        """Returns the filter of the episodes behind one side's mean. It takes that side's filter and the other's."""
        has_value = "-return:none" if self.measure == "return" else "success:true,false"
        terms = f"{UNSEEN.get(self.kind, '')} {TRIES} -outcome:void extra-try:false {has_value}".strip()
        return f"{own} {terms} task-of:{quote(f'{other} {terms}')}"

    def _figures(self) -> Json:
        value, low, high, error = self.difference
        return {
            "tasks": len(self.pairs),
            "difference": value,
            "standard_error": error,
            "low": low,
            "high": high,
            "p": self.p,
            "better": self.better,
            "worse": self.worse,
            "better_tasks": self.names(better=True),
            "worse_tasks": self.names(better=False),
            "seen_in_training": self.seen_in_training,
        }


def compare(db: Database, a: str, b: str, by: str | None = None) -> Comparison:
    """`by` is a column of the tasks, or any other key that `stats` groups by."""
    sides = _tasks(db, a, "A"), _tasks(db, b, "B")
    has_returns = all(any(task.mean_return is not None for task in side) for side in sides)
    caveat = ""
    if has_returns and all(any(task.judged for task in side) for side in sides):
        caveat = _why_returns_mislead(return_range(db, a), return_range(db, b))
    measure = "return" if has_returns and not caveat else "success"
    value = mean_return if measure == "return" else success_rate
    first, second = ({(t.key, t.seat): t for t in side if value(t) is not None} for side in sides)
    pairs = [
        TaskPair(task, second[key], _less(value(second[key]) or 0.0, value(task) or 0.0))
        for key, task in first.items()
        if key in second
    ]
    if not pairs:
        problem = (
            "A and B share no task on which both have a return or a known success. Let both play the same tasks. "
            "Files that have only the tasks' ids share them if they are imported under one name."
        )
        notices = dict.fromkeys(version_notice(db, side) for side in (a, b))
        raise RollbookError(" ".join(filter(None, [problem, *notices])))
    if not all(math.isfinite(pair.difference) for pair in pairs):
        raise RollbookError("Some returns are too large to subtract. Leave them out, as in return<1e100.")
    pairs.sort(key=lambda pair: -pair.difference)
    difference, p = _paired_test([pair.difference for pair in pairs])
    void_a, void_b = (sum(task.void for task in side) for side in sides)
    failed_a, failed_b = (
        sum(pair.a.own_failures for pair in pairs),
        sum(pair.b.own_failures for pair in pairs),
    )
    only_a, only_b = len(first) - len(pairs), len(second) - len(pairs)
    void, failed = (void_a, void_b), (failed_a, failed_b)
    unlike = list(_unlike_conditions(db, a, b))
    found = Comparison(pairs, measure, difference, p, only_a, only_b, void, failed, caveat, unlike)
    found.by_seed = by_seed(db, a).get(None, []), by_seed(db, b).get(None, [])
    if any(found.by_seed):
        found = found.among(pairs)
    if lineage.is_known(db):
        _add_unseen(db, found, a, b)
    if by:
        _add_groups(db, found, a, b, by)
    return found


def _add_unseen(db: Database, found: Comparison, a: str, b: str) -> None:
    found.seen = {task.key for side in (a, b) for task in by_task(db, f"{side} seen:true")}
    unseen = [pair for pair in found.pairs if pair.a.key not in found.seen]
    if not unseen or not found.seen_in_training:
        return
    held_out = {task.key for task in by_task(db, f"{a} {UNSEEN['held-out']}")}
    fair = [pair for pair in unseen if pair.a.key in held_out]
    found.unseen = replace(found.among(fair or unseen), kind="held-out" if fair else "unseen")


def _add_groups(db: Database, found: Comparison, a: str, b: str, by: str) -> None:
    """A task is in the group that B's tries give it, or else A's."""
    found.by = group_key(db, [b, a], by)
    group_of = {t.key: t.group for side in (a, b) for t in by_task(db, side, found.by) if t.group is not None}
    groups: dict[Any, list[TaskPair]] = defaultdict(list)
    for pair in found.pairs:
        groups[group_of.get(pair.a.key)].append(pair)
    within = {group: found.among(pairs) for group, pairs in groups.items()}
    found.groups = dict(sorted(within.items(), key=lambda item: item[1].difference.value))


def _unlike_conditions(db: Database, a: str, b: str) -> Iterator[str]:
    sides = conditions(db, a), conditions(db, b)
    for place, what in enumerate(("simulated user", "grader")):
        of_a, of_b = (", ".join(sorted({each[place] or "none" for each in side})) for side in sides)
        if of_a and of_b and of_a != of_b:
            yield f"The {what} differs too, which may be the cause: {of_a} in A, and {of_b} in B."


def _paired_test(differences: list[float]) -> tuple[Estimate, float | None]:
    mean = mean_of(differences)
    if mean.standard_error is None:
        return mean, None
    if mean.low is not None and mean.standard_error > 0:
        return mean, p_value(mean.value / mean.standard_error, len(differences) - 1)
    # Every task differs by the same. That is no proof that all would, so only the signs are counted.
    p = 2.0 ** (1 - len(differences)) if mean.value else 1.0
    if p < 0.05 and mean.standard_error < 1e-9:
        return mean._replace(low=mean.value, high=mean.value), p
    return mean, p


def _why_returns_mislead(*sides: ReturnRange) -> str:
    """Success comes before return, so returns are compared only where they rank the tries in the same way."""

    def exceeds(highs: list[float | None], lows: list[float | None]) -> bool:
        return any(high is not None and low is not None and high > low for high in highs for low in lows)

    if any(side.judged_without for side in sides):
        return "Success is compared, since some judged tries have no return."
    if exceeds([side.best_loss for side in sides], [side.worst_win for side in sides]):
        return "Success is compared, since some losses earned more than some wins."
    if exceeds([side.best_own_failure for side in sides], [side.worst for side in sides]):
        return (
            "Success is compared, since a try that the model failed to finish earned more than some others."
        )
    return ""


def telling_tries(db: Database, a: str, b: str, pairs: list[TaskPair]) -> list[tuple[int, int]]:
    """For each task, a try of A and one of B that show the difference: the loser's worst and the winner's best."""

    def merit(line: Json) -> tuple[bool, float]:
        return bool(line["success"]), line["return"] or 0

    def chosen(lines: list[Json], task: TaskTally, is_best: bool) -> int:
        ended = [line for line in lines if line["outcome"] != "void"]
        return int((max if is_best else min)(ended, key=merit)["id"]) if ended else task.example

    of_a = listed_tries(db, a, [pair.a for pair in pairs])
    of_b = listed_tries(db, b, [pair.b for pair in pairs])
    return [
        (chosen(left, pair.a, pair.difference <= 0), chosen(right, pair.b, pair.difference >= 0))
        for pair, left, right in zip(pairs, of_a, of_b, strict=True)
    ]


def _tasks(db: Database, where: str, side: str) -> list[TaskTally]:
    if not (tasks := by_task(db, where)):
        way_out = version_notice(db, where) or "Change that filter."
        raise RollbookError(f"No episode matches {side}, '{where}'. {way_out}")
    return tasks


def _less(one: float, other: float) -> float:
    """The same returns in another order may add up a little differently."""
    return 0.0 if math.isclose(one, other, rel_tol=1e-12) else one - other
