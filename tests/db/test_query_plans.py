"""What a page waits for must not grow with the database. SQLite's plans do not depend on its size."""

import re

import pytest
from sqlalchemy import event

from rollbook.backend.review.labels import label_episodes
from rollbook.backend.review.replay import replays
from rollbook.db.episodes import branches, queries
from rollbook.db.jobs import runs
from rollbook.db.statistics import facets, tallies
from support.tools import play

LARGE_TABLE = r"SCAN (e|b|j|episode|episode_body|judgement|match|quality)\b"


@pytest.fixture
def plans(db):
    """Gives the plan of every statement that a call makes."""
    play(db)

    def of(call):
        made = []

        def note(connection, cursor, sql, parameters, context, many):
            if sql.split()[0] in ("SELECT", "INSERT", "UPDATE", "DELETE") and not many:
                made.extend(
                    row[3] for row in cursor.connection.execute(f"EXPLAIN QUERY PLAN {sql}", parameters)
                )

        event.listen(db._engine, "before_cursor_execute", note)
        call()
        event.remove(db._engine, "before_cursor_execute", note)
        assert made
        return "\n".join(made)

    return of


@pytest.mark.parametrize(
    ("where", "driver"),
    [
        ("", "INTEGER PRIMARY KEY (rowid<?)"),
        ("policy:random return>0", "INTEGER PRIMARY KEY (rowid<?)"),
        ("run:1 return<0", "episode_run (run=? AND rowid<?)"),
        ("run:1 steps:1", "episode_run (run=? AND rowid<?)"),
        ("label:good", "episode_label (label=? AND rowid<?)"),
        ("status:error", "episode_unfinished (status=? AND rowid<?)"),
        ("task-key:a", "episode_task_key (task_key=? AND rowid<?)"),
        ("usable OR dealer", "SCAN t VIRTUAL TABLE"),
        ("run:1 return<0 OR usable", "episode_run (run=? AND rowid<?)"),
        ('"usable ace" run:1', "SCAN t VIRTUAL TABLE"),
    ],
)
def test_a_list_pages_by_key_and_sorts_nothing(db, plans, where, driver):
    plan = plans(lambda: list(queries.summaries(db, where, after=5, limit=3)))
    assert driver in plan.splitlines()[0]
    assert "TEMP B-TREE" not in plan


@pytest.mark.parametrize(
    "where", ["", "label:good", "run:1", "ace", "return:0..1", "steps:1..9", "tokens:1..9"]
)
def test_an_export_streams_without_sorting(db, plans, where):
    assert "TEMP B-TREE" not in plans(lambda: list(queries.find_episodes(db, where)))


def test_best_first_sorts_one_task_at_a_time(db, plans):
    plan = plans(lambda: list(queries.find_episodes(db, best_first=True)))
    assert "TEMP B-TREE FOR ORDER BY" not in plan


@pytest.mark.parametrize(
    "call",
    [
        lambda db: label_episodes(db, "good", ids=[1]),
        lambda db: replays(db, [1, 2]),
        lambda db: play(db, policy="optimal"),
        lambda db: runs.return_curve(db, runs.recent_runs(db)[0]),
        tallies.by_policy,
        queries.count_labels,
        lambda db: facets.return_histogram(db, ""),
        lambda db: branches.has_takeovers(db, "run:1"),
    ],
    ids=[
        "label",
        "replay",
        "store and rate",
        "run page",
        "means",
        "label counts",
        "histogram",
        "takeovers",
    ],
)
def test_everyday_work_scans_no_large_table(db, plans, call):
    assert not re.search(LARGE_TABLE, plans(lambda: call(db)))


def test_a_scan_would_be_noticed(db, plans):
    assert re.search(LARGE_TABLE, plans(lambda: queries.count_episodes(db, "attempt>3")))


@pytest.mark.parametrize("sort", ["return", "return-asc", "steps-asc", "tokens"])
def test_a_sorted_list_walks_an_index(db, plans, sort):
    plan = plans(lambda: list(queries.summaries(db, f"run:1 sort:{sort}", after=5, limit=3)))
    assert not re.search(LARGE_TABLE, plan)
    assert "=? AND rowid>? AND rowid<?)" in plan
    assert plan.count("TEMP B-TREE FOR ORDER BY") == 1  # Of the page.


def test_facets_read_the_stored_counts_and_only_the_tags_and_calls_that_count(db, plans):
    plan = plans(lambda: facets.facets(db, "label:none"))
    scans = [line for line in plan.splitlines() if re.match(rf"{LARGE_TABLE}|SCAN call", line)]
    assert scans == ["SCAN judgement USING INDEX judgement_tag", "SCAN call USING INDEX call_failed"]
