import pytest

from rollbook.backend.review.labels import label_episodes
from rollbook.db import judgements
from rollbook.db.episodes.queries import count_episodes, get_episode
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.judgements.undo import undo_batch
from rollbook.db.records import Judgement
from support.tools import make_episode


@pytest.fixture(autouse=True)
def _episodes(db):
    add_episodes(db, [make_episode({}), make_episode({})])


@pytest.mark.parametrize(
    ("votes", "effective"),
    [
        ("a:bad a:good", "good"),
        ("a:good a:none", None),
        ("a:good b:bad", "unsure"),
        ("a:good b:bad c:good", "good"),
        ("a:good b:bad b:none", "good"),
        ("model:bad", "bad"),
        ("a:good model:bad", "good"),
        ("model:bad a:good a:none", "bad"),
    ],
)
def test_the_effective_label(db, votes, effective):
    for reviewer, value in (vote.split(":") for vote in votes.split()):
        source = "model" if reviewer == "model" else "person"
        judgements.append(db, Judgement(kind="label", value=value, reviewer=reviewer, source=source), ids=[1])
    assert get_episode(db, 1).label == effective


def test_undo_brings_back_the_label_before_and_keeps_the_history(db):
    label_episodes(db, "bad", ids=[1])
    undo_batch(db, label_episodes(db, "good", where="").batch)
    assert [get_episode(db, n).label for n in (1, 2)] == ["bad", None]
    assert [(j.value, bool(j.undone_at)) for j in judgements.history(db, [1])[1]] == [
        ("bad", False),
        ("good", True),
    ]


def test_a_request_that_is_sent_again_late_changes_nothing(db):
    label_episodes(db, "bad", ids=[1], batch="first")
    label_episodes(db, "good", ids=[1], batch="second")
    label_episodes(db, "bad", ids=[1], batch="first")
    assert get_episode(db, 1).label == "good"


def test_one_wrong_id_labels_nothing(db):
    with pytest.raises(RollbookError, match="no episode 99"):
        label_episodes(db, "good", ids=[1, 99])
    assert count_episodes(db, "label:good") == 0
