from collections import Counter

import krippendorff
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook.backend.review.labels import label_episodes
from rollbook.backend.scoring.agreement import VERDICTS, measure_agreement, nominal_alpha
from rollbook.db import judgements
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.judgements.undo import undo_batch
from rollbook.db.records import Judgement
from support.tools import make_episode


@given(st.lists(st.lists(st.sampled_from(VERDICTS), max_size=5).map(tuple), max_size=30))
def test_alpha_is_that_of_the_krippendorff_package(episodes):
    alpha = nominal_alpha(Counter(episodes))
    paired = [labels for labels in episodes if len(labels) > 1]
    assert alpha.episodes == len(paired)
    if len({label for labels in paired for label in labels}) < 2:
        assert alpha.value is None
    else:
        counts = [[labels.count(label) for label in VERDICTS] for labels in episodes]
        expected = krippendorff.alpha(value_counts=counts, level_of_measurement="nominal")
        assert alpha.value == pytest.approx(expected)


def test_an_undefined_alpha_says_why():
    assert "no episode has labels from two" in nominal_alpha({("good",): 4}).describe()
    assert (
        "undefined on 4 episodes: every label is the same" in nominal_alpha({("good", "good"): 4}).describe()
    )


def test_only_current_labels_count_and_models_are_compared_with_the_effective_one(db):
    add_episodes(db, [make_episode({"word": "apple" if n else "pear"}) for n in range(4)])
    label_episodes(db, "good", ids=[1, 2, 3], reviewer="a")
    label_episodes(db, "bad", ids=[2], reviewer="a")
    label_episodes(db, "good", ids=[1, 2, 3], reviewer="b")
    label_episodes(db, "none", ids=[3], reviewer="b")
    undo_batch(db, label_episodes(db, "bad", where="", reviewer="b").batch)
    judgements.append(db, Judgement(kind="tag", value="flaky", reviewer="c"))
    judgements.append(db, Judgement(kind="label", value="good", reviewer="llm:m", source="model"))

    agreement = measure_agreement(db)
    assert agreement.alpha == nominal_alpha({("good", "good"): 1, ("bad", "good"): 1})
    assert (agreement.disputes, agreement.model_disputes) == (1, 1)
    assert agreement.busiest_first() == [
        ("llm:m", "model", {"good": 4}),
        ("a", "person", {"good": 2, "bad": 1}),
        ("b", "person", {"good": 2}),
    ]
    assert agreement.judges["llm:m"].confusion == {("good", "good"): 2, ("unsure", "good"): 1}
    assert "2 of 3 (66.7%)" in agreement.judges["llm:m"].describe()
    assert measure_agreement(db, "apple").alpha.episodes == 1
    assert "undefined" in measure_agreement(db, "id:4").judges["llm:m"].describe()
