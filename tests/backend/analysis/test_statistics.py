import json
import random

import pytest

from rollbook import Book
from rollbook.backend.analysis.comparison import compare, telling_tries
from rollbook.backend.analysis.intervals import mean_of, p_value, rate_of
from rollbook.backend.analysis.tasks import group_filter, task_filter, task_stats
from rollbook.backend.analysis.tools import finding_stats, tool_stats
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.filters.syntax import quote
from rollbook.db.records import EnvSpec, PolicySpec
from rollbook.db.records.identity import prompt_key
from rollbook.db.statistics.grouping import TRIES
from support.tools import make_episode, rollbook

DRAWS = 1500


def tries(task, outcomes, policy="a", **fields):
    named = {"task": task, "instance": task, "policy_spec": PolicySpec(name=policy)}
    return [
        make_episode({}, **named | {"success": bool(won), "total_reward": won} | fields) for won in outcomes
    ]


def test_the_airline_sample_gives_its_published_figures(db, samples, tmp_path):
    rollbook(tmp_path, "import", samples / "agents/tau-bench-gpt-4o-airline.json.gz")
    [stats] = json.loads(rollbook(tmp_path, "stats", "--json").stdout)
    assert [round(chance, 3) for chance in stats["pass_all"].values()] == [0.420, 0.273, 0.220, 0.200]
    assert [round(chance, 3) for chance in stats["pass_at"].values()] == [0.420, 0.567, 0.660, 0.720]
    assert [stats[key] for key in ("tasks", "always", "sometimes", "never")] == [50, 10, 26, 14]
    assert (round(stats["low"], 3), round(stats["high"], 3)) == (0.315, 0.525)
    first, second, *_ = tools = tool_stats(db)
    assert (first.tool, first.failed, first.calls) == ("update_reservation_flights", 42, 104)
    assert (second.tool, second.failed, second.calls) == ("book_reservation", 30, 53)
    assert (sum(tool.calls for tool in tools), sum(tool.failed for tool in tools)) == (1164, 73)
    for error in second.errors:
        assert count_episodes(db, f"tool-error:{quote(f'{second.tool}: {error}')}")
    findings = {each.kind: each for each in finding_stats(db)}
    assert (findings["failed-call"].found[True], findings["failed-call"].episodes[True]) == (9, 84)
    for kind, each in findings.items():
        assert count_episodes(db, f"finding:{kind} success:false") == each.found[False]
    for by in ("tool", "finding", "policy"):
        assert rollbook(tmp_path, "stats", "--by", by).stdout.startswith(by)


def test_the_gpqa_sample_gives_its_paired_difference(db, samples):
    fields = {"prompt": "item_id", "response": "epoch", "task": "item_id", "policy": "model_id"}
    with Book(db.path) as book:
        book.import_file(samples / "tasks/gpqa-scores.csv", fields=fields)
        found = book.compare("policy:openai/gpt-5.4*", "policy:openai/gpt-5-nano*")
    assert (found["tasks"], round(found["difference"], 4), round(found["standard_error"], 4)) == (
        198,
        0.0586,
        0.0278,
    )
    assert found["low"] > 0 and found["p"] < 0.05


@pytest.mark.parametrize(
    ("tasks", "count", "shape"), [(50, 4, (0.6, 0.8)), (20, 8, (2, 2)), (60, 4, (0.3, 2.7))]
)
def test_a_rates_interval_holds_the_truth_95_times_in_100(tasks, count, shape):
    chance, held = random.Random(1), 0
    for _ in range(DRAWS):
        rates = [chance.betavariate(*shape) for _ in range(tasks)]
        found = rate_of([(sum(chance.random() < rate for _ in range(count)), count) for rate in rates])
        held += found.low <= shape[0] / sum(shape) <= found.high
    assert 0.93 <= held / DRAWS <= 0.97


@pytest.mark.parametrize(("tasks", "count"), [(50, 4), (25, 2)])
def test_a_paired_differences_interval_holds_the_truth_95_times_in_100(tasks, count):
    chance, held = random.Random(2), 0
    for _ in range(DRAWS):
        differences = []
        for _ in range(tasks):
            rate = chance.betavariate(0.5, 0.5)
            a, b = (sum(chance.random() < p for _ in range(count)) for p in (rate, rate + (1 - rate) / 5))
            differences.append((b - a) / count)
        found = mean_of(differences)
        held += found.low <= 0.1 <= found.high
    assert 0.93 <= held / DRAWS <= 0.97


@pytest.mark.parametrize(("t", "degrees"), [(12.706, 1), (4.303, 2), (2.571, 5), (2.228, 10), (1.96, 10**5)])
def test_p_is_five_percent_at_the_tabled_points(t, degrees):
    assert p_value(-t, degrees) == pytest.approx(0.05, abs=1e-4)


def test_tasks_that_are_all_won_still_leave_doubt():
    found = rate_of([(4, 4)] * 10)
    assert (found.value, found.high) == (pytest.approx(1), 1) and 0.6 < found.low < 0.75


def test_errors_extra_tries_and_forks_are_in_no_rate(db):
    [parent, *_] = add_episodes(db, tries("easy", [1, 1]) + tries("hard", [0, 0]))
    add_episodes(db, tries("hard", [1], extra_try=True) + tries("easy", [0], status="error"))
    add_episodes(db, tries("easy", [0], parent=parent, fork_step=0))
    [stats] = task_stats(db)
    assert (stats.success.value, stats.returns.value, stats.pass_at) == (0.5, 0.5, {1: 0.5, 2: 0.5})
    assert (stats.episodes, stats.errors, stats.solved) == (6, 1, {"always": 1, "sometimes": 1})
    assert [count_episodes(db, f"{TRIES} {task_filter(task)}") for task in stats.tasks] == [3, 3]


def test_groups_come_in_order_and_unknown_success_is_no_loss(db):
    add_episodes(db, tries("x", [1], "b", meta={"level": 2}) + tries("x", [1], "a", success=None))
    by_policy = [each.as_json() for each in task_stats(db, by="policy")]
    assert [(each["group"], each["success_rate"], each["mean_return"]) for each in by_policy] == [
        ("a", None, 1),
        ("b", 1, 1),
    ]
    assert [each.group for each in task_stats(db, by="meta.level")] == [2, None]
    with pytest.raises(RollbookError, match="policy"):
        task_stats(db, by="polcy")


def test_a_comparison_pairs_tasks_across_two_names_of_an_environment(db, tmp_path):
    other = {"policy": "b", "env_spec": EnvSpec(name="other")}
    first = tries("1", [0, 0]) + tries("2", [1, 0]) + tries("3", [1]) + tries("only", [1])
    second = tries("1", [1], **other) + tries("2", [0], **other) + tries("3", [1], **other)
    add_episodes(db, [each.model_copy(update={"task_key": prompt_key(each.task)}) for each in first + second])
    found = compare(db, "policy:a", "policy:b")
    assert [(pair.a.name, pair.difference) for pair in found.pairs] == [("1", 1), ("3", 0), ("2", -0.5)]
    assert (found.better, found.worse, found.only_a) == (1, 1, 1)
    assert "do not tell" in rollbook(tmp_path, "compare", "-policy:b", "policy:b").stdout
    assert "share no task" in rollbook(tmp_path, "compare", "task:1", "task:2", code=1).stderr
    assert "No episode matches B" in rollbook(tmp_path, "compare", "task:1", "task:9", code=1).stderr


def test_two_equal_differences_prove_nothing(db):
    add_episodes(db, [each for task in "xy" for each in tries(task, [0]) + tries(task, [1], "b")])
    found = compare(db, "policy:a", "policy:b")
    assert (found.difference.low, found.p) == (None, 0.5)


def test_huge_returns_give_json_or_a_message(db, tmp_path):
    add_episodes(db, tries("x", [1.7e308] * 2) + tries("y", [1e200]) + tries("x", [-1.7e308], "b"))
    assert len(json.loads(rollbook(tmp_path, "stats", "--by", "policy", "--json").stdout)) == 2
    assert "too large" in rollbook(tmp_path, "compare", "policy:a", "policy:b", code=1).stderr


def test_solved_finds_the_episodes_of_the_tasks_that_each_group_counts(db):
    chance = random.Random(5)
    for policy in "ab":
        for task in range(30):
            add_episodes(db, tries(str(task), [chance.random() < task / 29 for _ in range(3)], policy))
            odd = chance.choice([{"status": "error"}, {"extra_try": True}, {"success": None}])
            add_episodes(db, tries(str(task), [chance.random() < 0.5], policy, **odd))
    for stats in task_stats(db, by="policy"):
        own = group_filter("policy", stats.group)
        for kind in ("always", "sometimes", "never"):
            assert count_episodes(db, f"{own} solved:{kind}") == 4 * stats.solved[kind] > 0
        assert count_episodes(db, f"{own} -solved:never,always") == 4 * stats.solved["sometimes"]


def test_the_two_tries_of_a_task_show_its_difference(db):
    add_episodes(db, tries("x", [1, 0], "a") + tries("x", [0, 1, 1], "b"))
    a, b = "policy:a", "policy:b"
    [(worst, best)] = telling_tries(db, a, b, compare(db, a, b).pairs)
    assert (worst, best in (4, 5)) == (2, True)
