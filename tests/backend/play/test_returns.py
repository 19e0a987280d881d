"""A server that pays for every submission, as many hand-written ones do."""

import json
import re

import pytest

from rollbook import Book, collect_episode
from rollbook.backend.envs.profiles.apply import with_profile
from rollbook.backend.envs.profiles.files import starting_file
from rollbook.backend.play.checkpoints import resume
from rollbook.backend.play.forks import fork
from rollbook.backend.play.verify import verify
from rollbook.backend.review.episodes import apply_return_rule, find_episodes, get_episode
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import ProfileError, RollbookError
from rollbook.db.records import Step
from support.models import scripted_model
from support.payers import Payer, Quiz, Toss
from support.servers import serve_ours
from support.tools import make_episode, parse_profile, play, read_jsonl, rollbook

PLAYERS = """
right = lambda seen: {"answer": "right"}
wrong = lambda seen: {"answer": "wrong"}
late = lambda seen: {"answer": "right" if seen["tries"] == 4 else "wrong"}
"""
WARNING = "A loss earned more than a win on 3 tasks of quiz"


def profile(rule):
    return parse_profile(f'return = "{rule}"', "The profile")


def returns(db, where=""):
    return [episode.total_reward for episode in find_episodes(db, where)]


@pytest.fixture(scope="module")
def url():
    with serve_ours(Quiz) as address:
        yield address


@pytest.fixture
def run(db, url, tmp_path):
    (tmp_path / "players.py").write_text(PLAYERS)

    def run(player, *more, settings=None, episodes=3, code=0):
        if settings:
            (tmp_path / "mine.toml").write_text(settings)
            more = (*more, "--profile", "mine.toml")
        policy = f"python:players:{player}"
        return rollbook(tmp_path, "run", url, "--policy", policy, "--episodes", episodes, *more, code=code)

    return run


def answers(folder, *options):
    rollbook(folder, "export", "--where", "env:quiz", *options, "-o", "rows.jsonl")
    return read_jsonl(folder / "rows.jsonl")


def ratings(folder):
    lines = json.loads(rollbook(folder, "ratings", "--json").stdout)
    return {line["player"].rpartition(":")[2]: line["rating"] for line in lines}


def test_the_right_answer_outranks_five_wrong_ones_that_earn_more(db, run, tmp_path):
    assert WARNING not in run("right").stderr
    told = run("wrong").stderr
    assert re.search(rf"{WARNING}: episode [456] lost with 3.25, and episode [123] won with 1\.", told)
    pairs = answers(tmp_path, "--format", "dpo")
    assert [("right" in str(row["chosen"]), "wrong" in str(row["rejected"])) for row in pairs] == [
        (True, True)
    ] * 3
    best = answers(tmp_path, "--per-instance", 1)
    assert ["right" in row["messages"][-1]["content"] for row in best] == [True] * 3
    rated = ratings(tmp_path)
    assert rated["right"] > rated["wrong"]


def test_the_way_out_that_is_printed_puts_the_quick_answer_first(db, run, tmp_path):
    for player in ("late", "wrong", "right"):
        run(player)
    assert "`rollbook success env:quiz --return last`" in rollbook(tmp_path, "stats").stderr
    assert "9 episodes" in rollbook(tmp_path, "success", "env:quiz", "--return", "last").stdout
    assert returns(db) == [1] * 3 + [0.65] * 3 + [1] * 3
    assert WARNING not in rollbook(tmp_path, "stats").stderr
    assert [len(row["messages"]) for row in answers(tmp_path, "--per-instance", 1)] == [3] * 3
    rated = ratings(tmp_path)
    assert rated["right"] == pytest.approx(rated["late"]) and rated["late"] > rated["wrong"]
    assert verify(db).reproduced == 9


@pytest.mark.parametrize(("rule", "expected"), [("sum", 3.6), ("last", 1), ("max", 1), ("grade.score", 0.6)])
def test_a_played_return_equals_one_that_is_made_afterwards(db, run, rule, expected):
    run("late", settings=f'return = "{rule}"', episodes=1)
    run("late", episodes=1)
    apply_return_rule(db, rule, "run:2")
    played, remade = returns(db)
    assert played == remade == pytest.approx(expected)
    assert verify(db).reproduced == 2
    apply_return_rule(db, "sum", "")
    assert returns(db) == pytest.approx([3.6, 3.6])


def test_last_and_max_pass_over_steps_with_no_reward(db):
    for rule in ("sum", "last", "max"):
        play(
            db, "support.payers:Payer", episodes=1, profile=profile(rule), reset={"pay": [[-1, -4, -2, None]]}
        )
    assert returns(db) == [-7, -2, -1]


def test_episodes_meet_only_where_their_returns_are_made_alike(db, run, tmp_path):
    def matches():
        rollbook(tmp_path, "ratings")
        return len(returns(db, "arena:quiz"))

    run("right", settings='return = "last"')
    assert WARNING not in run("wrong").stderr
    assert matches() == 0
    apply_return_rule(db, "last", "run:2")
    assert matches() == 6
    apply_return_rule(db, "max", "run:2")
    assert matches() == 0


def test_a_success_rule_follows_the_new_return(db, run, tmp_path):
    run("wrong", settings='success = "return>=1"')
    assert len(returns(db, "success:true")) == 3
    with Book(db.path) as book:
        assert book.apply_return_rule("last", "run:1") == 3
    assert len(returns(db, "success:false")) == 3
    told = rollbook(tmp_path, "success", "--return", "grade.score", "--rule", "return:0").stdout
    assert "3 succeeded" in told


@pytest.mark.parametrize(("field", "found"), [("scor", "has no such field"), ("text", "which is no number")])
def test_a_field_with_no_number_stops_a_run_and_changes_nothing_stored(db, run, tmp_path, field, found):
    told = run("right", settings=f'return = "{field}"', episodes=500, code=1).stderr
    assert f"{found}. Choose one of: sum, last, max, tries, grade.score." in told
    assert set(returns(db)) == {None} and returns(db) == returns(db, "outcome:void")
    run("wrong")
    assert found in rollbook(tmp_path, "success", "run:2", "--return", field, code=1).stderr
    assert returns(db, "run:2") == [3.25] * 3


def test_a_model_that_never_reaches_the_grade_has_lost_and_is_not_void(db, run, url, tmp_path):
    run("right", settings='return = "grade.score"', episodes=1)
    run("wrong", "--max-steps", 2, settings='return = "grade.score"', episodes=1)
    assert returns(db, "outcome:unsolved") == [None]
    (tmp_path / "last.toml").write_text('return = "last"')
    with scripted_model(*['{"answer": "wrong"}'] * 2, "") as model:
        options = ("--policy", "llm:tiny", "--base-url", model.url, "--profile", "last.toml", "--episodes", 1)
        rollbook(tmp_path, "run", url, *options, code=1)
        run_by_field = [word.replace("last.toml", "mine.toml") for word in map(str, options)]
        rollbook(tmp_path, "run", url, *run_by_field, code=1)
    assert returns(db, "fault:answer -outcome:void") == [0.65, None]


def test_a_fork_and_a_resumed_game_keep_the_rule(db, run):
    run("wrong", episodes=1)
    apply_return_rule(db, "last", "")
    parent = get_episode(db, 1)
    fork(db, Quiz(), parent, 2).act({"answer": "right"})
    assert returns(db) == [0.65, 1]
    apply_return_rule(db, "sum", "")
    assert returns(db) == pytest.approx([3.25, 2.3])
    assert resume(Quiz(), [parent], {}, None, None).episodes[0].total_reward == 0.65


def test_collect_episode_follows_the_profile_of_its_environment():
    env = Payer()
    env.spec = with_profile(env.spec, profile("max"))
    assert collect_episode(env, None, lambda seen: {"go": 1}, pay=[[2, 5, 1]]).cumulative_reward == 5


def test_sum_gives_an_import_its_stated_return_back_even_after_an_export(db, tmp_path):
    steps = [Step(action={}, reward=reward) for reward in (3, 2)]
    only_total = [Step(action={})]
    add_episodes(
        db, [make_episode(steps=steps, total_reward=9), make_episode(steps=only_total, total_reward=7)]
    )
    for rule, expected in (("last", [2, 7]), ("max", [3, 7])):
        apply_return_rule(db, rule, "")
        assert returns(db) == expected
    rollbook(tmp_path, "export", "--where", "", "--format", "rollbook", "-o", "all.jsonl")
    with Book(tmp_path / "other.db") as book:
        book.import_file(tmp_path / "all.jsonl")
        book.apply_return_rule("sum")
        assert [
            (episode.total_reward, episode.meta.keys() - {"rollbook_origin"}) for episode in book.find()
        ] == [
            (9, set()),
            (7, set()),
        ]


def test_a_game_for_two_takes_no_rule(db):
    with pytest.raises(ProfileError, match="Leave return out"):
        with_profile(Toss.spec, profile("last"))
    play(db, "support.payers:Toss", episodes=1)
    for rule, where, fault in (
        ("last", "", "take no return rule"),
        (" ", "", "empty"),
        ("last", "run:9", "No episode"),
    ):
        with pytest.raises(RollbookError, match=fault):
            apply_return_rule(db, rule, where)


def test_a_profile_writes_the_setting_as_it_is_read():
    assert 'return = "last"' in starting_file(profile("last")).splitlines()
    with pytest.raises(ProfileError, match="Did you mean 'return'"):
        parse_profile('retrun = "last"', "The profile")


def test_those_that_keep_their_return_are_counted(db, tmp_path):
    play(db, "support.payers:Toss", episodes=1)
    play(db, "support.payers:Payer", episodes=2, reset={"pay": [[1, 2], ["nan", 2]]})
    told = rollbook(tmp_path, "success", "--return", "last").stdout
    assert told.startswith("Made the return of 1 episode by 'last'. 3 kept theirs: a grader or a match")
    assert set(returns(db, "run:2")) == {2, None}


def test_a_repair_is_judged_by_the_return_that_its_parent_was_given(db, run, tmp_path):
    run("wrong", settings='success = "return>=1"', episodes=1)
    apply_return_rule(db, "last", "")
    rollbook(tmp_path, "repair", "run:1", "--policy", "python:players:right")
    assert returns(db, "branch:repair success:true") == [1]
