from functools import partial

import gymnasium
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from rollbook import SpecialistFinetuner, SpecialistImprovementCallback, SpecialistRegistry
from rollbook.db.episodes.queries import count_episodes
from support.models import scripted_model
from support.specialists import make_team, player_and_proposer

torch.set_num_threads(1)


def train(env, steps, *callbacks):
    PPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1, seed=0).learn(steps, list(callbacks))


@pytest.mark.parametrize("vector", [DummyVecEnv, SubprocVecEnv])
def test_ppo_trains_a_router_and_every_sub_environment_gets_the_better_prompt(db, tmp_path, vector):
    with scripted_model(player_and_proposer("careful now")) as model:
        env = VecNormalize(vector([partial(make_team, db.path, model.url)] * 2))
        train(env, 48, SpecialistImprovementCallback(20), CheckpointCallback(16, tmp_path))
        env.step([0, 0])
        env.close()
        make_team(db.path, model.url)
    assert count_episodes(db, "trial:none") == 50
    last = count_episodes(db)
    assert count_episodes(db, f"id>{last - 2} policy:specialist:hasty version:v2") == 2
    assert SpecialistRegistry(db.path).get("hasty").prompt == "careful now"


def test_the_remainder_of_the_count_is_kept(db, monkeypatch):
    passes = []
    monkeypatch.setattr(SpecialistFinetuner, "improve_all", lambda *_: passes.append(count_episodes(db)))
    with scripted_model(player_and_proposer("")) as model:
        train(DummyVecEnv([partial(make_team, db.path, model.url)] * 3), 24, SpecialistImprovementCallback(7))
    assert passes == [9, 15, 21]


def test_a_failed_pass_warns_and_training_goes_on():
    with pytest.warns(UserWarning, match="training goes on: the environment has no `registry`"):
        train(gymnasium.make("CartPole-v1"), 64, SpecialistImprovementCallback(1))
