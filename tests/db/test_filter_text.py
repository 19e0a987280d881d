"""What a filter's text means, and what may follow in one that is being typed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollbook.backend.analysis.tasks import group_filter, task_stats
from rollbook.backend.review.labels import record
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import FilterError
from rollbook.db.filters import KEYS, compile_filter
from rollbook.db.filters.completion import MEANINGS, complete
from rollbook.db.filters.syntax import clause_texts, parse, quote
from rollbook.db.records import Judgement
from support.chats import turns
from support.questions import write
from support.tools import make_episode, play, rollbook
from support.trees import ids

SIGNS = st.text('ab :,-"≥≤\u2212“”OR', max_size=12)


@given(SIGNS)
@settings(derandomize=True)
def test_a_quoted_value_is_read_as_it_is_whatever_signs_it_holds(value):
    [[term]] = parse(f"tool-error:{quote(value)}")
    assert term.values == (value,)


def test_curled_quotes_and_signs_outside_them_are_still_read():
    assert parse("steps≥2 \u2212tool-error:“n ≥ 1”") == parse('steps>=2 -tool-error:"n ≥ 1"')


def test_a_tag_is_found_in_any_case(db):
    add_episodes(db, [make_episode({})])
    record(db, Judgement(kind="tag", value="Éclair", reviewer="tester"), ids=[1])
    assert ids(db, "tag:éCLAIR") == [1]


def test_episodes_are_found_by_the_file_that_they_came_from(db, tmp_path):
    for name in ("a.jsonl", "data.jsonl"):
        rollbook(tmp_path, "import", write(tmp_path / "logs" / name, [{"messages": turns(name, "Yes.")}]))
    for source, found in (
        ("a.jsonl", [1]),
        ("logs/data.jsonl", [2]),
        (f"{tmp_path}/logs/*", [1, 2]),
        ("a", []),
    ):
        assert ids(db, f"source:{quote(source)}") == found


def test_groups_by_a_switch_are_true_and_false(db, tmp_path):
    add_episodes(db, [make_episode({}, meta={"hard": hard}) for hard in (True, False, False)])
    groups = {
        stats.group: ids(db, group_filter("meta.hard", stats.group))
        for stats in task_stats(db, "", "meta.hard")
    }
    assert groups == {True: [1], False: [2, 3]}
    printed = rollbook(tmp_path, "stats", "--by", "meta.hard").stdout
    assert sorted(line.split()[0] for line in printed.splitlines()[1:3]) == ["false", "true"]


def test_task_of_keeps_the_tasks_that_another_filter_has(db):
    play(db, policy="optimal", episodes=5)
    play(db, policy="random", episodes=2, seed=3)
    assert ids(db, 'run:1 task-of:"policy:random"') == [4, 5]
    assert ids(db, 'run:1 -task-of:"policy:random"') == [1, 2, 3]


class TestCompletion:
    @pytest.fixture
    def suggested(self, db):
        def suggest(typed):
            start, found = complete(db, typed)
            return [typed[:start] + each.text for each in found]

        return suggest

    def test_every_key_has_a_meaning(self):
        assert set(KEYS) == {key for key in MEANINGS if not key.endswith(".")}

    def test_every_key_suggests_only_values_that_it_takes(self, db, suggested, tmp_path):
        rollbook(tmp_path, "run", "shop", "--policy", "scripted-hasty", "--episodes", "6")
        rollbook(tmp_path, "export", "--where", "", "--freeze", "all")
        filters = [each for key in KEYS for each in suggested(f"{key}:")]
        assert {"env:shop", "tool:get_order", "dataset:all@1", "run:1", "sort:random"} <= set(filters)
        for where in filters:
            compile_filter(where)

    def test_only_the_word_at_the_caret_is_replaced(self, db, suggested):
        add_episodes(db, [make_episode({}, policy="my model", meta={"task": {"level": "very hard"}})])
        assert suggested('id>0 -policy:x,"my m') == ['id>0 -policy:x,"my model"']
        assert suggested("meta.task.l") == ["meta.task.level:"]
        assert suggested("meta.task.level:h") == ['meta.task.level:"very hard"']
        assert suggested('"a phrase pol') == []

    @given(SIGNS)
    @settings(derandomize=True, max_examples=500)
    def test_the_chips_together_are_the_filter(self, text):
        try:
            clauses = parse(text)
        except FilterError:
            return
        assert parse(" ".join(clause_texts(text))) == clauses
