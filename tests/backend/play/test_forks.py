import itertools

import pytest

from rollbook.backend.analysis.ratings.leaderboard import leaderboards
from rollbook.backend.core.environment import Refused, StepResult
from rollbook.backend.core.observations import Diverged
from rollbook.backend.core.policy import BadAnswer
from rollbook.backend.core.template import Template
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.exporting.export import Export
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.play import forks
from rollbook.backend.play.edits import edit_message
from rollbook.backend.play.origins import open_env, origins
from rollbook.backend.play.verify import verify
from rollbook.backend.policies.registry import make_policy
from rollbook.db import judgements
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.records import Judgement, Step
from support.chats import answer, chat, user
from support.games import Line, Seedless, lost_hand
from support.models import completion, scripted_model
from support.servers import serve_ours
from support.tools import play
from support.toys import Walk

STICK, LEFT, RIGHT = {"action": "Stick"}, {"move": "left"}, {"move": "right"}


def pair_of(db, *ids):
    [row] = Export(db, f"id:{','.join(map(str, ids))}", "dpo").rows()
    return row


def model(server):
    return make_policy("llm:tiny", "", ModelSettings(base_url=server.url, retries=0))


def said(episode):
    return [episode.messages[step.message].content for step in episode.steps]


def test_a_lost_hand_forked_at_its_mistake_is_a_dpo_pair(db):
    parent = lost_hand(db)
    last = len(parent.steps) - 1
    fork = forks.fork(db, Blackjack(), parent, last, "ada")
    with pytest.raises(Refused, match="was taken"):
        fork.act({"action": "Hit"})
    fork.act(STICK)
    child = get_episode(db, fork.stored)
    assert (child.parent, child.fork_step, child.run, child.policy) == (parent.id, last, None, "human:ada")
    assert (child.instance, child.family, child.task_key) == (parent.instance, parent.family, parent.task_key)
    row = pair_of(db, parent.id, child.id)
    for episode, side in ((child, "chosen"), (parent, "rejected")):
        [whole] = Export(db, f"id:{episode.id}", "messages").rows()
        assert whole["messages"] == row["prompt"] + row[side]
    assert row["chosen"][0]["content"] == "<answer>Stick</answer>"


def test_a_server_that_ignores_seeds_is_refused(db):
    with serve_ours(Seedless) as url:
        play(db, url, episodes=1)
        parent = get_episode(db, 1)
        assert origins(db, parent) == (url, "blackjack")
        with open_env(url) as env, pytest.raises(Diverged, match="ignore seeds"):
            forks.fork(db, env, parent, 0)
    assert count_episodes(db) == 1


def test_ignored_seeds_are_noticed_even_behind_an_equal_opening(db):
    luck = itertools.count()

    class Dice(Walk):
        def step(self, action):
            return StepResult({"rolled": next(luck)}, 1, done=True)

    with serve_ours(Dice) as url:
        play(db, url, episodes=1)
    with pytest.raises(Diverged, match="rolled"):
        forks.fork(db, Dice(), get_episode(db, 1), 0)


def test_only_standing_skips_on_shared_steps_carry_over(db):
    play(db, "support.toys:Walk", episodes=1, reset={"length": 4})
    for step, value in ((0, "skip"), (1, "skip"), (1, "none"), (2, "skip")):
        judgements.append(db, Judgement(kind="mark", value=value, step=step, reviewer="bo"), ids=[1])
    parent = get_episode(db, 1)
    assert origins(db, parent) == ()
    fork = forks.fork(db, Walk(), parent, 2)
    fork.act(LEFT if parent.steps[2].action == RIGHT else RIGHT)
    fork.finish()
    assert get_episode(db, fork.stored).marks == {0: "skip"}


def test_a_conversation_stays_whole_through_a_person_a_script_and_a_model(db):
    with scripted_model("So <answer>left</answer>", "unreadable", "<answer>left</answer>") as server:
        play(
            db,
            "support.toys:Walk",
            episodes=1,
            reset={"length": 5},
            policy="llm:tiny",
            model={"base_url": server.url},
        )
    parent = get_episode(db, 1)
    fork = forks.fork(db, Walk(), parent, 1)
    fork.act(RIGHT)
    fork.let_move(make_policy("random", "walk"))
    with scripted_model("nonsense", "Then <answer>right</answer>") as server:
        with pytest.raises(BadAnswer):
            fork.let_move(model(server))
        fork.let_move(model(server))
    fork.act(LEFT)
    child = get_episode(db, fork.stored)
    assert [message.role for message in child.messages] == ["system", *["user", "assistant"] * 5]
    assert [step.message for step in child.steps] == [2, 4, 6, 8, 10]
    assert all(step.action["move"] in text for step, text in zip(child.steps, said(child), strict=True))
    asked = [Template(child.env_spec).observation_text(step.observation) for step in child.steps]
    assert [message.content for message in child.messages[1::2]] == asked
    assert [m["content"] for m in server.requests[-1]["messages"]] == [m.content for m in child.messages[:8]]
    assert child.meta["continued_by"] == {"random": [2], "llm:tiny": [3]}
    assert [m["content"] for m in pair_of(db, 1, child.id)["prompt"]] == [
        m.content for m in parent.messages[:4]
    ]


def test_a_model_goes_on_from_a_parent_without_messages(db):
    play(db, "support.toys:Walk", episodes=1)
    parent = get_episode(db, 1)
    fork = forks.fork(db, Walk(), parent, 1)
    fork.act(LEFT if parent.steps[1].action == RIGHT else RIGHT)
    with scripted_model("Last <answer>left</answer>") as server:
        fork.let_move(model(server))
    assert len(server.requests[0]["messages"]) == 6
    assert said(get_episode(db, fork.stored))[2] == "Last <answer>left</answer>"


def test_one_call_of_a_turn_is_corrected_within_that_turn(db):
    with scripted_model(completion(calls=[("move", {"x": x}) for x in (1, 2, 9)])) as server:
        play(db, "support.games:Line", episodes=1, policy="llm:tiny", model={"base_url": server.url})
        fork = forks.fork(db, Line(), get_episode(db, 1), 1)
        fork.act({"type": "call_tool", "tool_name": "move", "arguments": {"x": 8}})
        fork.let_move(model(server))
    child = get_episode(db, fork.stored)
    calls = [call for message in child.messages for call in message.tool_calls]
    assert [call.arguments["x"] for call in calls] == [1, 8, 1]
    assert [(m.tool_call_id, m.content) for m in child.messages if m.role == "tool"] == [
        (calls[0].id, "at 1"),
        (calls[1].id, "at 9"),
    ]
    row = pair_of(db, 1, child.id)
    assert (len(row["prompt"]), len(row["chosen"][0]["tool_calls"])) == (2, 2)


def test_a_duel_is_forked_verified_and_not_rated(db):
    play(db, "code-duel", episodes=1, policy="wrong", opponent="sharp")
    [parent] = find_episodes(db, "seat:solver")
    fork = forks.fork(db, open_env("code-duel"), parent, 0)
    fork.act(make_policy("reference", "code-duel").start(parent.env_spec, 0)(parent.steps[0].observation))
    assert (parent.success, get_episode(db, fork.stored).success) == (False, True)
    assert pair_of(db, parent.id, fork.stored)
    assert verify(db).reproduced == 4
    assert {row.player for rows in leaderboards(db).values() for row in rows} == {"wrong", "sharp"}


def test_an_edited_chat_ends_at_the_edit_and_pairs(db):
    imported = chat(
        user("2+2?"), answer("4"), user("3+3?"), answer("7"), user("Sure?"), answer("Yes"), instance="sums"
    )
    imported.steps = [Step(action=step.action, message=step.message) for step in imported.steps]
    parent = get_episode(db, *add_episodes(db, [imported]))
    for text, reason in (("7", "as it was"), (" ", "empty")):
        with pytest.raises(RollbookError, match=reason):
            edit_message(db, parent, 1, answer(text))
    with pytest.raises(RollbookError, match="from 1 to 3"):
        edit_message(db, parent, 3, answer("6"))
    copy = get_episode(db, edit_message(db, parent, 1, answer("6")))
    assert (said(copy), len(copy.messages), copy.meta, copy.total_reward) == (
        ["4", "6"],
        4,
        {"edited": True},
        None,
    )
    row = pair_of(db, parent.id, copy.id)
    assert (len(row["prompt"]), row["chosen"][0]["content"], row["rejected"][0]["content"]) == (3, "6", "7")


def move(x):
    return {"type": "call_tool", "tool_name": "move", "arguments": {"x": x}}


def fork_of_a_models_game(db, env, reply, step=0):
    with scripted_model(reply) as server:
        target = f"{env.__module__}:{env.__name__}"
        play(db, target, episodes=1, policy="llm:tiny", model={"base_url": server.url})
    return forks.fork(db, env(), get_episode(db, 1), step)


@pytest.mark.parametrize("step", [0, 1])
def test_a_corrected_call_keeps_what_the_assistant_said_with_it(db, step):
    calls = [("move", {"x": 2}), ("move", {"x": 9})]
    reply = completion("I will move on.", calls=calls, reasoning_content="Ten is the goal.")
    fork = fork_of_a_models_game(db, Line, reply, step)
    fork.act(move(10))
    row = pair_of(db, 1, fork.stored)
    [chosen], [rejected] = row["chosen"], row["rejected"]
    assert chosen["tool_calls"][step]["function"]["arguments"] == {"x": 10}
    assert chosen | {"tool_calls": []} == rejected | {"tool_calls": []}
    assert chosen["content"] == "I will move on." and "Ten is the goal." in chosen.values()


@pytest.mark.parametrize(
    ("reply", "corrected"),
    [
        ("Let me see. <answer>left</answer> Done.", "Let me see. <answer>right</answer> Done."),
        ("With \\boxed{2} to go: \\boxed{left}", "With \\boxed{2} to go: <answer>right</answer>"),
        ('I choose {"move": "left"}', "I choose <answer>right</answer>"),
        ("left", "<answer>right</answer>"),
    ],
)
def test_a_corrected_answer_takes_the_old_ones_place_in_the_text(db, reply, corrected):
    fork = fork_of_a_models_game(db, Walk, reply)
    fork.act(RIGHT)
    fork.finish()
    assert pair_of(db, 1, fork.stored)["chosen"][0]["content"] == corrected


def test_the_words_of_a_correction_can_be_changed_but_not_to_another_answer(db):
    fork = fork_of_a_models_game(db, Walk, "Left looks best. <answer>left</answer>")
    with pytest.raises(Refused, match="would not be read as your action"):
        fork.act(RIGHT, forks.Words(text="Not <answer>left</answer>"))
    assert not fork.has_moved
    fork.act(RIGHT, forks.Words(text="Right looks best."))
    fork.act(LEFT)
    fork.finish()
    assert said(get_episode(db, fork.stored)) == [
        "Right looks best.\n<answer>right</answer>",
        "<answer>left</answer>",
    ]
