import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollbook.backend.review.labels import label_episodes
from rollbook.backend.scoring.agreement import measure_agreement
from rollbook.db import judgements
from rollbook.db.episodes.queries import count_episodes, summaries
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import FilterError
from rollbook.db.filters import KEYS, SORTS, needs_quality
from rollbook.db.filters.syntax import quote
from rollbook.db.judgements.undo import undo_batch
from rollbook.db.records import Judgement
from support.tools import make_episode


@pytest.fixture
def stored(db):
    add_episodes(
        db,
        [
            make_episode({"text": "a usable ace"}, policy="llm:big", success=True, meta={"k": 3, "on": True}),
            make_episode(
                {"text": "ace, usable"}, {}, reward=-1, task="very hard", meta={"k": "x", "a": {"b": 1}}
            ),
            make_episode({"text": "下一回合开始"}, env="gym:Lake-v1", status="error", total_reward=None),
        ],
    )
    label_episodes(db, "good", ids=[1])
    return db


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("", [1, 2, 3]),
        ("env:toy", [1, 2]),
        ("env:gym:Lake-v1", [3]),
        ("policy:llm:*", [1]),
        ("policy:llm:big,script env:toy", [1, 2]),
        ("Label:GOOD", [1]),
        ("label:none", [2, 3]),
        ("-label:good", [2, 3]),
        ("label!=good", [2, 3]),
        ("return>=1", [1]),
        ("return >= 1", [1]),
        ("return:>=1", [1]),
        ("return:-2..0", [2]),
        ("return:none", [3]),
        ("-return>0", [2, 3]),
        ("steps<2 success:unknown", [3]),
        ("status:error, finished", [1, 2, 3]),
        ('task:"very hard"', [2]),
        ("task:\u201cvery hard\u201d", [2]),
        ("usable ace", [1, 2]),
        ('"usable ace"', [1]),
        ('ace -"usable ace"', [2]),
        ("usa*", [1, 2]),
        ("回合", [3]),
        ("nothing,回合", [3]),
        ("meta.k:3", [1]),
        ("meta.k>2", [1]),
        ("meta.on:true", [1]),
        ("meta.a.b:1", [2]),
        ("usable sample:5 -label:good", [2]),
        ("-meta.k:x", [1, 3]),
        ("label:good OR status:error", [1, 3]),
        ('"usable ace" OR 回合', [1, 3]),
        ("回合 OR return<0", [2, 3]),
        ("-ace OR label:good", [1, 3]),
        ("-return>0 OR nothing OR id:9", [2, 3]),
        ("env:toy label:good OR status:error", [1]),
        ("label:good OR status:error env:toy", [1]),
        ("ace id:2 OR id:3 usable", [2]),
        ("id:1 OR id:3 sample:5 label:none", [3]),
        ('ace "OR" usable', []),
        ("ace or usable", []),
        ("env:OR", []),
        ("usable(ace)", [1]),
        ("id:99999999999999999999999", []),
        ('''env:"x' OR 1=1 --"''', []),
    ],
)
def test_a_filter_selects(stored, text, ids):
    assert [row["id"] for row in summaries(stored, text)] == ids[::-1]
    assert count_episodes(stored, text) == len(ids)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("polcy:random", "Did you mean 'policy'"),
        ("label:god", "Did you mean 'good'"),
        ("return>high", "takes a number"),
        ("return>nan", "takes a number"),
        ("env>3", "is not a number"),
        ("label: good", "needs a value"),
        ('"usable ace', "never closed"),
        ("sort:retrun", "Did you mean 'return-"),
        ("sample:many", "one whole number"),
        ("OR ace", "a term on each side"),
        ("ace OR", "a term on each side"),
        ("ace OR OR usable", "a term on each side"),
        ("ace, OR usable", "a term on each side"),
        ("env:toy, OR usable", "a term on each side"),
        ("ace -OR usable", "a term on each side"),
        ("ace OR sort:id", "cannot stand beside OR"),
        ("sample:3 OR ace", "cannot stand beside OR"),
        ("ace OR sample-seed:1", "cannot stand beside OR"),
        ("(ace OR usable) id:1", "no parentheses"),
        ('-("usable ace" OR id:1)', "no parentheses"),
        ("env:(toy OR other)", "no parentheses"),
        ("ace AND usable", "leave AND out"),
        ("NOT ace", "A minus negates"),
        ("!!!", "only letters and digits"),
        ("id:" + ",".join(["1"] * 500), "Use a range"),
    ],
)
def test_a_wrong_filter_is_explained(stored, text, message):
    with pytest.raises(FilterError, match=message):
        count_episodes(stored, text)


def test_pages_follow_each_other_by_key(stored):
    assert [row["id"] for row in summaries(stored, "ace", after=2)] == [1]
    assert [row["id"] for row in summaries(stored, after=3, limit=1)] == [2]


@settings(max_examples=400)
@given(
    st.lists(
        st.sampled_from(
            [*KEYS, "meta.", *':<>=!-,"* .1\0\ud83d', "none", "NEAR(", " OR ", "OR", "AND", *"()#"]
        )
        | st.text(max_size=2)
    )
)
def test_any_text_is_a_filter_or_a_filter_error(stored, pieces):
    with contextlib.suppress(FilterError):
        assert 0 <= count_episodes(stored, "".join(pieces)) <= 3


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_name_can_be_quoted(db, name):
    [episode_id] = add_episodes(db, [make_episode({}, policy=name)])
    assert count_episodes(db, f"policy:{quote(name)} id:{episode_id}") == 1


@pytest.mark.parametrize("sort", SORTS)
def test_sorted_pages_hold_every_episode_once(db, sort):
    add_episodes(db, [make_episode({"text": "a"}, total_reward=[None, 1, 1, -2][n % 4]) for n in range(20)])
    rows, where = [], f"a sort:{sort}"
    while page := list(summaries(db, where, after=rows[-1]["id"] if rows else None, limit=3)):
        rows += page
    assert rows == list(summaries(db, where))
    assert len({row["id"] for row in rows}) == 20
    if sort == "return-asc":
        assert [row["return"] for row in rows] == [-2] * 5 + [1] * 10 + [None] * 5


def test_a_sample_is_seeded_spread_out_and_not_refilled(db):
    add_episodes(db, [make_episode({}) for _ in range(1000)])
    first, again, other = (
        {row["id"] for row in summaries(db, f"sample:200 sample-seed:{n}")} for n in (1, 1, 2)
    )
    assert first == again
    assert 20 < len(first & other) < 60
    assert 80 < sum(n <= 500 for n in first) < 120
    label_episodes(db, "good", ids=sorted(first)[:5])
    assert count_episodes(db, "sample:200 sample-seed:1 label:none") == 195


def found(db, text):
    return {row["id"] for row in summaries(db, text)}


TERMS = ["ace", '"usable ace"', "回合", "nothing", "env:toy", "label:good", "return>0", "id:2,3", "meta.k:3"]


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.sampled_from(TERMS + [f"-{t}" for t in TERMS]), min_size=1, max_size=3), max_size=3)
)
def test_or_is_a_union_and_binds_tighter_than_a_space(stored, clauses):
    expected = found(stored, "")
    for clause in clauses:
        expected &= set().union(*(found(stored, term) for term in clause))
    assert found(stored, " ".join(" OR ".join(clause) for clause in clauses)) == expected


def test_a_quoted_operator_is_a_word_and_an_estimate_beside_or_is_computed(db):
    add_episodes(db, [make_episode({"text": "this or that and not"}), make_episode({"text": "this that"})])
    assert found(db, 'this "OR" that "AND" "NOT"') == {1}
    assert needs_quality("id:1 OR mistakes>0")


def test_a_tag_is_found_with_or_without_its_hash_sign(db):
    add_episodes(db, [make_episode({}) for _ in range(4)])
    for episode, tag in (
        (1, "gold"),
        (2, "#gold"),
        (3, "golden"),
        (4, "#gold"),
        (4, "-#gold"),
        (1, "-#gold"),
    ):
        judgements.append(db, Judgement(kind="tag", value=tag, reviewer="r"), ids=[episode])
    assert found(db, "tag:#gold") == found(db, "tag:gold") == {1, 2}


@pytest.mark.parametrize(
    ("note", "text"),
    [
        ("Étape 2", "étape"),
        ("E\u0301tape", "étape"),
        ("étape", "E\u0301TAPE"),
        ("Straße", "STRASSE"),
        ("ΟΔΟΣ", "οδος"),
    ],
)
def test_a_note_is_found_in_any_case_and_encoding(db, note, text):
    add_episodes(db, [make_episode({}), make_episode({})])
    label_episodes(db, "good", ids=[1], note=note)
    label_episodes(db, "good", ids=[2], note="etape")
    assert found(db, f"note:{text}") == {1}


def test_labelled_by_finds_the_episodes_that_agreement_counts(db):
    add_episodes(db, [make_episode({}) for _ in range(6)])
    label_episodes(db, "good", ids=[1, 2, 3], reviewer="ann")
    label_episodes(db, "bad", ids=[2], reviewer="ann")
    label_episodes(db, "none", ids=[3], reviewer="ann")
    undo_batch(db, label_episodes(db, "good", ids=[4], reviewer="ann").batch)
    judgements.append(db, Judgement(kind="tag", value="gold", reviewer="ann"), ids=[5])
    label_episodes(db, "good", ids=[1, 6], reviewer="bo")
    assert found(db, "labelled-by:ann") == {1, 2}
    assert measure_agreement(db).reviewers["ann", "person"].total() == 2
