import gzip
import random

import pytest

from rollbook.backend.review import compare, labels
from rollbook.backend.review.undo import describe_undone, undo_last
from rollbook.db.database import Database
from rollbook.db.derived.matches import arenas
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes, find_episodes, summaries
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.judgements.picks import picks_of, preferences
from rollbook.db.records import Judgement
from support.tools import ROOT, make_episode, rollbook


@pytest.fixture
def rivals(db):
    return add_episodes(db, [make_episode({}, {}, policy=name, instance="x", reward=0) for name in "abc"])


def state(db):
    return (
        [(episode.label, episode.marks) for episode in find_episodes(db)],
        [row["id"] for row in summaries(db, "tag:odd")],
        sorted(preferences(db, [1, 2, 3])),
    )


def test_undoing_every_act_in_turn_goes_back_through_every_earlier_state(db, rivals):
    chance, states = random.Random(0), []
    for number in range(80):
        before, (one, other) = state(db), chance.sample(rivals, 2)
        kind = chance.choice(["label", "mark", "tag", "pick", "bulk"])
        if kind == "pick":
            compare.pick(db, one, other, chance.choice([0, 0.5, 1]), "first", f"pick-{number}")
        elif kind == "bulk":
            labels.label_episodes(db, chance.choice(labels.LABELS), where="", reviewer="first")
        else:
            value = chance.choice(
                {"label": labels.LABELS, "mark": labels.MARKS, "tag": ["odd", "-odd"]}[kind]
            )
            said = Judgement(kind=kind, value=value, step=0 if kind == "mark" else None, reviewer="first")
            labels.record(db, said, ids=[one])
        states.append(before)
    for earlier in reversed(states):
        assert undo_last(db, "first")
        assert state(db) == earlier
    assert undo_last(db, "first") is None


def test_an_undo_that_is_sent_twice_takes_back_one_act_of_its_own_reviewer(db, rivals):
    for episode, reviewer in ((1, "first"), (2, "first"), (3, "second")):
        labels.label_episodes(db, "good", ids=[episode], reviewer=reviewer)
    assert undo_last(db, "first", "key") == undo_last(db, "first", "key")
    assert [episode.label for episode in find_episodes(db)] == ["good", None, "good"]


def test_a_replaced_pick_comes_back_with_its_match(db, rivals):
    compare.pick(db, 1, 2, 1.0, "first", "one")
    elo = arenas.current_elo(db, "toy/picks")
    compare.pick(db, 2, 1, 1.0, "first", "two")
    said = describe_undone(undo_last(db, "first"))
    assert said == "Undid the pick on episode 2. The pick before it stands again."
    assert (picks_of(db, 2), arenas.current_elo(db, "toy/picks")) == ([(1, "first", 0)], elo)


def test_acts_on_deleted_episodes_are_passed_over(db, rivals):
    labels.label_episodes(db, "good", ids=[3], reviewer="first")
    compare.pick(db, 1, 2, 1.0, "first", "one")
    compare.pick(db, 1, 2, 0.0, "first", "two")
    labels.label_episodes(db, "good", ids=[2], reviewer="first")
    delete_episodes(db, "id:2")
    assert [undo_last(db, "first").kind for _ in range(2)] == ["pick", "label"]
    assert (picks_of(db, 1), count_episodes(db, "label:good")) == ([], 0)


def test_removing_a_models_labels_spares_other_models_and_is_undone_by_whoever_did_it(db, rivals):
    for model, label in (("llm:small", "bad"), ("llm:large", "good")):
        labels.record(db, Judgement(kind="label", value=label, reviewer=model, source="model"), where="")
    assert labels.remove_model_labels(db, "id<3", model="llm:small", reviewer="first").episodes == 2
    assert [episode.label for episode in find_episodes(db)] == ["good", "good", "unsure"]
    assert undo_last(db, "llm:small") is None
    undo_last(db, "first")
    assert count_episodes(db, "label:unsure") == 3


def test_the_command_undoes_what_another_process_did(db, rivals, tmp_path):
    labels.label_episodes(db, "good", ids=[1], reviewer="first")
    labels.label_episodes(db, "bad", where="", reviewer="first")
    assert rollbook(tmp_path, "undo", "--reviewer", "first").stdout == "Undid the label bad on 3 episodes.\n"
    assert [episode.label for episode in find_episodes(db)] == ["good", None, None]
    assert "second has nothing to undo" in rollbook(tmp_path, "undo", "--reviewer", "second", code=1).stderr


def test_acts_that_the_first_release_stored_can_be_undone(tmp_path):
    released = ROOT / "tests" / "releases" / "0.1.0" / "rollbook.db.gz"
    (tmp_path / "old.db").write_bytes(gzip.decompress(released.read_bytes()))
    with Database(tmp_path / "old.db") as db:
        kinds = [undo_last(db, "first").kind for _ in range(5)]
        assert (kinds, undo_last(db, "first")) == (["note", "mark", "tag", "label", "pick"], None)
