"""An episode is solved, unsolved, unjudged or void, and every figure goes by that."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from rollbook import Book
from rollbook.backend.analysis.comparison import compare
from rollbook.backend.analysis.ratings.leaderboard import leaderboards
from rollbook.backend.analysis.tasks import task_stats
from rollbook.backend.core.policy import BadAnswer
from rollbook.backend.formats.conversation import chat_episode
from rollbook.backend.play.bookkeeping import end_by_policy
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes, find_episodes, summaries
from rollbook.db.episodes.scores import store_scores
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.episodes.success import apply_success_rule
from rollbook.db.records import EnvSpec, Message, Score
from rollbook.db.records.facts import is_overflow
from rollbook.db.statistics import tallies
from rollbook.db.upkeep.integrity import out_of_step
from support.models import completion, scripted_model
from support.sums import write_sums
from support.tools import make_episode, play, rollbook

OVERFLOW = "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens."
FAILURES = {
    "cut off": completion("Let me think about", finish_reason="length"),
    "silent": completion(""),
    "overflowing": (400, {"error": {"message": OVERFLOW, "code": "context_length_exceeded"}}),
}


def solving(count, otherwise):
    def reply(request):
        question = next(said["content"] for said in request["messages"] if said["role"] == "user")
        first, second = map(int, re.findall(r"\d+", question)[:2])
        return str(first + second) if first * 3 % 10 < count else otherwise

    return reply


def run_sums(folder, name, reply):
    with scripted_model(reply) as model:
        player = "--policy", f"llm:{name}", "--base-url", model.url, "--concurrency", 1
        return rollbook(folder, "run", write_sums(folder / "sums.csv", 10), "--grader", "number", *player)


def outcomes(db, where=""):
    return [line["outcome"] for line in summaries(db, f"{where} sort:id-asc")]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def chat(question, finish_reason="stop", **fields):
    answer = {"role": "assistant", "content": "So.", "finish_reason": finish_reason}
    return {"messages": [{"role": "user", "content": question}, answer], **fields}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_model_that_fails_on_7_of_10_tasks_solves_30_percent_and_loses_to_one_that_solves_8(
    db, tmp_path, failure
):
    run_sums(tmp_path, "failing", solving(3, FAILURES[failure]))
    run_sums(tmp_path, "steady", solving(8, "-1"))
    failing, steady = json.loads(rollbook(tmp_path, "stats", "--by", "policy", "--json").stdout)
    assert (failing["success_rate"], failing["mean_return"], steady["success_rate"]) == (0.3, 0.3, 0.8)
    assert (failing["own_failures"], failing["void"], steady["own_failures"]) == (7, 0, 0)
    assert [line["prompt"][:7] for line in summaries(db, "outcome:own-failure")] == ["What is"] * 7
    assert compare(db, "run:1", "run:2").difference.value == 0.5
    assert [standing.player for standing in leaderboards(db)["sums"]] == ["llm:steady", "llm:failing"]


def test_a_fault_of_the_endpoint_is_void_and_counted_beside_the_rate(db, tmp_path):
    ran = run_sums(tmp_path, "unlucky", solving(8, (400, {"error": {"message": "The shard is gone."}})))
    assert "(n = 8, 2 void)" in ran.stdout and "outcome:void" in ran.stderr
    [stats] = task_stats(db)
    assert (stats.success.value, stats.void, stats.own_failures) == (1, 2, 0)
    assert count_episodes(db, "outcome:void") == 2
    assert re.search(r"all +10 +2 +0 +10 +100.0%", rollbook(tmp_path, "stats").stdout)


def test_hands_that_reach_the_step_limit_are_in_the_rate_as_they_are_in_the_mean(db):
    run = play(db, episodes=200, max_steps=1)
    [stats] = task_stats(db)
    assert stats.own_failures == run.tally.truncated == 59
    assert stats.success.value == count_episodes(db, "success:true") / 200
    assert stats.returns.value == run.tally.mean


def test_a_model_that_never_answers_beats_nobody_where_losing_costs_something(db):
    play(db, policy="random", episodes=8)
    with scripted_model("Hmm.") as model:
        play(db, policy="llm:mute", episodes=8, model={"base_url": model.url})
    assert set(outcomes(db, "run:2")) == {"unsolved"}
    found = compare(db, "run:1", "run:2")
    assert found.better == 0 and found.worse > 0
    assert leaderboards(db)["blackjack"][0].player == "random"
    assert tallies.by_policy(db)["blackjack", "llm:mute"].mean == -1


def test_a_forfeit_is_no_changed_reward(db, tmp_path):
    with scripted_model('{"action": "hit"}', "Hmm.") as model:
        play(db, policy="llm:mute", episodes=4, model={"base_url": model.url})
    run_sums(tmp_path, "failing", solving(3, FAILURES["cut off"]))
    assert "4 reproduced, 0 changed, 10 not replayed." in rollbook(tmp_path, "verify").stdout


def test_only_the_seat_that_failed_to_answer_has_lost(db):

    seats = [make_episode({}, seat=seat, success=None) for seat in ("x", "o")]
    end_by_policy(seats, seats[1], BadAnswer("No readable reply."))
    add_episodes(db, [*seats, make_episode({}, seat="x", success=True)])
    assert outcomes(db) == ["void", "unsolved", "solved"]


def test_a_step_limit_is_a_loss_only_once_the_environment_has_given_a_verdict(db):
    add_episodes(db, [make_episode({}, env=env, status="truncated") for env in ("maze", "pole")])
    assert outcomes(db) == ["unjudged", "unjudged"]
    add_episodes(db, [make_episode({}, env="maze", success=True), make_episode({}, env="maze")])
    assert outcomes(db) == ["unsolved", "unjudged", "solved", "unjudged"]
    add_episodes(db, [make_episode({}, env_spec=EnvSpec(name="maze", version="2"), status="truncated")])
    assert outcomes(db)[-1] == "unsolved"
    assert out_of_step(db) == []


def test_one_files_verdicts_make_no_losses_in_another(db, tmp_path):
    with Book(db.path) as book:
        book.import_file(
            write_rows(tmp_path / "a.jsonl", [chat("A?", success=True), chat("B?", "length")]), name="x"
        )
        book.import_file(write_rows(tmp_path / "b.jsonl", [chat("C?"), chat("D?", "length")]), name="x")
    assert outcomes(db) == ["solved", "unsolved", "unjudged", "unjudged"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (OVERFLOW, True),
        ("prompt is too long: 210000 tokens > 200000 maximum", True),
        ("Your input exceeds the context window of this model.", True),
        ("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).", True),
        ("the request exceeds the available context size, try increasing it", True),
        ("The decoder prompt (length 9000) is longer than the maximum model length of 8192.", True),
        ("litellm.ContextWindowExceededError", True),
        ("context deadline exceeded", False),
        ("Rate limit exceeded: 30000 tokens per minute.", False),
        ("The server read only 2,050 tokens of a prompt of over 20,000. Raise OLLAMA_CONTEXT_LENGTH.", False),
    ],
)
def test_an_overflow_is_told_from_other_refusals(message, expected):
    assert is_overflow(message) == expected


def test_an_overflow_that_another_tool_logged_is_the_models_own_failure(db):
    failed = chat_episode([Message(role="user", content="A?")], status="error", error=OVERFLOW)
    add_episodes(db, [failed, chat_episode([Message(role="user", content="B?")], success=True)])
    assert outcomes(db) == ["unsolved", "solved"]
    assert out_of_step(db) == []


def test_every_mean_gives_each_task_the_same_weight(db):
    wins = [make_episode({}, instance="easy", success=True, attempt=n) for n in range(9)]
    add_episodes(db, [*wins, make_episode({}, instance="hard", success=False, reward=0)])
    assert tallies.by_policy(db)["toy", "script"].mean == task_stats(db)[0].returns.value == 0.5


def test_a_rule_follows_a_regraded_score_and_waits_for_a_missing_one(db):
    scores = [{"ok": Score(value=0)}, {"ok": Score(value=None)}, {}]
    add_episodes(db, [make_episode({}, scores=each) for each in scores])
    apply_success_rule(db, "score.ok>=1", "")
    assert outcomes(db) == ["unsolved", "unjudged", "unjudged"]
    store_scores(db, [(1, "ok", Score(value=1)), (3, "ok", Score(value=0))])
    assert outcomes(db) == ["solved", "unjudged", "unsolved"]
    assert count_episodes(db, "success:true") == 1


def test_a_rule_never_passes_a_missing_answer_or_judges_a_void_try(db):
    add_episodes(db, [make_episode({}, status="error", fault=fault) for fault in ("answer", "environment")])
    assert apply_success_rule(db, "return>=1", "") == (0, 1, 0)
    assert outcomes(db) == ["unsolved", "void"]


def test_a_rule_leaves_the_users_columns_and_the_files_verdict_alone(db, tmp_path):
    own = {"success_rule": "all tests pass", "env_success": True}
    with Book(db.path) as book:
        book.import_file(write_rows(tmp_path / "a.jsonl", [chat("A?", success=True, reward=0, **own)]))
        book.apply_success_rule("return>=1")
        ruled = book.get(1)
        assert (ruled.success, ruled.env_success, ruled.success_rule) == (
            False,
            True,
            "return>=1",
        )
        assert ruled.meta.items() >= own.items()
        book.export(tmp_path / "all.jsonl", "", format="rollbook")
    with Book(tmp_path / "other.db") as book:
        book.import_file(tmp_path / "all.jsonl")
        assert book.get(1).success is False
        book.apply_success_rule(None)
        assert book.get(1).success is True and book.get(1).meta.items() >= own.items()


def test_an_export_of_version_2_keeps_its_rule_apart_from_the_verdict(db, tmp_path):
    episode = make_episode({}, success=True, meta={"success_rule": "return>=1", "env_success": False})
    with Book(db.path) as book:
        book.import_file(
            write_rows(tmp_path / "old.jsonl", [{"rollbook": 2, "episode": episode.model_dump_json()}])
        )
        assert book.get(1).success is True and "success_rule" not in book.get(1).meta
        book.apply_success_rule(None)
        assert book.get(1).success is False


def test_the_best_rank_goes_to_a_winner_that_takes_a_deleted_ones_place(db):
    add_episodes(db, [make_episode({}, instance="a", reward=reward) for reward in (0, 1)])
    assert [episode.id for episode in find_episodes(db, "rank:1")] == [2]
    delete_episodes(db, "id:2")
    add_episodes(db, [make_episode({}, instance="a", reward=1)])
    assert [episode.id for episode in find_episodes(db, "rank:1")] == [3]


def test_success_comes_before_return_in_ranks_matches_and_comparisons(db):
    for task in "abcdefgh":
        add_episodes(db, [make_episode({}, instance=task, policy="wrong", reward=3.25, success=False)])
        add_episodes(db, [make_episode({}, instance=task, policy="right", reward=1, success=True)])
    assert {episode.policy for episode in find_episodes(db, "rank:1")} == {"right"}
    assert leaderboards(db)["toy"][0].player == "right"
    assert compare(db, "policy:wrong", "policy:right").verdict() == "B is better than A."
    apply_success_rule(db, "return>2", "")
    assert count_episodes(db, "player:wrong vs:right") == 8
    assert leaderboards(db)["toy"][0].player == "wrong"
    assert out_of_step(db) == []


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("search index", "INSERT INTO episode_text (rowid, text) VALUES (1, 'stray')"),
        ("calls and findings", "DELETE FROM call"),
        ("labels", "UPDATE episode SET marks = '{}' WHERE id = 1"),
        ("outcomes", "UPDATE episode SET success = NOT success WHERE id = 1; DELETE FROM episode_change"),
        ("counts", "UPDATE facet SET episodes = episodes + 1"),
        ("means", "UPDATE tally SET void = 3"),
        ("means", "DELETE FROM mean"),
        ("matches", "DELETE FROM match WHERE id = 1"),
        ("matches", "UPDATE rating SET elo = 0"),
        ("estimates of moves", "INSERT INTO quality (id) VALUES (999)"),
    ],
)
def test_the_doctor_finds_and_rebuilds_each_derived_thing(db, tmp_path, name, spoil):
    for policy in ("scripted-hasty", "scripted-careful"):
        rollbook(tmp_path, "run", "shop", "--policy", policy, "--episodes", 3, "--skip-check")
    before = list(summaries(db))
    with closing(sqlite3.connect(db.path)) as connection:
        connection.executescript(spoil)
    assert f"{name}: " in rollbook(tmp_path, "doctor", code=1).stdout
    assert "is whole" in rollbook(tmp_path, "doctor", "--rebuild").stdout
    assert list(summaries(db)) == before


@pytest.mark.parametrize("failure", FAILURES)
def test_retrying_errors_plays_the_void_again_and_leaves_own_failures_as_losses(tmp_path, failure):
    solved = 3

    def reply(request):
        if len(model.requests) == 1:
            return 400, {"error": {"message": "The request is not valid."}}
        return solving(solved, FAILURES[failure])(request)

    def figures():
        [row] = json.loads(rollbook(tmp_path, "stats", "run:1", "--json").stdout)
        return row["success_rate"], row["own_failures"], row["void"]

    with scripted_model(reply) as model:
        player = "--policy", "llm:failing", "--base-url", model.url, "--concurrency", 1, "--skip-check"
        rollbook(tmp_path, "run", write_sums(tmp_path / "sums.csv", 10), "--grader", "number", *player)
        assert figures()[2] == 1
        solved = 10
        rollbook(tmp_path, "run", "--resume", 1, "--retry-errors")
    assert figures() == (0.3, 7, 0)


def test_own_failures_alone_make_no_rate_while_the_answers_wait_for_their_score(tmp_path):
    run_sums(tmp_path, "steady", solving(8, "-1"))
    run_sums(tmp_path, "failing", solving(3, FAILURES["cut off"]))
    rollbook(tmp_path, "grade", "run:1", "--grader", "number", "--score", "part")
    said = rollbook(tmp_path, "success", "--rule", "score.part>=1").stdout
    assert said == "Judged 17 episodes: 8 succeeded. Left unjudged, for lack of the rule's score: 3.\n"

    def figures():
        rows = json.loads(rollbook(tmp_path, "stats", "--by", "run", "--json").stdout)
        return [(row["success_rate"], row["own_failures"], row["unjudged"]) for row in rows]

    assert figures() == [(0.8, 0, 0), (None, 7, 3)]
    assert "no success rate: 3" in rollbook(tmp_path, "stats").stderr
    rollbook(tmp_path, "grade", "run:2", "--grader", "number", "--score", "part")
    assert figures() == [(0.8, 0, 0), (0.3, 7, 0)]


def test_a_judge_is_not_paid_for_an_episode_that_ended_before_any_answer(db, tmp_path):
    run_sums(tmp_path, "unlucky", solving(8, (400, {"error": {"message": "The shard is gone."}})))
    with scripted_model('{"reason": "It adds up.", "label": "good"}') as model:
        judge = "--model", "llm:judge", "--base-url", model.url, "--rubric", "A right sum is good."
        said = rollbook(tmp_path, "judge", *judge)
    assert (len(model.requests), count_episodes(db, "label:good")) == (8, 8)
    assert "before any answer" in said.stdout + said.stderr
