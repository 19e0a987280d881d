"""What every environment and every policy must do. New registry lines are picked up by themselves."""

from contextlib import closing

import jsonschema
import pytest

from rollbook import EnvClient, SpecialistRegistry, check_environment, check_policy, collect_episode
from rollbook.backend.core.environment import Refused
from rollbook.backend.envs.registry import ENVIRONMENTS, env_factory, local_env_factory
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.play.forks import fork
from rollbook.backend.play.live_game import new_game
from rollbook.backend.play.origins import open_first, origins
from rollbook.backend.play.repair import Repairing, RepairPlan
from rollbook.backend.play.verify import verify
from rollbook.backend.policies.registry import POLICIES, make_policy, policy_names
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.episodes.success import apply_success_rule
from rollbook.db.records.profile import Profile
from support import by_hand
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


@pytest.fixture(params=by_hand.DIALECTS)
def hand_written(request):
    """The URL, the table and the profile of a server of each dialect."""
    with by_hand.serve_dialect(request.param) as (url, table):
        settings = by_hand.PROFILES.get(request.param)
        yield url, table, settings and Profile.model_validate(settings)


def sorter(style):
    """A model that reads nothing but its prompt."""

    def reply(request):
        said = request["messages"]
        turn = sum(message["role"] == "assistant" for message in said)
        return f"<answer>{by_hand.label_in(style, said[1]['content'], turn)}</answer>"

    return scripted_model(reply)


def test_each_dialect_passes_the_public_checks(hand_written):
    url, table, profile = hand_written
    factory = env_factory(url, profile=profile)
    with factory() as env:
        [field] = env.spec.action_schema["properties"]
        with pytest.raises(Refused):
            env.step({field: "spam"})
    assert table.count("/step") == 0
    check_environment(factory, lambda seen: {field: "work"}, seeds=[1])
    check_policy(lambda seen: {field: "spam"}, factory, seeds=[2])


def test_each_dialect_plays_every_task_and_ranks_quick_above_slow_above_wrong(db, hand_written):
    url, table, profile = hand_written
    for style in ("quick", "slow", "wrong"):
        with sorter(style) as model:
            plan = {"policy": f"llm:{style}", "model": {"base_url": model.url}, "profile": profile}
            play(db, url, task="all", episodes=3, concurrency=3, **plan)
        prompts = str(model.requests)
        assert all(goal in prompts for goal in by_hand.GOALS.values())
        assert not any(
            word in prompts for word in ("wanted", "ground_truth", "session_id", "env_id", "score")
        )
    episodes = list(find_episodes(db))
    assert sorted(
        (each.policy, each.task, each.status, each.success, each.total_reward) for each in episodes
    ) == [
        (f"llm:{style}", task, "finished", None, grade)
        for style, grade in (("quick", 1.0), ("slow", 0.5), ("wrong", 0.1))
        for task in sorted(by_hand.MESSAGES)
    ]
    assert {round(each.scores["rewards"].value, 6) for each in episodes} == {1.0, 1.8, 1.6}
    assert len({each.task_key for each in episodes}) == 3
    if not episodes[0].env_spec.dialect.reset.names.count("seed"):  # Only seeds are worth a replay.
        assert table.count("/step") + table.count("/act") == sum(len(each.steps) for each in episodes)


def test_each_dialect_can_be_verified_forked_repaired_and_played_by_a_person(db, hand_written):
    url, _, profile = hand_written
    with sorter("wrong") as model:
        play(db, url, task="hard", episodes=1, policy="llm:m", model={"base_url": model.url}, profile=profile)
    apply_success_rule(db, "return>=0.7", "")
    assert verify(db).reproduced == 1
    parent = get_episode(db, 1)
    [field] = parent.steps[0].action
    with closing(open_first(origins(db, parent), profile)) as env:
        fork(db, env, parent, 1).act({field: "urgent"})
        new_game(db, env, task="medium", profile=profile).act({field: "work"})
    assert [each.total_reward for each in find_episodes(db)] == [0.1, 0.75, 1.0]
    with sorter("quick") as model:
        plan = RepairPlan(policy="llm:teacher", model={"base_url": model.url})
        job = Repairing(db, "id:1", plan)
        job.run()
    assert job.found.diagnosed[1].step is not None
    assert count_episodes(db, "parent:1 policy:llm:teacher return>=0.7")


def test_each_dialect_is_collected_from_python(hand_written):
    url, _, profile = hand_written
    with EnvClient(url, dialect=profile and profile.dialect) as client:
        [field] = client.spec.action_schema["properties"]
        collected = collect_episode(client, "medium", lambda seen: {field: by_hand.right_label(seen)})
    assert (len(collected.steps), collected.final_score) == (1, 1.0)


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
