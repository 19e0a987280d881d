import random

import pytest

from rollbook.backend.scoring.rubric_report import Judged, QuestionReport
from rollbook.backend.scoring.rubrics import Question


@pytest.mark.parametrize("seed", range(5))
def test_a_categorys_corrected_rates_make_a_whole_and_stay_in_their_intervals(seed):
    chance, causes = random.Random(seed), ["tool", "plan", "luck"]
    truth = {episode: chance.choice(causes) for episode in range(200)}
    judge = {episode: cause if cause == "tool" else chance.choice(causes) for episode, cause in truth.items()}
    question = Question(name="cause", text="Why?", kind="category", choices=causes)
    people = {episode: truth[episode] for episode in range(40)}
    report = QuestionReport(question, people, judge, [Judged(list(people), list(range(40, 200)))])
    rates = [report.corrected(cause) for cause in causes]
    assert sum(rate.value for rate in rates) == pytest.approx(1)
    assert all(rate.low <= rate.value <= rate.high for rate in rates)
