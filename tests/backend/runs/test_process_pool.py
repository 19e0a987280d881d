import multiprocessing
import os

import pytest

from rollbook.backend.runs import process_pool
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.worker import play_run
from rollbook.db.episodes.queries import find_episodes
from support.tools import play, played


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)


def test_other_processes_store_the_same_episodes_in_the_same_order(db, monkeypatch):
    play(db, episodes=2000, attempts=2)
    monkeypatch.setattr(process_pool, "LEAST_EPISODES", 1)
    # The children import their own, so only an episode that is played here meets this.
    monkeypatch.setattr(Game, "start", lambda *_: pytest.fail("played in the parent"))
    play(db, episodes=2000, attempts=2)
    assert played(db, "run:1") == played(db, "run:2")
    assert [episode.run_index for episode in find_episodes(db, "run:2")] == list(range(4000))


def test_a_refusal_in_another_process_is_the_runs_message(db, monkeypatch):
    monkeypatch.setattr(Game, "start", lambda *_: pytest.fail("played in the parent"))
    run = play(db, episodes=process_pool.LEAST_EPISODES, reset={"decks": 6})
    assert run.status == "failed"
    assert "no reset argument 'decks'" in run.message


def test_a_killed_process_fails_the_run_and_the_others_end(db):
    killed = []

    def kill_one(run):
        if run.tally.episodes and not killed:
            killed.append(multiprocessing.active_children()[0])
            killed[0].kill()

    run = play_run(db, submit(db, Game(Plan(env="blackjack", episodes=10**6))), on_progress=kill_one)
    assert (run.status, run.message) == ("failed", "A process that played part of the run has died.")
    assert multiprocessing.active_children() == []
