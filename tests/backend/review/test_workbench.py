import pytest

from rollbook.backend.analysis.ratings.leaderboard import leaderboards
from rollbook.backend.exporting.export import Export
from rollbook.backend.review import compare, labels
from rollbook.db.derived.matches import arenas
from rollbook.db.episodes import deletion
from rollbook.db.episodes.queries import count_episodes, summaries
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.judgements.undo import undo_batch
from rollbook.db.records import Judgement
from rollbook.db.statistics.facets import facets
from support.chats import answer, chat, user
from support.tools import make_episode, play, rollbook


def say(db, episode, kind, value="", reviewer="a", **fields):
    return labels.record(db, Judgement(kind=kind, value=value, reviewer=reviewer, **fields), ids=[episode])


def test_tags_notes_and_disagreements_can_be_filtered(db):
    add_episodes(db, [make_episode({}) for _ in range(3)])
    for episode, tag in ((1, "flaky"), (2, "flaky"), (2, "-flaky")):
        say(db, episode, "tag", tag)
    say(db, 3, "note", note="Too Long", reviewer="b")
    for episode, reviewer, value in ((1, "a", "good"), (1, "b", "bad"), (2, "a", "good")):
        say(db, episode, "label", value, reviewer)
    say(db, 2, "label", "bad", "llm:tiny", source="model")
    expected = {
        "tag:flaky": [1],
        "-tag:flaky": [3, 2],
        "note:long": [3],
        "has:note": [3],
        "reviewer:b": [3, 1],
    }
    expected |= {"disagree:people": [1], "disagree:model": [2]}
    assert {where: [row["id"] for row in summaries(db, where)] for where in expected} == expected
    assert facets(db, "")["tag"] == [("flaky", 1)]


def test_a_mark_needs_a_step_that_exists(db):
    add_episodes(db, [make_episode({})])
    with pytest.raises(RollbookError, match="no step 2"):
        say(db, 1, "mark", "skip", step=1)


def test_a_pick_beats_the_returns_replaces_an_earlier_one_and_can_be_undone(db):
    tries = (("lucky", 5), ("sound", 1))
    add_episodes(
        db, [chat(user("q"), answer(name), policy=name, instance="x", total_reward=r) for name, r in tries]
    )

    def chosen():
        return next(Export(db, "", "dpo").rows())["chosen"][0]["content"]

    compare.pick(db, 1, 2, 1.0, "a", "first")
    compare.pick(db, 2, 1, 1.0, "a", "second")
    assert chosen() == "sound"
    assert [(s.player, s.elo, s.matches) for s in leaderboards(db)["toy/picks"]] == [
        ("sound", 1016, 1),
        ("lucky", 984, 1),
    ]
    undo_batch(db, "second")
    assert [s.player for s in leaderboards(db)["toy/picks"]] == ["lucky", "sound"]
    undo_batch(db, "first")
    assert (chosen(), list(leaderboards(db))) == ("lucky", ["toy"])


def test_deleting_a_run_leaves_the_ratings_of_a_database_that_never_had_it(db, tmp_path):
    for policy in ("optimal", "random"):
        play(db, policy=policy, episodes=50)
    before = arenas.current_elo(db, "blackjack")
    play(db, policy="noisy", episodes=50)
    with pytest.raises(RollbookError, match="Nothing was deleted"):
        deletion.delete_episodes(db, "run:3", expected=49)
    assert "Deleted 50 episodes" in rollbook(tmp_path, "delete", "--run", 3, "--yes").stdout
    assert (arenas.current_elo(db, "blackjack"), count_episodes(db), len(recent_runs(db))) == (before, 100, 2)
