"""No reward breaks a command, and one that is no finite number is reported."""

import json
from contextlib import nullcontext

import gymnasium
import pytest

from rollbook import Book, RecordEpisodes, collect_episode, write_jsonl
from rollbook.backend.analysis.ratings.leaderboard import leaderboards
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.openenv.frames import read_result
from rollbook.backend.runs.worker import play_run
from rollbook.backend.specialists.memory import SpecialistMemory
from rollbook.backend.specialists.registry import SpecialistRegistry
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import find_episodes, get_episode
from rollbook.db.jobs.runs import get_run
from rollbook.db.statistics import tallies
from support.payers import Payer, Toss
from support.servers import serve_ours
from support.tools import play, rollbook

BAD = pytest.mark.parametrize(("given", "shown"), [("nan", "nan"), ("-inf", "-inf"), ("high", "'high'")])
HERE_AND_SERVED = pytest.mark.parametrize("served", [False, True], ids=["local", "served"])


@pytest.fixture(autouse=True)
def _payers(monkeypatch):
    monkeypatch.setitem(ENVIRONMENTS.built_in, "payer", "support.payers:Payer")
    monkeypatch.setitem(ENVIRONMENTS.built_in, "toss", "support.payers:Toss")


def reached(kind, served):
    return serve_ours(kind) if served else nullcontext(kind.spec.name)


@BAD
@HERE_AND_SERVED
def test_a_bad_reward_is_named_on_the_episode_and_the_run_and_enters_no_mean(db, served, given, shown):
    with reached(Payer, served) as env:
        run = play(db, env, episodes=4, reset={"pay": [[1, 1, 1], [1, given, 1]]})
    spoiled = get_episode(db, 2)
    assert (spoiled.status, spoiled.total_reward) == ("error", None)
    assert [step.reward for step in spoiled.steps] == [1, None, 1]
    assert f"gave the reward {shown}," in spoiled.error
    assert (run.tally.mean, run.message) == (3, f"2 episodes ended in error: {spoiled.error}")


@BAD
@HERE_AND_SERVED
@pytest.mark.parametrize("when", ["opening", "prize"])
def test_a_bad_reward_voids_a_match_for_both_seats(db, served, when, given, shown):
    with reached(Toss, served) as env:
        run = play(db, env, episodes=1, policy_name="other", reset={when: given})
    assert [(e.status, e.total_reward) for e in find_episodes(db)] == [("error", None)] * 2
    assert f"gave the reward {shown}," in run.message
    assert leaderboards(db) == {}


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        ({"observation": {}, "reward": float("inf")}, "inf"),
        ({"observation": {}, "reward": "0.5", "done": True}, "'0.5'"),
        ({"observation": {}, "reward": [1]}, "[1]"),
        ({"observation": {"reward": "high"}}, "'high'"),
    ],
)
def test_another_servers_bad_reward_is_named(data, shown):
    result = read_result(data)
    assert (result.reward, result.bad_reward) == (None, shown)


def test_bad_rewards_do_not_stop_a_run(db):
    run = play(db, "payer", episodes=60, reset={"pay": [["nan"]]})
    assert (run.status, run.tally.errors) == ("finished", 60)


def test_rewards_whose_sum_overflows_leave_an_episode_that_can_be_read_and_deleted(db):
    run = play(db, "payer", episodes=2, reset={"pay": [[1.7e308, 1.7e308], [2]]})
    assert (run.tally.mean, "add up to more than a float holds" in run.message) == (2, True)
    assert [step.reward for step in get_episode(db, 1).steps] == [1.7e308] * 2
    assert delete_episodes(db, "id:1", 1) == 1


def test_every_command_works_on_the_largest_rewards(db, tmp_path, monkeypatch):
    pay = json.dumps([[1.7e308], [-1.7e308], [0], [1], [1e200]])
    with serve_ours(Payer) as url:
        said = rollbook(tmp_path, "run", url, "--episodes", 5, "--reset", f"pay={pay}").stdout
    assert "mean return +2.000e+199 ± 1.492e+308 (n = 5)" in said
    # Other returns under the same reset arguments, so that the runs are compared.
    reset, less = Payer.reset, [[-1.7e308], [-1.7e308], [0], [1], [0]]
    monkeypatch.setattr(Payer, "reset", lambda env, seed, pay: reset(env, seed, pay=less))
    for name in ("second", "third"):
        play(db, "payer", policy_name=name, episodes=5, reset={"pay": json.loads(pay)})
    assert "+2.000e+199" in rollbook(tmp_path, "ratings").stdout
    assert "beyond ±1e+100: 7." in rollbook(tmp_path, "analyse").stdout
    assert json.loads(rollbook(tmp_path, "show", 1, "--json").stdout)["quality"]["advantage"] > 1.7e308
    assert rollbook(tmp_path, "ls", "rank:1 seed:0", "--count").stdout.strip() == "1"
    rollbook(tmp_path, "export", "--where", "", "-o", "all.jsonl")
    rollbook(tmp_path, "delete", "--where", "id:1,2,5", "--yes")
    assert get_run(db, 1).tally.mean == 0.5
    assert "is whole" in rollbook(tmp_path, "doctor").stdout


def test_a_specialists_memory_has_a_mean_of_the_largest_rewards(db):
    registry = SpecialistRegistry(db.path)
    registry.add("s", "Be good.")
    memory = SpecialistMemory(registry)
    for task in "ab":
        memory.record("s", task, "done", 1.7e308)
    assert memory.mean_reward("s") == 1.7e308


@BAD
def test_collect_episode_warns_of_a_bad_reward_and_plays_on(db, tmp_path, given, shown):
    with pytest.warns(UserWarning, match=f"gave the reward {shown},"):
        episode = collect_episode(Payer(), None, lambda seen: {"go": 1}, pay=[[1, given, 2]])
    assert ([step.reward for step in episode.steps], episode.cumulative_reward) == ([1, 0, 2], 3)
    with Book(db.path) as book:
        book.add(episode)
        assert book.import_file(write_jsonl([episode], tmp_path / "one.jsonl")).bad_rewards == 1
    assert [(tally.errors, tally.scored) for tally in tallies.by_policy(db).values()] == [(1, 0)] * 2


@pytest.mark.parametrize(
    ("spoiled", "said"),
    [
        ([1, float("nan")], "gave the reward nan,"),
        (["high", 1], "gave the reward 'high',"),
        ([1e308, 1e308], "more than a float holds"),
    ],
)
def test_the_recorder_reports_a_bad_reward_and_training_goes_on(db, spoiled, said):
    rewards = iter([1, 1, *spoiled])
    lake = gymnasium.wrappers.TransformReward(
        gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=2), lambda _: next(rewards)
    )
    with RecordEpisodes(lake, db.path) as env:
        for _ in range(2):
            env.reset()
            env.step(0)
            env.step(0)
    run = get_run(db, env.run)
    assert (run.tally.mean, run.tally.errors) == (2, 1)
    assert said in run.message
    assert said in get_episode(db, 2).error


def test_a_runs_message_gives_the_commonest_error_and_any_bad_reward(db):
    pay = [["raise one"], ["raise two"], ["raise two"], ["nan"], [1]]
    run = play(db, "payer", episodes=5, reset={"pay": pay})
    assert run.message.startswith(
        "4 episodes ended in error. 2 of them: RuntimeError: raise two. 1 of them: The environment gave the reward nan"
    )
    delete_episodes(db, "id:2,3,4", 3)
    assert get_run(db, run.id).message == "1 episode ended in error: RuntimeError: raise one"


def test_the_cause_goes_when_the_errors_are_played_again(db, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(Payer, "step", lambda self, action: 1 / 0)
        assert "division by zero" in play(db, "payer", episodes=2).message
    assert play_run(db, 1, retry_errors=True).message == ""


def test_the_command_says_why_every_episode_ended_in_error(tmp_path):
    with serve_ours(Payer) as url:
        done = rollbook(tmp_path, "run", url, "--episodes", 3, "--reset", 'pay=[["raise the alarm"]]', code=1)
    assert "3 episodes ended in error: The environment failed: RuntimeError: raise the alarm" in done.stderr
