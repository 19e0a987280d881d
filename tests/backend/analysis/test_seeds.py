"""Intervals for a model that was trained with several seeds."""

import math
import random

import pytest

from rollbook import Book
from rollbook.backend.analysis.intervals import Estimate, rate_of
from rollbook.backend.analysis.seeds import Spread, p_with_seeds, seed_spreads, success_rate, with_seeds
from rollbook.backend.analysis.tasks import margins_with_seeds
from rollbook.db.statistics.grouping import TaskTally
from support.tools import rollbook
from support.training import freeze_sums, sums, train


def tally(task, seed, won):
    return TaskTally(None, str(task), "", "", None, 1, 0, 0, 0, 0, 1, won, won, None, 0, seed=f"m@1 {seed}")


@pytest.mark.parametrize("spread", [0, 0.4, 1])
def test_an_interval_holds_the_mean_over_all_seeds_that_could_have_been_drawn(spread):
    chance, held, held_without = random.Random(1), 0, 0
    for _ in range(300):
        skills = [chance.gauss(0, spread) for _ in range(3)]
        eases = [chance.gauss(0, 1.5) for _ in range(200)]
        wins = [[chance.random() < 1 / (1 + math.exp(-ease - skill)) for skill in skills] for ease in eases]
        alone = rate_of([(sum(each), 3) for each in wins])
        tallies = [tally(task, seed, won) for task, each in enumerate(wins) for seed, won in enumerate(each)]
        wider = with_seeds(alone, seed_spreads(tallies, success_rate))
        held += wider.low <= 0.5 <= wider.high
        held_without += alone.low <= 0.5 <= alone.high
    assert held >= 0.93 * 300
    assert spread == 0 or held_without < 0.8 * 300


def test_a_seed_that_has_played_only_the_easy_tasks_adds_no_spread():
    tallies = [tally(task, seed, task < 5) for seed, tasks in enumerate((10, 5)) for task in range(tasks)]
    assert seed_spreads(tallies, success_rate) == [Spread(0, 1)]


def test_p_is_below_five_percent_just_where_the_interval_leaves_out_zero():
    chance = random.Random(0)
    for _ in range(200):
        value, margin = chance.uniform(-0.3, 0.3), chance.uniform(0.01, 0.1)
        spreads = [Spread(chance.uniform(0, 0.03) ** 2, chance.randrange(1, 5)) for _ in range(2)]
        alone = Estimate(value, value - margin, value + margin, margin / 1.96)
        wider = with_seeds(alone, spreads)
        assert (p_with_seeds(alone, spreads, None) < 0.05) == (wider.low > 0 or wider.high < 0)


def test_stats_compare_and_the_rounds_all_include_the_seeds(tmp_path, db, monkeypatch):
    monkeypatch.setenv("SERVER_DIARY", str(tmp_path / "diary.jsonl"))
    freeze_sums(tmp_path, numbers=range(900, 910))
    train(tmp_path, "--seeds", 3)
    train(tmp_path, "--seed", 1, name="other")
    rollbook(tmp_path, "holdout", sums(tmp_path, 100))
    for name in ("student", "other"):
        rollbook(tmp_path, "run", "tasks.csv", "--policy", f"llm:{name}")
    with Book(db.path) as book:
        [together], [one] = book.stats("policy:student"), book.stats("run:3")
        rounds = {each["model"]: each["sides"] for each in book.models("student")["rounds"]}
        compared = book.compare("policy:other", "policy:student")
    # The seeds solve 90%, 50% and 70%, which alone is a margin of 4.303 * 20 / sqrt(3) points.
    assert [seed["rate"] for seed in together["seeds"]] == [0.9, 0.5, 0.7] and not one["seeds"]
    assert together["success_rate"] == pytest.approx(0.7) and together["low"] == pytest.approx(
        0.198, abs=0.002
    )
    assert one["low"] > 0.6 and rounds["student@1"]["held-out"]["low"] == together["low"]
    assert compared["difference"] == pytest.approx(0.2) and compared["low"] < 0 and compared["p"] > 0.05
    assert margins_with_seeds(db, "") == {"llm:student@1": pytest.approx(0.502, abs=0.002)}
