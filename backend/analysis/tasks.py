"""How often tasks are solved: rates, pass@k and pass^k, and which tasks are solved always, sometimes or never."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rollbook.backend.analysis.intervals import Estimate, mean_of, rate_of
from rollbook.backend.analysis.seeds import (
    SeedRate,
    by_seed,
    mean_return,
    seed_rates,
    seed_spreads,
    success_rate,
    with_seeds,
)
from rollbook.backend.core.wording import plural
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes, summaries
from rollbook.db.filters.syntax import quote
from rollbook.db.library import lineage
from rollbook.db.records import Json
from rollbook.db.statistics.grouping import TRIES, TaskTally, by_task

MOST_TRIES = 128
"""The largest k."""
Solved = Literal["always", "sometimes", "never"]
UNSEEN = {"held-out": "seen:false split:held-out", "unseen": "seen:false"}
"""The filters for the tasks that are a fair test of a trained model, the better first."""


@dataclass
class Stats:
    """One group's episodes. Each task has the same weight, and void and extra tries are in no rate or mean."""

    group: Any
    tasks: list[TaskTally]
    episodes: int
    errors: int
    void: int
    own_failures: int
    """The losses in which the model gave no answer, or ran out of steps."""
    unjudged: int
    success: Estimate | None
    """None where no episode's success is known."""
    returns: Estimate | None
    pass_at: dict[int, float]
    """The chance that at least one of k tries wins, for each k that nine in ten judged tasks have tries for."""
    pass_all: dict[int, float]
    """The chance that all of them do."""
    solved: Counter[Solved]
    seen: int = 0
    """The tasks that the model which played them was trained on."""
    unseen: "Unseen | None" = None
    """Where any group has such tasks: the fair figure, if any task is left for one."""
    seeds: Sequence[SeedRate] = ()
    """Where several training seeds of one model played. The intervals then include their spread."""

    @property
    def cost(self) -> float | None:
        costs = [task.cost for task in self.tasks if task.cost is not None]
        return math.fsum(costs) if costs else None

    @property
    def cost_per_solved_task(self) -> float | None:
        solved = sum(task.ever_won for task in self.tasks if task.cost is not None)
        return (self.cost or 0) / solved if solved else None

    def describe_seen(self, who: str) -> str:
        """Returns the fair figure, and then why the others are not. With no task seen in training, nothing."""
        if not self.seen:
            return ""
        tasks = plural(len(self.tasks), "task")
        why = f"was trained on {self.seen:,} of the {tasks} that it played here, so figures over all of them flatter it."
        if self.unseen is None:
            return f"{who} was trained on every task that it played here, so this is no test of it."
        stats, count = self.unseen.stats, len(self.unseen.stats.tasks)
        figure = (
            f"has a mean return of {stats.returns.value:+.3g} on" if stats.returns else "has no verdict on"
        )
        if rate := stats.success:
            interval = "" if rate.low is None else f" ({rate.low:.1%} to {rate.high:.1%})"
            figure = f"solves {rate.value:.1%}{interval} of"
        return f"{who} {figure} {plural(count, f'{self.unseen.kind} task')}. It {why}"

    def describe_seeds(self, noun: str = "task") -> str:
        if not (self.seeds and self.success):
            return ""
        rate, low, high, _ = self.success
        each = ", ".join("unknown" if seed.rate is None else f"{seed.rate:.1%}" for seed in self.seeds)
        interval = "" if low is None else f" ({low:.1%} to {high:.1%}, with the spread between them)"
        return f"On {plural(len(self.tasks), noun)}, its seeds solve {each}. Together: {rate:.1%}{interval}."

    def as_json(self) -> Json:
        rate, low, high, _ = self.success or (None,) * 4
        return {
            "group": self.group,
            "episodes": self.episodes,
            "tasks": len(self.tasks),
            "success_rate": rate,
            "low": low,
            "high": high,
            "mean_return": self.returns.value if self.returns else None,
            "pass_at": {str(k): chance for k, chance in self.pass_at.items()},
            "pass_all": {str(k): chance for k, chance in self.pass_all.items()},
            "errors": self.errors,
            "void": self.void,
            "own_failures": self.own_failures,
            "unjudged": self.unjudged,
            **{kind: self.solved[kind] for kind in ("always", "sometimes", "never")},
            "cost": self.cost,
            "cost_per_solved_task": self.cost_per_solved_task,
            "seeds": [seed._asdict() for seed in self.seeds],
            "seen_in_training": self.seen,
            "unseen": {"kind": self.unseen.kind, **self.unseen.stats.as_json()} if self.unseen else None,
        }


class Unseen(NamedTuple):
    kind: str
    """A key of `UNSEEN`."""
    stats: Stats


def task_stats(
    db: Database, where: str = "", by: str | None = None, *, with_lineage: bool = True
) -> list[Stats]:
    """Without `by` there is one group, named "all", unless nothing matches."""
    groups: dict[Any, list[TaskTally]] = defaultdict(list)
    for task in by_task(db, where, by):
        groups[task.group if by else "all"].append(task)
    in_order = sorted(
        groups, key=lambda group: (group is None, isinstance(group, str), 0 if group is None else group)
    )
    found = {group: stats_of(group, groups[group]) for group in in_order}
    for group, tallies in by_seed(db, where, by).items():
        if stats := found.get(group if by else "all"):
            stats.seeds = seed_rates(tallies)
            stats.success = stats.success and with_seeds(
                stats.success, seed_spreads(tallies, success_rate), (0, 1)
            )
            stats.returns = stats.returns and with_seeds(stats.returns, seed_spreads(tallies, mean_return))
    if with_lineage and lineage.is_known(db):
        _add_unseen(db, where, by, found)
    return list(found.values())


def _add_unseen(db: Database, where: str, by: str | None, found: dict[Any, Stats]) -> None:
    # A live run may have added a group since the first count.
    for seen in task_stats(db, f"{where} seen:true", by, with_lineage=False):
        if seen.group in found:
            found[seen.group].seen = len(seen.tasks)
    # Every group gets its fair figure, so that like stands beside like.
    for kind, terms in UNSEEN.items() if any(stats.seen for stats in found.values()) else ():
        lacking = {group: stats for group, stats in found.items() if not stats.unseen}
        for fair in task_stats(db, f"{where} {terms}", by, with_lineage=False) if lacking else ():
            if fair.group in lacking:
                lacking[fair.group].unseen = Unseen(kind, fair)


def margins_with_seeds(db: Database, where: str) -> dict[str, float]:
    """Returns half of the mean return's interval, for each model of which several training seeds played."""
    groups = (
        task_stats(db, f"{where} policy:llm:*", "policy", with_lineage=False) if lineage.has_seeds(db) else []
    )
    returns = {stats.group: stats.returns for stats in groups if stats.seeds and stats.returns}
    return {policy: mean.high - mean.value for policy, mean in returns.items() if mean.high is not None}


def seen_in_training(db: Database, where: str = "") -> list[str]:
    """Returns a sentence for each model that these episodes score on tasks that it was trained on."""
    if not lineage.is_known(db):
        return []
    return [stats.describe_seen(stats.group) for stats in task_stats(db, where, "policy") if stats.seen]


def stats_of(group: Any, tasks: list[TaskTally]) -> Stats:
    judged = [(task.wins, task.judged) for task in tasks if task.judged]
    returns = [task.mean_return for task in tasks if task.mean_return is not None]
    pass_at, pass_all = _passes(judged)
    return Stats(
        group,
        tasks,
        sum(task.episodes for task in tasks),
        sum(task.errors for task in tasks),
        sum(task.void for task in tasks),
        sum(task.own_failures for task in tasks),
        sum(task.unjudged for task in tasks),
        rate_of(judged) if judged else None,
        mean_of(returns) if returns else None,
        pass_at,
        pass_all,
        Counter(filter(None, map(how_solved, tasks))),
    )


def how_solved(task: TaskTally) -> Solved | None:
    if task.judged and task.wins == task.judged:
        return "always"
    if task.ever_won:
        return "sometimes"
    return "never" if task.judged else None


def _passes(judged: Sequence[tuple[int, int]]) -> tuple[dict[int, float], dict[int, float]]:
    """A few tasks may have lost a try to a fault. They are left out of the k that they cannot reach."""
    alike = Counter(judged)
    pass_at, pass_all = {}, {}
    for k in range(1, MOST_TRIES + 1):
        able = [(wins, tries, count) for (wins, tries), count in alike.items() if tries >= k]
        total = sum(count for _, _, count in able)
        if not total or total < 0.9 * len(judged):
            break
        pass_at[k] = (
            sum(n * (1 - math.comb(tries - wins, k) / math.comb(tries, k)) for wins, tries, n in able) / total
        )
        pass_all[k] = sum(n * (math.comb(wins, k) / math.comb(tries, k)) for wins, tries, n in able) / total
    return pass_at, pass_all


def task_filter(task: TaskTally) -> str:
    """The terms that pick one task's episodes."""
    seat = f" seat:{quote(task.seat)}" if task.seat else ""
    return f"task-key:{quote(task.key)}{seat}"


def group_filter(by: str | None, group: Any) -> str:
    """The term that picks one group's episodes."""
    if by is None:
        return ""
    return f"{by}:{'none' if group is None or group == '' else quote(str(group))}"


def counted_filter(db: Database, where: str) -> str:
    """The filter, less the episodes that are no tries, if it matches any. Then a link opens what was counted."""
    others = count_episodes(db, f"{where} has:parent") + count_episodes(db, f"{where} status:running")
    return f"{where} {TRIES}".strip() if others else where


def listed_tries(db: Database, where: str, tasks: Sequence[TaskTally]) -> list[list[Json]]:
    """For each of a page of tasks, the lines that a list has for its episodes."""
    keys = ",".join({quote(task.key) for task in tasks})
    found = defaultdict(list)
    for line in summaries(db, f"{where} {TRIES} task-key:{keys}") if keys else []:
        found[line["task_key"], line["seat"]].append(line)
    return [found[task.key, task.seat] for task in tasks]


def prompts_of(db: Database, tasks: Sequence[TaskTally]) -> list[str]:
    ids = ",".join(str(task.example) for task in tasks)
    prompts = {line["id"]: line["prompt"] for line in summaries(db, f"id:{ids}")} if ids else {}
    return [prompts.get(task.example) or "" for task in tasks]
