import pytest

from rollbook.backend.play.verify import verify
from rollbook.backend.review import episodes
from rollbook.backend.review.label_files import LabelFile
from rollbook.backend.review.labels import label_episodes
from rollbook.backend.scoring.agreement import measure_agreement
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Score
from support.tools import make_episode, play

ESTIMATED = "mistakes>=0"
WAYS_IN = {
    "find": lambda db: list(episodes.find_episodes(db, ESTIMATED)),
    "count": lambda db: episodes.count_episodes(db, ESTIMATED),
    "list": lambda db: list(episodes.summaries(db, ESTIMATED)),
    "breakdown": lambda db: episodes.breakdown(db, ESTIMATED)["facets"],
    "delete": lambda db: episodes.delete_episodes(db, ESTIMATED),
    "label": lambda db: label_episodes(db, "bad", where=ESTIMATED).episodes,
    "label file": lambda db: list(LabelFile(db, ESTIMATED).chunks()),
    "agreement": lambda db: measure_agreement(db, ESTIMATED).patterns,
    "verify": lambda db: verify(db, ESTIMATED).reproduced,
}


@pytest.mark.parametrize("way_in", WAYS_IN)
def test_a_filter_on_estimates_needs_nothing_done_first(db, way_in):
    play(db, episodes=300)
    for reviewer in ("first", "second"):
        label_episodes(db, "good", where="", reviewer=reviewer)
    assert WAYS_IN[way_in](db)


def test_a_rule_counts_the_unjudged_among_those_that_it_was_applied_to(db):
    scored = make_episode({}, success=False, scores={"grade": Score(value=1)})
    add_episodes(db, [scored, make_episode({}, success=False), make_episode({}, success=True)])
    said = episodes.judge_by_rule(db, "score.grade>=1", "success:false")
    assert said == "Judged 1 episode: 1 succeeded. Left unjudged, for lack of the rule's score: 1."
