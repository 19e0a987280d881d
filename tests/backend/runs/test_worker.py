import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rollbook.backend.core.environment import Unreachable
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.openenv.client import EnvClient
from rollbook.backend.review.labels import label_episodes
from rollbook.backend.runs import worker
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.worker import play_run
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.errors import RollbookError
from rollbook.db.jobs import request_stop
from rollbook.db.jobs.leases import Lease
from rollbook.db.jobs.runs import get_run, recent_runs
from rollbook.db.records import EnvSpec, Seat
from support.servers import serve_official_counter, serve_openenv_init, serve_ours
from support.tools import ROLLBOOK, free_port, play, played, rollbook, wait_until
from support.toys import Walk


@pytest.fixture(autouse=True)
def _walk(monkeypatch):
    monkeypatch.setitem(ENVIRONMENTS.built_in, "walk", "support.toys:Walk")


def test_each_start_has_its_seed_and_is_played_k_times(db):
    play(db, episodes=3, attempts=4, seed=10)
    episodes = list(find_episodes(db))
    assert [(e.seed, e.attempt) for e in episodes] == [(seed, k) for seed in (10, 11, 12) for k in range(4)]
    assert len({e.instance for e in episodes}) == 3
    assert len({e.policy_seed for e in episodes}) == 12


def test_steps_hold_what_was_seen_before_them_though_the_board_changes_in_place(db):
    play(db, "walk", episodes=1)
    episode = get_episode(db, 1)
    assert [len(step.observation["path"]) for step in episode.steps] == [0, 1, 2]
    assert (episode.status, episode.total_reward, episode.success) == ("finished", 1.5, None)


def test_a_killed_run_resumes_to_the_episodes_of_an_unbroken_one(db, tmp_path):
    arguments = ["run", "blackjack", "--episodes", "6000", "--attempts", "2", "--db", str(db.path)]
    with subprocess.Popen([*ROLLBOOK, *arguments]) as process:
        wait_until(lambda: count_episodes(db))
        process.kill()
    assert 0 < count_episodes(db) < 12_000
    assert get_run(db, 1).status == "interrupted"
    rollbook(tmp_path, "run", "--resume", 1)
    play(db, episodes=6000, attempts=2)
    assert played(db, "run:1") == played(db, "run:2")


def test_a_slow_episode_shows_as_running_and_keeps_its_id_through_stop_and_resume(db):
    run_id = submit(db, Game(Plan(env="walk", episodes=1, reset={"length": 25, "pause": 0.1})))
    with ThreadPoolExecutor() as threads:
        playing = threads.submit(play_run, db, run_id)
        wait_until(lambda: count_episodes(db, "status:running"))
        request_stop(db, get_run(db, run_id).job.id)
        assert playing.result().status == "stopped"
    assert 0 < len(get_episode(db, 1).steps) < 25
    assert play_run(db, run_id).status == "finished"
    assert [(e.id, len(e.steps), e.status) for e in find_episodes(db)] == [(1, 25, "finished")]


def test_two_workers_cannot_hold_one_run(db):
    run_id = submit(db, Game(Plan(env="blackjack")))
    Lease(db, run_id)
    with pytest.raises(RollbookError, match="already being played"):
        play_run(db, run_id)


def test_a_broken_episode_is_an_error_and_can_be_retried(db, monkeypatch):
    monkeypatch.setattr(Walk, "broken_seeds", {1, 2})
    run = play(db, "walk", episodes=4)
    broken = get_episode(db, 2)
    assert (run.status, run.tally.errors, run.tally.mean) == ("finished", 2, 1.5)
    assert (broken.status, len(broken.steps)) == ("error", 1)
    assert "the floor gave way" in broken.error

    label_episodes(db, "bad", ids=[2])
    monkeypatch.setattr(Walk, "broken_seeds", set())
    run = play_run(db, run.id, retry_errors=True)
    assert (run.tally.episodes, run.tally.errors) == (4, 0)
    assert [(e.id, e.label) for e in find_episodes(db, "status:error")] == [(2, "bad")]
    assert f"meta.left_run:{run.id}" in run.message


def test_a_run_of_nothing_but_errors_stops(db):
    run = play(db, "walk", episodes=5000, reset={"refuse": True, "pause": 0.01})
    assert run.status == "failed"
    assert "That way is shut" in run.message
    assert worker.BAD_ANSWERS_IN_A_ROW <= run.tally.errors < 200


def test_a_wrong_reset_argument_stops_the_run_with_nothing_stored(db):
    run = play(db, reset={"decks": 6})
    assert (run.status, count_episodes(db)) == ("failed", 0)
    assert "no reset argument 'decks'" in run.message


def test_a_dead_server_gives_no_run(db):
    with pytest.raises(Unreachable):
        play(db, f"http://127.0.0.1:{free_port()}")
    assert recent_runs(db) == []


def test_a_server_that_dies_stops_the_run_and_keeps_what_was_finished(db):
    with ThreadPoolExecutor() as threads:
        with serve_ours(Walk) as url:
            playing = threads.submit(
                play, db, url, episodes=100_000, concurrency=3, max_wait=0.2, reset={"pause": 0.01}
            )
            wait_until(lambda: count_episodes(db))
        run = playing.result()
    assert run.status == "failed"
    assert "Gave up on the environment after 0.2 s" in run.message
    assert run.tally.errors == 0 < run.tally.episodes


def test_a_timeout_marks_the_episode_as_error(db):
    with serve_ours(Walk) as url:
        play(db, url, episodes=1, timeout=0.3, reset={"pause": 1})
    assert [(e.status, e.steps) for e in find_episodes(db)] == [("error", [])]


def test_one_slot_is_enough_for_eight_connections_and_is_waited_for(db):
    waiting = threading.Event()
    with serve_official_counter(max_sessions=1) as url, ThreadPoolExecutor() as threads:
        run_id = submit(db, Game(Plan(env=url, episodes=30, concurrency=8, env_name="counter")))
        with EnvClient(url) as other:
            other.connect()
            playing = threads.submit(
                play_run,
                db,
                run_id,
                on_progress=lambda run: "no free slot" in run.job.waiting and waiting.set(),
            )
            assert waiting.wait(60)
        run = playing.result()
    assert (run.status, run.tally.episodes, run.tally.errors) == ("finished", 30, 0)
    for episode in find_episodes(db, "env:counter"):
        assert episode.final_observation["total"] == sum(step.action["n"] for step in episode.steps)


def test_a_server_that_is_never_done_is_truncated(db, tmp_path):
    with serve_openenv_init(tmp_path) as url:
        play(db, url, episodes=2, max_steps=4)
    assert [(e.status, len(e.steps), e.success) for e in find_episodes(db)] == [("truncated", 4, None)] * 2


def test_a_server_cannot_name_code_as_a_seats_policy():
    class Suggestive(Walk):
        spec = EnvSpec(name="walk", seats={"a": Seat(default_policy="python:os:getcwd"), "b": Seat()})

    with serve_ours(Suggestive) as url:
        assert Game(Plan(env=url)).players["a"].name == "random"
