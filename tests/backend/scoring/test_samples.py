"""A rubric's sample outlives changes to the episodes, and its corrected figures stay true."""

import random

import pytest

from rollbook.backend.analysis import correction
from rollbook.backend.review.answers import record_answer
from rollbook.backend.review.episodes import delete_episodes
from rollbook.backend.scoring.rubric_report import rubric_report
from rollbook.backend.scoring.rubrics import Question, Rubric, save_rubric
from rollbook.backend.scoring.samples import SAMPLES, current_sample, draw_sample
from rollbook.db import judgements
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import Judgement
from support.tools import make_episode, rollbook


@pytest.fixture
def rubric(db):
    return save_rubric(db, Rubric(name="shop", questions=[Question(name="done", text="Is it done?")]))


def add_judged(db, count):
    """The judge says yes to all."""
    ids = add_episodes(db, [make_episode({}) for _ in range(count)])
    said = Judgement(
        kind="answer", rubric="shop@1", question="done", value="yes", reviewer="llm:tiny", source="model"
    )
    judgements.append(db, said, ids=ids)


def people_say(db, value, ids):
    for number in ids:
        record_answer(db, number, "shop", "done", value, reviewer="first")


def corrected(db, rubric, where=""):
    return rubric_report(db, rubric, where).questions[0].corrected("yes").value


def test_drawing_more_after_a_deletion_keeps_the_answered_sample(db, rubric):
    add_judged(db, 100)
    gone, *kept = draw_sample(db, rubric, "", 20).drawn
    people_say(db, "yes", kept)
    delete_episodes(db, f"id:{gone}", 1)
    said = rollbook(db.path.parent, "rubric", "shop", "--draw", 5).stdout
    assert "The sample holds 24 of 99 episodes." in said
    assert current_sample(db, rubric).drawn[:19] == kept
    assert corrected(db, rubric) == 1


def test_later_episodes_count_by_their_number_once_enough_of_them_are_answered(db, rubric):
    add_judged(db, 50)
    people_say(db, "yes", first := draw_sample(db, rubric, "", 30).drawn)
    add_judged(db, 150)
    drawn = draw_sample(db, rubric, "", 12).drawn
    assert drawn[:30] == first and min(drawn[30:]) > 50
    people_say(db, "no", drawn[30:33])
    assert corrected(db, rubric) == 1
    assert "leave out 150 judged episodes" in rubric_report(db, rubric).caveat
    people_say(db, "no", drawn[33:])
    # Pooled, the 42 answers would say 71%.
    assert corrected(db, rubric) == pytest.approx(0.25)
    assert rubric_report(db, rubric).caveat == ""


def test_a_few_later_episodes_are_all_drawn_and_then_covered(db, rubric):
    add_judged(db, 98)
    people_say(db, "yes", draw_sample(db, rubric, "", 10).drawn)
    add_judged(db, 2)
    assert {99, 100} <= set(draw_sample(db, rubric, "", 5).drawn)
    people_say(db, "no", [99, 100])
    assert corrected(db, rubric) == pytest.approx(0.98)


def test_drawing_from_a_narrower_filter_keeps_the_sample_and_does_not_tilt_it(db, rubric):
    add_judged(db, 200)
    first = draw_sample(db, rubric, "", 40).drawn
    drawn = draw_sample(db, rubric, "id<=40", 40).drawn
    assert set(drawn) == {*first, *range(1, 41)}
    people_say(db, "yes", range(1, 41))
    people_say(db, "no", [number for number in drawn if number > 40])
    assert (corrected(db, rubric), corrected(db, rubric, "id<=40")) == (pytest.approx(0.2), 1)


def test_a_sample_of_the_last_release_is_added_to(db, rubric):
    add_judged(db, 30)
    SAMPLES.save(db, "shop", {"where": "", "ranges": [(1, 9), (11, 30)], "drawn": [4, 17]})
    sample = draw_sample(db, rubric, "", 3)
    assert (sample.drawn[:2], len(sample.strata), count_episodes(db, "drawn:shop")) == ([4, 17], 2, 5)


@pytest.mark.parametrize(
    "strata",
    [
        [(0.8, 100, 200), (0.3, 30, 900)],
        [(0.5, 100, 900), (0.1, 10, 90), (0.9, 3, 0)],
        [(0.2, 20, 300), (0.6, 10, 600)],
    ],
)
def test_a_rate_over_strata_holds_the_truth_about_95_times_in_100(strata):
    chance, held, draws = random.Random(3), 0, 1000
    sizes = [checked + others for _, checked, others in strata]
    truth = sum(rate * size for (rate, _, _), size in zip(strata, sizes, strict=True)) / sum(sizes)
    for _ in range(draws):
        answers = []
        for rate, checked, others in strata:
            people = [chance.random() < rate for _ in range(checked + others)]
            judge = [chance.random() < (0.97 if done else 0.4) for done in people]
            answers.append(correction.Stratum(people[:checked], judge[:checked], judge[checked:]))
        found = correction.stratified_rate(answers)
        held += found.low <= truth <= found.high
    assert 0.92 <= held / draws <= 0.98
