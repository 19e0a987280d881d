import pytest

from benchmarks import sound_steps
from rollbook.backend.analysis.strategy import imitation_return
from rollbook.backend.envs.blackjack.odds import should_hit
from rollbook.backend.exporting.export import Export
from rollbook.backend.review import labels
from rollbook.backend.review.episodes import count_episodes, summaries
from rollbook.backend.review.replay import replay, replays
from rollbook.db.database import Database
from rollbook.db.derived.quality.estimation import analyse
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.records import Judgement, Step
from support.chats import answer, chat, user
from support.servers import serve_ours
from support.tools import make_episode, play, rollbook


def test_sound_steps_of_noisy_blackjack_are_nearly_optimal():
    _, won, sound = sound_steps.compare("blackjack", "noisy", 10_000, sound_steps.hand, imitation_return, 0)
    assert won < -0.06 < -0.053 < sound


def test_sound_steps_beat_won_episodes_on_ice_and_over_the_wire():
    lake = sound_steps.compare(
        "gym:FrozenLake-v1", "random", 1500, sound_steps.square, sound_steps.lake_return, 0
    )
    with serve_ours(sound_steps.Pig) as url:
        pig = sound_steps.compare(url, "random", 1000, sound_steps.pot, sound_steps.pig_return, 0)
    assert lake[2] > 2 * lake[1]
    assert pig[2] > pig[1]


@pytest.fixture(scope="module")
def hands(tmp_path_factory):
    with Database(tmp_path_factory.mktemp("hands") / "rollbook.db") as db:
        play(db, episodes=8000)
        yield db


def test_what_is_called_a_mistake_is_one_and_gives_a_pair(hands):
    pairs = list(Export(hands, "", "dpo", steps="sound").rows())
    right = [
        should_hit(*sound_steps.hand(p["prompt"][-1]["content"])) == ("Hit" in p["chosen"][0]["content"])
        for p in pairs
    ]
    assert len(pairs) > 500
    assert sum(right) / len(right) > 0.99


def test_luck_filters_compute_what_they_need_and_lead_the_suggested_order(hands):
    lucky = int(rollbook(hands.path.parent, "ls", "luck:lucky", "--count").stdout)
    assert 0 < lucky == count_episodes(hands, "success:true mistakes>0")
    assert (
        0
        < count_episodes(hands, "luck:unlucky")
        == count_episodes(hands, "luck:unlucky return:-1 mistakes:0")
    )
    first = replay(hands, next(summaries(hands, "sort:suggested"))["id"])
    mistake = next(step for step in first["step_quality"] if step["verdict"] == "mistake")
    assert (first["quality"]["luck"], mistake["cost"] > 0, mistake["visits"] >= 3) == ("lucky", True, True)


def test_a_reviewers_mark_wins_over_the_estimate(hands):
    wrong, right = (
        next(summaries(hands, f"steps:1 {where}"))["id"] for where in ("mistakes:1", "luck:unlucky")
    )
    for episode, mark in ((wrong, "keep"), (right, "skip")):
        labels.record(hands, Judgement(kind="mark", value=mark, step=0, reviewer="r"), ids=[episode])
    units = Export(hands, f"id:{wrong},{right}", steps="sound").selection.units()
    assert [unit.episodes[0].id for unit in units] == [wrong]


def one_step(at, move, reward, then="end", **fields):
    step = Step(observation={"at": at}, action={"move": move}, reward=reward)
    return make_episode(steps=[step], total_reward=reward, final_observation={"at": then}, **fields)


@pytest.mark.parametrize("status", ["truncated", "error"])
def test_an_episode_that_was_cut_off_is_not_taken_to_have_ended(db, status):
    kinds = [
        one_step("start", "on", 0, "goal", status=status),
        one_step("start", "quit", 1),
        one_step("goal", "take", 5),
    ]
    add_episodes(db, kinds * 10)
    analyse(db, "toy")
    assert replay(db, 2)["step_quality"][0]["cost"] == pytest.approx(4)


def test_the_same_seed_played_again_is_no_new_evidence(db):
    add_episodes(
        db, [one_step("s", move, n % 2, seed=n, instance=str(n)) for n in range(6) for move in "ab"] * 50
    )
    analyse(db, "toy")
    assert replay(db, 1)["step_quality"][0]["visits"] == 6


def test_a_user_can_say_which_fields_are_the_situation(db):
    steps = [
        Step(observation={"at": "s", "clock": n}, action={"move": n % 2}, reward=n % 2) for n in range(20)
    ]
    add_episodes(db, [make_episode(steps=[step], total_reward=step.reward) for step in steps])
    assert "nothing can be estimated" in str(analyse(db, "toy"))
    with pytest.raises(RollbookError, match="neither its situations nor its instance recur"):
        list(Export(db, "", steps="sound").rows())
    assert analyse(db, "toy", ["at"]).moves == analyse(db, "toy").moves == 2
    with pytest.raises(RollbookError, match="Did you mean 'clock'"):
        analyse(db, "toy", ["clok"])


def test_where_situations_do_not_recur_attempts_are_ranked(db):
    tries = [("x", 1), ("x", 4), ("x", 1), ("y", 9), ("y", 9), ("z", 5)]
    add_episodes(
        db,
        [chat(user("q"), answer(f"try {n}"), instance=i, total_reward=r) for n, (i, r) in enumerate(tries)],
    )
    assert [row["id"] for row in summaries(db, "rank:1")] == [5, 4, 2]
    assert replay(db, 2)["quality"] == {"mistakes": None, "luck": None, "advantage": 2, "rank": 1}
    assert [row["messages"][-1]["content"] for row in Export(db, "", steps="sound").rows()] == ["try 1"]


def test_after_a_first_batch_no_step_is_shown_as_sound_against_optimal_play(db):
    for policy in ("optimal", "stick-17", "noisy", "random"):
        play(db, policy=policy, episodes=250)
    analyse(db, "blackjack")
    optimal = []
    for episode in replays(db, range(1, 1001)):
        for step, quality in zip(episode["steps"], episode["step_quality"], strict=True):
            if quality["verdict"] == "sound":
                seen = step["observation"]
                hit = should_hit(seen["player_total"], seen["usable_ace"], seen["dealer_card"])
                optimal.append(hit == (step["action"]["action"] == "Hit"))
    assert optimal.count(False) == 0
    assert len(optimal) > 50


def test_the_only_action_that_was_tried_is_exported_but_not_called_sound(db):
    add_episodes(db, [one_step("s", "a", 1)] * 20)
    analyse(db, "toy")
    assert replay(db, 1)["step_quality"][0]["verdict"] == "unknown"
    assert len(list(Export(db, "id:1", steps="sound").rows())) == 1
    add_episodes(db, [one_step("s", "b", 0)] * 3)
    analyse(db, "toy")
    assert replay(db, 1)["step_quality"][0]["verdict"] == "sound"
