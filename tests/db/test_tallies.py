import gzip
import math
import random
import sqlite3
import statistics
import sys
from contextlib import closing

import pytest

from rollbook.backend.analysis.ratings.leaderboard import leaderboards
from rollbook.backend.analysis.tasks import task_stats
from rollbook.backend.policies.specialist import specialist_spec
from rollbook.db.database import Database
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.jobs.runs import create_run, get_run, return_curve
from rollbook.db.library import specialists
from rollbook.db.statistics import facets, tallies
from rollbook.db.statistics.estimator import student_t95
from rollbook.db.statistics.training import learning_curve
from rollbook.db.upkeep.integrity import damage, out_of_step
from support.release import RELEASES
from support.tools import make_episode, play

LARGEST = sys.float_info.max


def add(db, *returns, **fields):
    return add_episodes(db, [make_episode({}, reward=value, **fields) for value in returns])


def delete(db, where):
    return delete_episodes(db, where, count_episodes(db, where))


def toy(db):
    return tallies.by_policy(db)["toy", "script"]


def every_tally(db, returns, statuses):
    """The same episodes, as each query that builds a tally counts them."""
    specialists.save_specialist(db, "s", "", "", "Be good.", replace=False)
    player = specialist_spec(specialists.get_specialist(db, "s"))
    run_id = create_run(db, kind="record", env="toy", policy=player.name, plan={}, total=0)
    shared = {"policy_spec": player, "run": run_id, "train_step": 1}
    add_episodes(
        db,
        [
            make_episode({}, reward=value, status=status, run_index=n, **shared)
            for n, (value, status) in enumerate(zip(returns, statuses, strict=True))
        ],
    )
    run = get_run(db, run_id)
    return [
        tallies.by_policy(db)["toy", player.name],
        run.tally,
        return_curve(db, run)[-1],
        learning_curve(db, run_id)[0].tally,
        specialists.scores(db, "s")[1],
        specialists.reward_over_time(db, "s")[0].tally,
    ]


@pytest.mark.parametrize("huge", [-1e18, 1e200, LARGEST])
def test_deleting_a_huge_return_leaves_the_mean_of_the_rest(db, huge):
    add(db, 0, 1, 0, 1, huge)
    assert delete(db, "id:5") == 1
    assert toy(db).describe() == "+0.500 ± 0.919 (n = 4)"


@pytest.mark.parametrize("seed", range(4))
def test_tallies_equal_a_fresh_computation_after_any_adds_and_deletes(db, seed):
    chance = random.Random(seed)
    values = [0.0, 0.1, -0.05, 1e9 + 1, -1e18, 1e200, 5e-324, 1e308, -1e308]
    for _ in range(25):
        returns = [chance.choice([*values, chance.gauss(0, 1)]) for _ in range(chance.randint(1, 6))]
        status = chance.choice(["finished", "finished", "truncated", "error"])
        last = add(db, *returns, policy=chance.choice("ab"), status=status)[-1]
        delete(db, f"id:{','.join(str(chance.randint(1, last)) for _ in range(3))}")
        found = tallies.by_policy(db)
        assert {policy for _, policy in found} == {episode.policy for episode in find_episodes(db)}
        for (_, policy), tally in found.items():
            kept = [e.total_reward for e in find_episodes(db, f"policy:{policy} -status:error")]
            assert tally.mean == (statistics.mean(kept) if kept else None)
            assert tally.truncated == count_episodes(db, f"policy:{policy} status:truncated")
            if tally.margin is not None:
                error = statistics.stdev(kept) / math.sqrt(len(kept))
                expected = min(LARGEST, student_t95(len(kept) - 1) * error)
                assert tally.margin == pytest.approx(expected)
    assert damage(db) + out_of_step(db) == []


def test_an_interval_is_right_for_large_returns_that_differ_by_little(db):
    found = every_tally(db, [1e9, 1e9 + 1] * 2, ["finished"] * 4)
    assert {tally.describe() for tally in found} == {"+1000000000.500 ± 0.919 (n = 4)"}


def test_every_query_gives_the_same_mean_of_ordinary_returns(db):
    found = every_tally(db, [0.1, 1.1] * 2, ["finished"] * 3 + ["truncated"])
    assert {tally.describe() for tally in found} == {"+0.600 ± 0.919 (n = 4, 1 cut off)"}


def test_the_largest_returns_have_a_mean_that_can_be_read(db):
    found = every_tally(db, [1.7e308, 1.7e308, -1.7e308], ["finished"] * 3)
    assert {tally.describe() for tally in found} == {"+5.667e+307 ± 4.877e+308 (n = 3)"}
    assert facets.return_histogram(db, "") == [(-1.7e308, -1.7e308, 1), (1.7e308, 1.7e308, 2)]


def test_every_mean_says_how_many_of_its_episodes_were_cut_off(db):
    found = every_tally(db, [0, 0, 0, 9], ["truncated", "finished", "truncated", "error"])
    assert [tally.describe() for tally in found[:3]] == ["+0.000 (n = 3, 2 cut off, 1 void)"] * 3
    assert all(tally.describe().startswith("+0.000 (n = 3, 2 cut off") for tally in found)


def test_playing_a_run_again_leaves_its_interval_as_it_was(db):
    play(db, episodes=6)
    once = tallies.by_policy(db)["blackjack", "random"]
    play(db, episodes=6)
    assert tallies.by_policy(db)["blackjack", "random"].margin == once.margin > 0


def test_seeds_that_are_left_after_a_deletion_still_count_once(db):
    play(db, episodes=20)
    play(db, episodes=10, seed=10)
    delete(db, "seed<10")
    assert tallies.by_policy(db)["blackjack", "random"].returns.tasks == 10


def test_a_specialists_score_counts_a_repeated_seed_once(db):
    specialists.save_specialist(db, "s", "", "", "Be good.", replace=False)
    player = specialist_spec(specialists.get_specialist(db, "s"))
    add_episodes(
        db, [make_episode({}, reward=n % 2, instance=f"{n}", policy_spec=player) for n in range(4)] * 2
    )
    assert specialists.scores(db, "s")[1].describe() == "+0.500 ± 0.919 (n = 8)"


def test_a_wrong_sum_is_found_as_damage(db):
    add(db, 0, 1)
    with db.write() as connection:
        connection.exec_driver_sql("UPDATE mean SET total = 0")
    assert out_of_step(db) == ["means: 1"]


def test_an_episode_that_was_given_an_infinite_reward_can_be_read_and_deleted(db):
    episode = make_episode({})
    episode.total_reward = episode.steps[0].reward = math.inf
    add_episodes(db, [episode])
    stored = get_episode(db, 1)
    assert (stored.total_reward, stored.steps[0].reward, toy(db).scored) == (None, None, 0)
    assert "not a finite number" in stored.meta["bad_reward"]
    assert delete(db, "id:1") == 1


def first_release(path, *statements):
    """The released database, after its own program has run these statements."""
    path.write_bytes(gzip.decompress((RELEASES / "0.1.0" / "rollbook.db.gz").read_bytes()))
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        for statement in statements:
            connection.execute(statement)
    return Database(path)


def test_an_upgrade_mends_wrong_tallies_and_infinite_returns(tmp_path):
    spoiled = (
        "UPDATE episode SET total_reward = 9e999 WHERE id = (SELECT min(id) FROM episode WHERE run = 2)",
        "UPDATE tally SET reward_sum = 0, reward_squares = 9e999",
    )
    with first_release(tmp_path / "old.db", *spoiled) as db:
        infinite, *_ = find_episodes(db, "run:2")
        assert (infinite.total_reward, "bad_reward" in infinite.meta) == (None, True)
        assert get_run(db, 2).tally.mean == pytest.approx(task_stats(db, "run:2")[0].returns.value) != 0
        assert damage(db) + out_of_step(db) == []


def test_an_upgrade_gives_old_runs_the_cause_of_their_errors(tmp_path):
    with first_release(tmp_path / "old.db") as db:
        failed = next(find_episodes(db, "status:error"))
        assert failed.error[:100] in get_run(db, failed.run).message


def test_an_upgrade_drops_the_matches_of_repeated_duels(tmp_path):
    columns = "arena, left_player, right_player, score, instance, source, left_episode, right_episode"
    repeated = (
        f"INSERT INTO match ({columns}, left_elo, right_elo) SELECT {columns}, 0, 0 FROM match WHERE source = 'duel'",
        "UPDATE rating SET elo = 0 WHERE arena LIKE 'code-duel%'",
    )
    with (
        first_release(tmp_path / "once.db") as once,
        first_release(tmp_path / "twice.db", *repeated) as twice,
    ):
        assert leaderboards(twice, "code-duel/difficulty-1") == leaderboards(once, "code-duel/difficulty-1")
