import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import FlattenObservation
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from rollbook import RollbookError
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.supervisor import Supervisor
from rollbook.db.episodes.queries import count_episodes, find_episodes
from support.tools import play

torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("algorithm", "name", "flat"),
    [
        (DQN, "CartPole-v1", False),
        (SAC, "Pendulum-v1", False),
        (PPO, "Taxi", False),
        (A2C, "FrozenLake-v1", True),
    ],
)
@pytest.mark.filterwarnings("ignore:.*latest versioned")
def test_it_acts_as_the_model_does(db, tmp_path, algorithm, name, flat):
    env = FlattenObservation(gymnasium.make(name)) if flat else gymnasium.make(name)
    model = algorithm("MlpPolicy", env, seed=0)
    model.save(tmp_path / "model")
    play(db, f"gym:{name}", policy=f"sb3:{tmp_path}/model", episodes=1, max_steps=20)
    [episode], observation = find_episodes(db), env.reset(seed=0)[0]
    assert episode.steps
    for step in episode.steps:
        action = model.predict(observation, deterministic=True)[0]
        assert step.action["action"] == action.tolist()
        observation = env.step(action if action.ndim else int(action))[0]


@pytest.mark.parametrize("name", ["blackjack", "gym:Blackjack-v1"])
def test_checkpoints_are_players_with_a_step_and_meet_on_the_same_seeds(db, tmp_path, name):
    model = A2C("MlpPolicy", FlattenObservation(gymnasium.make("Blackjack-v1")), seed=0)
    for _ in range(2):
        model.learn(10, reset_num_timesteps=False).save(tmp_path / "latest")
        play(db, name, policy=f"sb3:{tmp_path}/latest.zip", episodes=20)
    assert [count_episodes(db, f'step:{step} arena:"{name}"') for step in (10, 20)] == [20, 20]
    for episode in find_episodes(db, "step:20"):
        seen = episode.steps[0].observation
        flat = model.env.envs[0].env.observation(
            (seen["player_total"], seen["dealer_card"], seen["usable_ace"])
        )
        assert (
            episode.steps[0].action["action"] == ("Stick", "Hit")[model.predict(flat, deterministic=True)[0]]
        )


def test_normalisation_is_restored_from_beside_the_checkpoint_or_warned_of(db, tmp_path):
    env = VecNormalize(make_vec_env("Pendulum-v1", seed=0))
    model = PPO("MlpPolicy", env, n_steps=64, learning_rate=0.0, seed=0)
    model.learn(64, callback=CheckpointCallback(64, tmp_path, "ppo", save_vecnormalize=True))
    plan = {"policy": f"sb3:{tmp_path}/ppo_64_steps.zip", "episodes": 1, "max_steps": 1}
    play(db, "gym:Pendulum-v1", **plan)
    [step] = next(find_episodes(db)).steps
    seen = env.normalize_obs(np.array(step.observation["observation"], np.float32))
    assert step.action["action"] == model.predict(seen, deterministic=True)[0].tolist()
    (tmp_path / "ppo_vecnormalize_64_steps.pkl").unlink()
    with pytest.warns(UserWarning, match="ppo_vecnormalize_64_steps.pkl"):
        play(db, "gym:Pendulum-v1", **plan)


def test_a_wrong_file_or_environment_is_explained(db, tmp_path):
    (tmp_path / "text.zip").write_text("not a model")
    for file, said in (("missing", "There is no file"), ("text.zip", "Cannot load")):
        with pytest.raises(RollbookError, match=said):
            play(db, policy=f"sb3:{tmp_path}/{file}")
    A2C("MlpPolicy", "CartPole-v1").save(tmp_path / "pole")
    for env, said in (
        ("blackjack", "trained on"),
        ("gym:Pendulum-v1", "trained on"),
        ("code-review", "plays gym:ID"),
    ):
        run = play(db, env, policy=f"sb3:{tmp_path}/pole")
        assert (run.status, said in run.message) == ("failed", True)


def test_the_dashboard_loads_no_model_file(db):
    workers = Supervisor(db)
    try:
        with pytest.raises(RollbookError, match="only registered"):
            workers.start(Plan(env="blackjack", policy="sb3:model.zip"))
    finally:
        workers.close()
