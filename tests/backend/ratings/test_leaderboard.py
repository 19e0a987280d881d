import json

from rollbook.backend.ratings.elo import START, catch_up, elo_update
from rollbook.backend.ratings.leaderboard import leaderboards
from rollbook.db import arenas
from rollbook.db.episodes import add_episodes
from rollbook.db.matches import MAX_OPPONENTS
from rollbook.db.queries import count_episodes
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
