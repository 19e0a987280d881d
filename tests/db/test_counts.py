"""Stored counts and indexes give what a pass over every episode would."""

import random

import pytest

from rollbook import Book, RollbookError
from rollbook.db.derived import counts
from rollbook.db.episodes import sorting
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes, summaries
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.filters import SORTS, compile_filter
from rollbook.db.statistics import facets
from rollbook.db.upkeep.integrity import damage, out_of_step
from support.agents import agent, calls
from support.tools import make_episode, play

FILTERS = [
    *("", "run:1", "run:none", "-run:1", "label:none", "-label:good", "task:none", "task:1", "task:a*"),
    *("success:unknown", "success:true policy:a,b", "return:none", "return>=0.1", "-return:0..1"),
    *("status:running OR label:bad", "env:nowhere"),
]


@pytest.fixture
def varied(db):
    chance = random.Random(0)
    play(db, episodes=30)
    episodes = [
        make_episode(
            *[{}] * chance.randint(0, 3),
            policy=chance.choice("abc"),
            task=chance.choice([None, "", "1", "a", "ab"]),
            status=chance.choice(["finished", "running", "error"]),
            success=chance.choice([None, True, False]),
            total_reward=chance.choice([None, 0, 0.1, 0.1 + 1e-17, 1, -1e300, chance.random()]),
        )
        for _ in range(120)
    ]
    add_episodes(db, [*episodes, agent(calls("look", failed=True))])
    with Book(db.path) as book:
        book.label("good", where="sample:40 -status:running")
        book.label("bad", where="sample:20 sample-seed:1 -status:running")
        book.apply_success_rule("return>0.5", "policy:a")
    delete_episodes(db, "sample:15 sample-seed:2")
    assert damage(db) == []
    return db


def test_facets_and_counts_follow_every_change(varied, monkeypatch):
    def everything():
        return [
            (
                count_episodes(varied, where),
                facets.facets(varied, where),
                facets.return_histogram(varied, where),
            )
            for where in FILTERS
        ]

    assert all(counts.is_counted(compile_filter(where)) for where in FILTERS)
    stored = everything()
    monkeypatch.setattr(counts, "is_counted", lambda selection: False)
    assert stored == everything()


@pytest.mark.parametrize(
    "where", ["steps>1", "dealer", "tag:a", "has:note", "solved:never", "sample:3", "vs:a"]
)
def test_any_other_filter_goes_to_the_episodes(where):
    assert not counts.is_counted(compile_filter(where))


@pytest.mark.parametrize("stride", [3, 200])
def test_the_pages_of_a_sorted_list_make_the_whole_list(varied, monkeypatch, stride):
    monkeypatch.setattr(sorting, "STRIDE", stride)
    for where in (
        f"{where} sort:{sort}" for where in ("", "policy:a,b", "label:none", "run:1") for sort in SORTS
    ):
        paged = []
        while page := list(summaries(varied, where, after=paged[-1]["id"] if paged else None, limit=7)):
            paged += page
        assert paged == list(summaries(varied, where)) != []


def test_the_doctor_notices_a_wrong_count(varied):
    with varied.write() as connection:
        connection.exec_driver_sql("DELETE FROM facet WHERE env = 'desk'")
    assert out_of_step(varied) == ["counts: 1"]


def test_a_sorted_list_does_not_seem_to_end_at_a_deleted_episode(db):
    play(db)
    delete_episodes(db, "id:5")
    with pytest.raises(RollbookError, match="Episode 5 was deleted"):
        list(summaries(db, "sort:return", after=5, limit=3))
