import math
import statistics

import pytest
from hypothesis import given

from rollbook.db.episodes import bodies
from rollbook.db.episodes.queries import count_episodes, get_episode
from rollbook.db.episodes.storing import add_episodes, remove
from rollbook.db.errors import StorageError
from rollbook.db.statistics import tallies
from support import strategies
from support.tools import make_episode, play


@given(strategies.episodes)
def test_an_episode_comes_back_as_it_was_stored(db, episode):
    [episode_id] = add_episodes(db, [episode])
    stored = get_episode(db, episode_id)
    derived = {"id": episode_id, "task_key": stored.task_key}
    if episode.status == "error":
        derived |= {"success": None, "env_success": episode.success}
    elif episode.status == "truncated" and episode.success is None:
        assert stored.success is not True
        derived["success"] = stored.success
    assert stored == episode.model_copy(update=derived)


@given(strategies.episodes)
def test_removal_leaves_nothing_in_the_index_or_the_tallies(db, episode):
    ids = add_episodes(db, [episode, make_episode({"text": "lone \ud83d 回合", "n": [1, "two"]})])
    with db.write() as connection:
        remove(connection, ids)
        connection.exec_driver_sql(
            "CREATE VIRTUAL TABLE IF NOT EXISTS temp.words USING fts5vocab(main, episode_text, row)"
        )
        assert connection.exec_driver_sql("SELECT * FROM temp.words").all() == []
    assert tallies.by_policy(db) == {}
    assert count_episodes(db) == 0


def test_a_lone_surrogate_is_replaced_and_infinity_is_kept(db):
    [episode_id] = add_episodes(db, [make_episode({"text": "a\ud83db", "far": math.inf}, task="\ud83d")])
    stored = get_episode(db, episode_id)
    assert stored.steps[0].observation == {"text": "a\ufffdb", "far": math.inf}
    assert stored.task == "\ufffd"


def test_an_error_stays_out_of_the_mean(db):
    rewards = [1.0, 0.0, -1.0, 1.0, 0.5, 1.0]
    add_episodes(db, [make_episode({}, reward=reward) for reward in rewards])
    add_episodes(db, [make_episode({}, reward=-100, status="error")])
    tally = tallies.by_policy(db)["toy", "script"]
    assert (tally.episodes, tally.errors) == (7, 1)
    assert tally.mean == pytest.approx(statistics.mean(rewards))
    assert tally.margin == pytest.approx(2.571 * statistics.stdev(rewards) / math.sqrt(6), rel=0.003)


def test_attempts_at_one_start_do_not_narrow_the_interval(db):
    add_episodes(db, [make_episode({}, policy="once", reward=n % 2) for n in range(100)])
    add_episodes(
        db,
        [
            make_episode({}, policy="often", reward=n % 2, attempt=k, instance=f"{n}")
            for n in range(100)
            for k in range(9)
        ],
    )
    found = tallies.by_policy(db)
    assert found["toy", "often"].margin == pytest.approx(found["toy", "once"].margin, rel=0.01)


def test_playing_the_same_seeds_again_does_not_narrow_a_mean(db):
    def starts():
        return tallies.by_policy(db)["blackjack", "random"].returns.tasks

    for seed, episodes, expected in ((0, 20, 20), (0, 20, 20), (15, 10, 25), (2, 3, 25), (100, 5, 30)):
        play(db, seed=seed, episodes=episodes)
        assert starts() == expected


def test_a_body_of_a_later_version_is_refused_by_name(db, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(bodies, "VERSION", bodies.VERSION + 1)
        add_episodes(db, [make_episode({})])
    with pytest.raises(StorageError, match="Episode 1 was written by a newer Rollbook"):
        get_episode(db, 1)
