import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook.backend.review.episodes import count_episodes, judge_by_rule
from rollbook.backend.review.pass_marks import spread_of
from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.jobs.runs import create_run
from rollbook.pages.components.charts import return_spread
from support.tools import make_episode


def add_run(db, returns, others=(), tasks=(None,)):
    run = create_run(db, kind="import", env="toy", policy="script", plan={}, total=0)
    fields = [{"total_reward": value, "task": tasks[n % len(tasks)]} for n, value in enumerate(returns)]
    add_episodes(db, [make_episode({"n": n}, run=run, **each) for n, each in enumerate([*fields, *others])])
    return run


def set_mark(db, run, mark):
    """Returns how many passed, once that is seen to be what the preview said."""
    before = spread_of(db, run)
    judge_by_rule(db, before.rule_for(mark), f"run:{run}")
    after, passed = spread_of(db, run), count_episodes(db, f"run:{run} success:true")
    assert before.passing(mark) == passed == after.solved
    assert after.mark == after.rounded(mark) and after.is_set(after.mark)
    return passed


@pytest.mark.parametrize(
    ("returns", "mark", "passed"),
    [
        ([0.7000000000000001, 0.7, 0.6999999999, 0.699999988079071, 0.6999], 0.7, 4),
        ([0.7, 0.69], 0.7000000000000001, 1),
        ([0.7999999999999999, 0.7], 0.8, 1),
        ([0.3 - 0.2 - 0.1, -1], 0, 1),
        ([2 / 3, 1 / 3], 0.6666667, 1),
        ([1e-9, 2e-9, 3e-9], 2e-9, 2),
        ([-21, -3, 14.5], -3, 2),
        ([123456789, 123456788], 123456789, 1),
    ],
)
def test_a_return_that_reads_as_the_mark_passes(db, returns, mark, passed):
    assert set_mark(db, add_run(db, returns), mark) == passed


def test_the_preview_counts_unfinished_episodes_as_the_rule_does(db):
    others = [
        {"status": "truncated", "total_reward": 0.9},
        {"status": "truncated", "total_reward": 0.1},
        {"status": "error", "fault": "answer", "total_reward": 0.9},
        {"status": "error", "fault": "environment", "total_reward": 0.9},
        {"total_reward": None},
    ]
    run = add_run(db, [1, 0], others)
    assert set_mark(db, run, 0.5) == 2
    spread = spread_of(db, run)
    assert (spread.episodes, spread.cut_off, spread.unanswered, spread.without_return) == (6, 2, 1, 1)


def test_a_mark_is_changed_taken_off_and_missed_by_later_episodes(db):
    run = add_run(db, [0.2, 0.5, 0.9])
    assert [set_mark(db, run, mark) for mark in (0.5, 0.9)] == [2, 1]
    add_episodes(db, [make_episode({}, run=run)])
    later = spread_of(db, run)
    assert (later.mark, later.judged, later.is_set(0.9)) == (0.9, 3, False)
    judge_by_rule(db, None, f"run:{run}")
    assert spread_of(db, run).mark is None


def test_no_mark_is_offered_over_other_verdicts_or_without_returns(db):
    ruled = add_run(db, [1, 0])
    judge_by_rule(db, "return>=1 steps<5", f"run:{ruled}")
    runs = [
        ruled,
        add_run(db, [1], [{"success": False}]),
        add_run(db, [None]),
        add_run(db, [], [{"seat": "X"}]),
    ]
    assert [spread_of(db, run) for run in runs] == [None] * 4


def test_the_chart_has_a_row_for_each_of_a_few_tasks(db):
    few = return_spread.draw(spread_of(db, add_run(db, [0.2, 0.9, 0.9, 0.9], tasks=("<b>a", "b"))), 0.5)
    assert [note.text for note in few.layout.annotations] == ["&lt;b&gt;a: 1 pass", "b: 2 pass"]
    many = return_spread.draw(spread_of(db, add_run(db, range(7), tasks="abcdefg")), None)
    assert [sum(trace.y) for trace in many.data] == [7]


@given(st.lists(st.floats(-1e300, 1e300) | st.floats(0, 1), min_size=1, max_size=80), st.data())
def test_the_chart_the_preview_and_the_rule_agree(tmp_path_factory, returns, data):
    mark = data.draw(st.sampled_from(returns))
    with Database(tmp_path_factory.mktemp("marks") / "rollbook.db") as db:
        run = add_run(db, returns)
        drawn = {trace.name: sum(trace.y) for trace in return_spread.draw(spread_of(db, run), mark).data}
        assert drawn["Pass"] == set_mark(db, run, mark)
        assert sum(drawn.values()) == len(returns)
