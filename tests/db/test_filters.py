import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollbook.backend.review.labels import label_episodes
from rollbook.db.episodes import add_episodes
from rollbook.db.errors import FilterError
from rollbook.db.filter_syntax import quote
from rollbook.db.filters import KEYS, SORTS
from rollbook.db.queries import count_episodes, summaries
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
        st.sampled_from([*KEYS, "meta.", *':<>=!-,"* .1\0\ud83d', "none", "NEAR("]) | st.text(max_size=2)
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
