"""What every environment and every policy must do. New registry lines are picked up by themselves."""

import jsonschema
import pytest

from rollbook import SpecialistRegistry, check_environment, check_policy
from rollbook.backend.core.environment import Refused
from rollbook.backend.envs.registry import ENVIRONMENTS, local_env_factory
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.policies.registry import POLICIES, make_policy, policy_names
from rollbook.db.episodes.queries import find_episodes
from support.models import scripted_model
from support.servers import serve_ours
from support.specialists import player_and_proposer
from support.tools import play, played

PAIRS = [(env, policy) for env in ENVIRONMENTS.names() for policy in policy_names(env)]


@pytest.mark.parametrize(("env", "policy"), PAIRS)
def test_a_seed_gives_the_same_valid_episodes_here_and_over_the_wire(db, env, policy):
    here = play(db, env, policy=policy, episodes=3, seed=5)
    with serve_ours(local_env_factory(env)) as url:
        there = play(db, url, policy=policy, episodes=3, seed=5, concurrency=2)
    assert (here.status, here.tally.errors, here.tally.episodes) == ("finished", 0, 3)
    assert played(db, f"run:{here.id}") == played(db, f"run:{there.id}")
    for episode in find_episodes(db, f"run:{here.id}"):
        for step in episode.steps:
            jsonschema.validate(step.action, episode.env_spec.action_schema)
            jsonschema.validate(step.observation, episode.env_spec.observation_schema)


@pytest.mark.parametrize("name", ENVIRONMENTS.names())
def test_misuse_is_refused(name):
    env = local_env_factory(name)()
    for misuse in (lambda: env.step({}), lambda: env.reset(task_id="no such"), lambda: env.reset(bogus=1)):
        with pytest.raises(Refused):
            misuse()
    env.reset(seed=1)
    with pytest.raises(Refused):
        env.step({"bogus": 1})


@pytest.mark.parametrize(("env", "policy"), PAIRS)
def test_the_public_checks_pass(env, policy):
    check_environment(env, make_policy(policy, env), seeds=[1])
    check_policy(make_policy(policy, env), env, seeds=[2])


def stick(observation):
    return {"action": "Stick"}


@pytest.fixture(params=["random", "optimal", *(name for name in POLICIES.names() if name.endswith(":"))])
def kind(request, db, tmp_path):
    """The plan for one policy of each kind at Blackjack. A newly registered kind fails until it is set up here."""
    if request.param == "sb3:":
        import gymnasium
        from stable_baselines3 import A2C

        env = gymnasium.wrappers.FlattenObservation(gymnasium.make("Blackjack-v1"))
        A2C("MlpPolicy", env, seed=0).save(tmp_path / "model")
    names = {
        "llm:": "tiny",
        "specialist:": "cards",
        "python:": f"{__name__}:stick",
        "sb3:": tmp_path / "model",
    }
    with scripted_model(player_and_proposer("")) as model:
        SpecialistRegistry(db.path, model="tiny", base_url=model.url).add("cards", "careful")
        name = f"{request.param}{names[request.param]}" if request.param.endswith(":") else request.param
        yield {"policy": name, "model": {"base_url": model.url, "model": "tiny"}}


def test_every_kind_of_policy_passes_the_public_check(db, kind):
    check_policy(make_policy(kind["policy"], "blackjack", ModelSettings(**kind["model"]), db), "blackjack")


def test_every_kind_of_policy_plays_the_same_games_alone_and_in_threads(db, kind):
    games = []
    for concurrency in (1, 4):
        run = play(db, episodes=8, seed=5, concurrency=concurrency, **kind)
        assert (run.status, run.tally.errors, run.tally.episodes) == ("finished", 0, 8)
        episodes = find_episodes(db, f"run:{run.id}")
        games.append({each.seed: (each.policy, each.steps, each.total_reward) for each in episodes})
    assert games[0] == games[1]
