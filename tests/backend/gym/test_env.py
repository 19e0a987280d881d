import subprocess
import sys

import gymnasium
import jsonschema
import numpy as np
import pytest
from gymnasium import spaces

from rollbook import Book, Refused, RollbookError, check_environment
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.envs.registry import local_env_factory
from rollbook.backend.gym.spaces import from_json, kept, layout_of, schema_of
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.jsontext import snapshot
from support.servers import serve_ours
from support.tools import play, played, read_jsonl

SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.Box(-1, 1, (2, 3)),
    spaces.Box(np.array([0, 5]), np.array([1, 9]), dtype=np.int16),
    spaces.MultiDiscrete([[2, 3], [4, 5]]),
    spaces.MultiBinary(3),
    spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Tuple([spaces.Box(0, 1, ()), spaces.Discrete(4)]))]),
]


class Echo(gymnasium.Env):
    """Shows the action that it got."""

    def __init__(self, space):
        self.action_space = self.observation_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return action, np.float32(1), True, False, {"is_success": np.True_}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("number", range(len(SPACES)))
def test_random_plays_every_kind_of_space(db, number):
    gymnasium.register(f"Echo{number}-v0", lambda: Echo(SPACES[number]))
    run = play(db, f"gym:Echo{number}-v0")
    assert (run.status, run.tally.errors, run.tally.mean) == ("finished", 0, 1)
    assert {episode.success for episode in find_episodes(db)} == {True}


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_value_comes_back_from_json_exactly(space):
    space.seed(0)
    layout = layout_of(schema_of(space, bounded=False))
    for value in (space.sample() for _ in range(20)):
        stored, flat = snapshot(kept(value)), spaces.flatten(space, value)
        jsonschema.validate(stored, schema_of(space, bounded=True))
        assert (spaces.flatten(space, from_json(space, stored)) == flat).all()
        assert (spaces.flatten(layout, from_json(layout, stored)) == flat).all()


@pytest.mark.parametrize("name", ["gym:FrozenLake-v1", "gym:Blackjack-v1", "gym:CartPole-v1"])
def test_it_conforms_and_plays_the_same_over_the_wire(db, name):
    check_environment(name)
    here = play(db, name, episodes=3)
    with serve_ours(local_env_factory(name)) as url:
        there = play(db, url, episodes=3)
    assert played(db, f"run:{here.id}") == played(db, f"run:{there.id}") != []


def test_the_rendering_is_kept_and_shows_the_player(db):
    play(db, "gym:FrozenLake-v1", episodes=1)
    [episode] = find_episodes(db)
    assert episode.steps[0].observation == {"observation": 0, "text": "[S]FFF\nFHFH\nFFFH\nHFFG"}
    assert (episode.env_spec.situation, episode.success) == (["observation"], None)


def test_a_time_limit_truncates(db):
    play(db, "gym:Pendulum-v1", episodes=1)
    [episode] = find_episodes(db)
    assert (episode.status, len(episode.steps)) == ("truncated", 200)
    assert (
        episode.steps[0].observation["observation"] == gymnasium.make("Pendulum-v1").reset(seed=0)[0].tolist()
    )


@pytest.mark.parametrize(
    "action", [{}, {"action": 4}, {"action": 1.5}, {"action": "1"}, {"action": [[1], 2]}]
)
def test_an_action_outside_the_space_is_refused(action):
    env = local_env_factory("gym:FrozenLake-v1")()
    env.reset(seed=0)
    with pytest.raises(Refused, match=r"Discrete\(4\)"):
        env.step(action)


def test_an_unknown_id_gets_a_suggestion(db):
    with pytest.raises(RollbookError, match="FrozenLake"):
        play(db, "gym:FrozenLak-v1")


def test_blackjack_exports_in_the_words_of_ours(db, tmp_path):
    play(db, "gym:Blackjack-v1", policy="optimal", episodes=1)
    with Book(db.path) as book:
        book.export(tmp_path / "sft.jsonl", "")
    system, state, answer = read_jsonl(tmp_path / "sft.jsonl")[0]["messages"][:3]
    total = gymnasium.make("Blackjack-v1").reset(seed=0)[0][0]
    assert Blackjack.spec.instructions in system["content"]
    assert f"(Total: {total})" in state["content"]
    assert answer["content"] in ("<answer>Hit</answer>", "<answer>Stick</answer>")


def test_the_extras_load_only_when_used_and_are_named_when_missing():
    program = """
import sys, rollbook
from rollbook.backend.envs.registry import local_env_factory
from rollbook.backend.policies.registry import make_policy
rollbook.Book
assert not {"torch", "gymnasium"} & set(sys.modules)
sys.modules["gymnasium"] = sys.modules["stable_baselines3"] = None
uses = "rollbook.RecordEpisodes", "local_env_factory('gym:X')()", "rollbook.RecordCallback", "make_policy('sb3:x', '')"
for use in uses:
    try:
        eval(use)
    except rollbook.RollbookError as error:
        print(str(error).split("the extra ")[1].split(",")[0])
"""
    done = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["'gym'"] * 2 + ["'sb3'"] * 2, done.stderr
