import json
import re

import pytest

from rollbook.backend.analysis.ratings.leaderboard import leaderboards
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.db.derived.matches import arenas
from rollbook.db.derived.matches.catching_up import catch_up
from rollbook.db.derived.matches.elo import START, elo_update
from rollbook.db.derived.matches.pairing import MAX_OPPONENTS
from rollbook.db.episodes.deletion import delete_run
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.statistics import tallies
from support.tools import make_episode, play, rollbook


def match_count(db):
    catch_up(db)
    return sum(count for count, _ in arenas.arena_sizes(db).values())


def test_the_elo_update_reproduces_a_real_history(samples):
    setter = solver = START
    for row in json.loads((samples / "duel/training_history.json").read_text()):
        setter, solver = elo_update(setter, solver, float(row["outcome"] == "setter_wins"))
        assert (round(setter, 1), round(solver, 1)) == (row["setter_elo"], row["solver_elo"])


def test_the_higher_return_wins_and_an_error_is_no_match(db):
    add_episodes(db, [make_episode({}, policy="a", instance="x", reward=1)])
    add_episodes(
        db, [make_episode({}, policy="b", instance="x", reward=0), make_episode({}, policy="c", instance="y")]
    )
    add_episodes(db, [make_episode({}, policy="d", instance="x", status="error")])
    assert [(s.player, s.elo, s.matches) for s in leaderboards(db)["toy"]] == [("a", 1016, 1), ("b", 984, 1)]
    assert [(p.player, p.number, p.elo) for p in arenas.elo_history(db, "toy")] == [
        ("a", 1, 1016),
        ("b", 1, 984),
    ]
    assert count_episodes(db, "arena:toy player:a vs:b id:1") == count_episodes(db, "vs:b") == 1


def test_matches_grow_in_step_with_episodes(db):
    for policy in ("random", "noisy", "random"):
        play(db, policy=policy, episodes=5, attempts=20)
    assert match_count(db) == 100
    add_episodes(db, [make_episode({}, policy=f"p{n}", instance="x") for n in range(100)])
    assert match_count(db) - 100 <= 100 * MAX_OPPONENTS


def test_two_copies_of_a_policy_overlap_and_a_worse_one_does_not(db, tmp_path):
    play(db, policy="noisy", episodes=1000)
    play(db, policy="noisy", policy_name="copy", episodes=1000)
    play(db, policy="random", episodes=1000)
    one, other, worst = json.loads(rollbook(tmp_path, "ratings", "--json").stdout)
    assert (worst["player"], worst["matches"], worst["arena"]) == ("random", 2000, "blackjack")
    assert worst["high"] < one["low"] < other["high"]
    assert "Did you mean 'blackjack'" in rollbook(tmp_path, "ratings", "--arena", "blakjack", code=1).stderr


def standings(db):
    [board] = leaderboards(db).values()
    return [(s.player, s.matches, s.elo, s.low, s.high, s.returns) for s in board]


@pytest.fixture
def toss(db, monkeypatch):
    monkeypatch.setitem(ENVIRONMENTS.built_in, "toss", "support.payers:Toss")
    return lambda name="second", **plan: play(db, "toss", policy_name=name, **{"episodes": 7} | plan)


def test_a_repeated_duel_run_adds_no_match_and_narrows_no_interval(db, toss):
    toss()
    once, mean = standings(db), tallies.by_policy(db)["toss, tails", "second"]
    toss()
    assert standings(db) == once
    assert tallies.by_policy(db)["toss, tails", "second"].margin == mean.margin
    toss(seed=5, attempts=2)
    assert match_count(db) == 7 + 5 + 7


def test_a_player_that_meets_two_others_on_the_same_seeds_has_each_start_once(db, toss):
    toss("second")
    alone = arenas.returns(db, "toss")["random"]
    toss("third")
    both = arenas.returns(db, "toss")["random"]
    assert (both.scored, both.margin) == (14, alone.margin)


def test_a_repeat_takes_over_the_matches_of_a_deleted_duel_run(db, toss):
    toss()
    once = standings(db)
    toss()
    delete_run(db, 1, 14)
    assert standings(db) == once


def test_a_repeat_takes_over_the_matches_of_deleted_episodes(db):
    for policy in ("optimal", "random", "random"):
        play(db, policy=policy, episodes=5)
    delete_run(db, 2, 5)
    assert match_count(db) == 5


def test_the_leaderboard_names_each_players_seat(db, toss, tmp_path):
    toss()
    toss("second", seat="heads")
    toss("third")
    seats = {row["player"]: row["seat"] for row in json.loads(rollbook(tmp_path, "ratings", "--json").stdout)}
    assert seats == {"random": "heads, tails", "second": "heads, tails", "third": "tails"}
    assert re.search(r"player +seat.*third +tails", rollbook(tmp_path, "ratings").stdout, re.S | re.I)


def test_the_leaderboards_means_say_how_many_episodes_were_cut_off(db):
    for policy, status in (("a", "truncated"), ("b", "finished")):
        add_episodes(db, [make_episode({}, policy=policy, instance="x", status=status)])
    said = {standing.player: standing.returns.describe() for standing in leaderboards(db)["toy"]}
    assert said == {"a": "+1.000 (n = 1, 1 cut off)", "b": "+1.000 (n = 1)"}


def test_an_arena_with_too_many_players_does_not_hide_the_others(db, tmp_path):
    for policy in ("random", "optimal"):
        play(db, policy=policy)
    add_episodes(db, [make_episode({}, policy=f"p{n}", instance="x", reward=n) for n in range(501)])
    done = rollbook(tmp_path, "ratings", "--json")
    assert {row["arena"] for row in json.loads(done.stdout)} == {"blackjack"}
    assert "toy is left out. An arena is rated up to 500 players" in done.stderr
    assert "has 501" in rollbook(tmp_path, "ratings", "--arena", "toy", code=1).stderr
