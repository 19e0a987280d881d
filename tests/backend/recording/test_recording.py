import subprocess
import sys
from contextlib import closing

import gymnasium
import pytest
import torch
from gymnasium.wrappers import FlattenObservation, TransformReward
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.callbacks import ConvertCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from rollbook import RecordCallback, RecordEpisodes, RollbookError
from rollbook.backend.envs.blackjack.env import hand_value
from rollbook.db.derived.matches.catching_up import catch_up
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.jobs.runs import get_run, recent_runs
from rollbook.db.statistics.training import learning_curve
from support.tools import ROOT, play, read_jsonl, rollbook, wait_until

torch.set_num_threads(1)


def play_out(env, seed=None, action=0):
    env.reset(seed=seed)
    while not any(env.step(action)[2:4]):
        pass


def vector(make, kind):
    options = {"start_method": "fork"} if kind is SubprocVecEnv else {}
    return make_vec_env(make, 2, seed=0, vec_env_cls=kind, vec_env_kwargs=options)


def test_the_wrapper_stores_what_gym_id_plays_and_is_never_rated(db):
    env = RecordEpisodes(gymnasium.make("FrozenLake-v1", render_mode="ansi"), db.path, name="loop")
    play(db, "gym:FrozenLake-v1", episodes=1)
    [expected] = find_episodes(db)
    env.reset(seed=0)
    for step in expected.steps:
        env.step(step.action["action"])
    wait_until(lambda: count_episodes(db, "policy:loop"))
    assert get_run(db, env.run).status == "running"
    env.close()
    [recorded] = find_episodes(db, "policy:loop")
    assert (recorded.steps, recorded.final_observation) == (expected.steps, expected.final_observation)
    assert (recorded.train_step, recorded.seed, get_run(db, env.run).status) == (
        len(expected.steps),
        0,
        "finished",
    )
    catch_up(db)
    assert count_episodes(db, "arena:gym:FrozenLake-v1") == 0


def test_wrappers_share_a_run_and_count_what_they_leave_out(db):
    first, second = (RecordEpisodes(gymnasium.make("CartPole-v1"), db.path) for _ in range(2))
    for env in (first, second):
        env.reset(seed=1)
        env.step(0)
    first.reset()
    for env in (first, second, second):
        env.close()
    [run], [episode] = recent_runs(db), find_episodes(db)
    assert (episode.status, episode.train_step) == ("truncated", 2)
    assert run.message.endswith("ended: 1.")


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", "finished"),
        ("1 / 0", "interrupted"),
        ("while not book.count(): pass\nos._exit(1)", "interrupted"),
    ],
)
def test_a_program_that_never_closes_loses_nothing(db, ending, status):
    program = f"""
import os, gymnasium, rollbook
book = rollbook.Book()
env = rollbook.RecordEpisodes(gymnasium.make("Blackjack-v1"))
env.reset(), env.step(0)
{ending}"""
    subprocess.run([sys.executable, "-c", program], cwd=db.path.parent, capture_output=True, timeout=100)
    assert (get_run(db, 1).status, count_episodes(db)) == (status, 1)


def test_a_bad_database_is_refused_at_once(tmp_path):
    with pytest.raises(RollbookError, match="does not exist"):
        RecordEpisodes(gymnasium.make("CartPole-v1"), tmp_path / "no/rollbook.db")


def test_an_episode_that_is_not_json_is_counted_and_the_others_are_stored(db):
    env = RecordEpisodes(gymnasium.make("FrozenLake-v1"), db.path)
    env.reset(options={"odd": object()})
    env.step(0)
    with pytest.warns(UserWarning, match="missing episodes"):
        play_out(env, seed=0)
    env.close()
    assert (count_episodes(db), get_run(db, 1).message) == (
        1,
        "Episodes lost with a value that is not JSON: 1.",
    )


def test_a_dead_writer_costs_a_warning_and_not_the_training(db):
    env = RecordEpisodes(gymnasium.make("CartPole-v1"), db.path)
    with pytest.warns(UserWarning, match="missing episodes"):
        env._shared.recording._writer.kill()
        play_out(env)
        env.close()


@pytest.mark.parametrize(("kind", "algorithm"), [(DummyVecEnv, DQN), (SubprocVecEnv, A2C)])
def test_the_callback_stores_raw_values_under_vec_normalize(db, kind, algorithm):
    def make():
        return TransformReward(gymnasium.make("CartPole-v1", max_episode_steps=15), lambda reward: 0.1)

    env = VecNormalize(vector(make, kind), clip_obs=0.01)
    evaluation = EvalCallback(VecNormalize(make_vec_env(make)), n_eval_episodes=1, eval_freq=50, verbose=0)
    with closing(env):
        model = algorithm("MlpPolicy", env, seed=0).learn(300, callback=[RecordCallback(db.path), evaluation])
    episodes = list(find_episodes(db))
    assert [len(episode.steps) for episode in episodes] == [info["l"] for info in model.ep_info_buffer]
    assert {episode.status for episode in episodes} == {"finished", "truncated"}
    assert episodes[0].train_step == 2 * len(episodes[0].steps)
    physics = gymnasium.make("CartPole-v1").unwrapped
    for episode in episodes:
        observations = [*(step.observation for step in episode.steps), episode.final_observation]
        for step, after in zip(episode.steps, observations[1:], strict=True):
            physics.reset()
            physics.state = step.observation["observation"]
            assert physics.step(step.action["action"])[0] == pytest.approx(after["observation"], abs=1e-5)
            assert step.reward == 0.1
    assert (get_run(db, 1).status, get_run(db, 1).kind) == ("finished", "record")


@pytest.mark.parametrize("kind", [DummyVecEnv, SubprocVecEnv])
def test_the_callback_stores_blackjacks_cards(db, kind):
    env = vector(lambda: FlattenObservation(gymnasium.make("Blackjack-v1")), kind)
    A2C("MlpPolicy", env, seed=0).learn(200, callback=RecordCallback(db.path))
    env.close()
    episodes = list(find_episodes(db))
    assert len(episodes) > 100
    for episode in episodes:
        start, end = episode.steps[0].observation, episode.final_observation
        moves = [step.action["action"] for step in episode.steps]
        assert (start["player_hand"], len(end["player_hand"])) == (
            end["player_hand"][:2],
            2 + moves.count("Hit"),
        )
        assert (end["player_total"] > 21) == (moves[-1] == "Hit")
        assert set(end["player_hand"]) <= set(range(1, 11))
        assert end["text"].endswith(("It is a draw.", "You win.", "You lose.")[int(episode.total_reward)])
        if kind is DummyVecEnv and episode.total_reward == 0:
            assert hand_value(end["dealer_hand"])[0] == end["player_total"]


def test_a_failed_learn_is_interrupted_and_the_next_leaves_out_the_half_seen_episode(db):
    model, recorder = A2C("MlpPolicy", "Pendulum-v1", seed=0), RecordCallback(db.path)
    with pytest.raises(ZeroDivisionError):
        model.learn(100, callback=[recorder, ConvertCallback(lambda *_: 1 / (model.num_timesteps - 12))])
    model.learn(400, callback=recorder, reset_num_timesteps=False)
    assert [run.status for run in recent_runs(db)] == ["finished", "interrupted"]
    assert [(len(episode.steps), episode.train_step) for episode in find_episodes(db)] == [(200, 400)]


def test_the_example_is_recorded_drawn_and_converted(db, tmp_path):
    command = [sys.executable, ROOT / "examples/train_blackjack.py", "2000"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert len(read_jsonl(tmp_path / "blackjack_sft.jsonl")) == count_episodes(db, "step>1843") > 50

    stages = learning_curve(db, 1)
    assert sum(stage.tally.scored for stage in stages) == count_episodes(db)
    for stage in stages:
        returns = [e.total_reward for e in find_episodes(db, f"run:1 step:{stage.first}..{stage.last}")]
        assert (len(returns), sum(returns) / len(returns)) == (
            stage.tally.scored,
            pytest.approx(stage.tally.mean),
        )

    play(db, "gym:FrozenLake-v1", episodes=2)
    assert "2 episodes: not Blackjack" in rollbook(tmp_path, "run-folder", "out", "--every", 1024).stderr
    assert "exists already" in rollbook(tmp_path, "run-folder", "out", code=1).stderr
    assert "No finished" in rollbook(tmp_path, "run-folder", "none", "--where", "run:2", code=1).stderr
    rollbook(tmp_path, "convert", "out")
    [converted] = (path for path in (tmp_path / "out").rglob("*.jsonl") if path.name != "trajectories.jsonl")
    rollbook(tmp_path, "export", "--where", "step>1024 return>0", "--format", "ragen", "-o", "direct.jsonl")
    rows = read_jsonl(converted)
    assert [row["messages"] for row in rows] == [
        row["messages"] for row in read_jsonl(tmp_path / "direct.jsonl")
    ]
    assert {row["meta"]["global_step"] for row in rows} == {2048}
