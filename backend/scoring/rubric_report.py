"""What people and a model judge answered, how far they agree, and the judge's figures corrected by people's."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from rollbook.backend.analysis.correction import (
    SMALLEST_SAMPLE,
    Stratum,
    is_sufficient,
    stratified_mean,
    stratified_rate,
)
from rollbook.backend.analysis.intervals import Estimate
from rollbook.backend.scoring.agreement import JudgeAgreement
from rollbook.backend.scoring.rubrics import Question, Rubric
from rollbook.backend.scoring.samples import Sample, current_sample, goes_by_answers
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.judgements.answers import answers_to
from rollbook.db.records import Json


class Judged(NamedTuple):
    """The episodes of one stratum that the judge has answered."""

    checked: list[int]
    """Those of the random sample that a person has answered too."""
    rest: list[int]


@dataclass
class QuestionReport:
    question: Question
    people: dict[int, str]
    """By episode. Where several people answered, the latest answer."""
    judge: dict[int, str]
    strata: list[Judged]

    @property
    def checked(self) -> int:
        """How many episodes of the random sample both have answered."""
        return sum(len(stratum.checked) for stratum in self.strata)

    @property
    def covered(self) -> list[Judged]:
        """The strata that the corrected figures are about."""
        enough = [each for each in self.strata if is_sufficient(len(each.checked), len(each.rest))]
        return enough if sum(len(each.checked) for each in enough) >= SMALLEST_SAMPLE else []

    @cached_property
    def agreement(self) -> JudgeAgreement:
        both = self.people.keys() & self.judge.keys()
        return JudgeAgreement(Counter((self.people[episode], self.judge[episode]) for episode in both))

    def corrected(self, option: str | None = None) -> Estimate | None:
        """An option's rate, or without one a number's mean."""
        if option is None:
            return self._estimate(None)
        return self._corrected_rates.get(option)

    @cached_property
    def _corrected_rates(self) -> dict[str, Estimate]:
        """Each option gives the judge its own weight, so their rates are scaled to make a whole."""
        estimates = {option: self._estimate(option) for option in self.question.options}
        rates = {option: rate for option, rate in estimates.items() if rate}
        total = sum(rate.value for rate in rates.values()) or 1
        for option, rate in rates.items():
            value = rate.value / total
            low, high = min(rate.low or 0, value), max(rate.high or 0, value)
            rates[option] = rate._replace(value=value, low=low, high=high)
        return rates

    def _estimate(self, option: str | None) -> Estimate | None:
        def numbers(answers: dict[int, str], episodes: list[int]) -> list[float]:
            if option is None:
                return [float(answers[episode]) for episode in episodes]
            return [float(answers[episode] == option) for episode in episodes]

        strata = [
            Stratum(numbers(self.people, checked), numbers(self.judge, checked), numbers(self.judge, rest))
            for checked, rest in self.covered
        ]
        if not strata:
            return None
        return stratified_mean(strata) if option is None else stratified_rate(strata)

    def as_json(self) -> Json:
        counts = {"people": len(self.people), "judge": len(self.judge), "checked": self.checked}
        row = {"question": self.question.name, "kind": self.question.kind, **counts}
        if self.question.options:
            return row | {"answers": {option: self._of_option(option) for option in self.question.options}}
        means = {"people_mean": mean_answer(self.people), "judge_mean": mean_answer(self.judge)}
        return row | means | {"mean_error": self.agreement.mean_error()} | _interval(self.corrected())

    def _of_option(self, option: str) -> Json:
        return {
            "people": list(self.people.values()).count(option),
            "judge": list(self.judge.values()).count(option),
            "precision": self.agreement.precision(option).value,
            "recall": self.agreement.recall(option).value,
            **_interval(self.corrected(option)),
        }


@dataclass
class RubricReport:
    rubric: Rubric
    judges: list[str]
    """The models that have answered, the busiest first."""
    judge: str | None
    questions: list[QuestionReport]
    caveat: str
    """Why nothing is corrected, or what the corrected figures leave out."""


def mean_answer(answers: dict[int, str]) -> float | None:
    return fmean(map(float, answers.values())) if answers else None


def _interval(estimate: Estimate | None) -> Json:
    value, low, high, _ = estimate or (None,) * 4
    return {"corrected": value, "low": low, "high": high}


def rubric_report(db: Database, rubric: Rubric, where: str = "", judge: str | None = None) -> RubricReport:
    given = answers_to(db, rubric.title, where)
    busiest = Counter(answer.reviewer for answer in given if answer.source == "model")
    judges = [name for name, _ in busiest.most_common()]
    if judge and judge not in judges:
        raise RollbookError(f"{judge} has answered none of these episodes. {suggest(judge, judges)}")
    judge = judge or next(iter(judges), None)
    people: dict[str, dict[int, str]] = defaultdict(dict)
    model: dict[str, dict[int, str]] = defaultdict(dict)
    for answer in given:
        if answer.source == "person":
            people[answer.question][answer.episode] = answer.value
        elif answer.reviewer == judge:
            model[answer.question][answer.episode] = answer.value
    is_biased = goes_by_answers(where)
    sample = None if is_biased else current_sample(db, rubric)
    questions = [_of_question(each, people[each.name], model[each.name], sample) for each in rubric.questions]
    caveat = _caveat(questions, sample, is_biased) if judge else ""
    return RubricReport(rubric, judges, judge, questions, caveat)


def _of_question(
    question: Question, people: dict[int, str], judge: dict[int, str], sample: Sample | None
) -> QuestionReport:
    if sample is None:
        return QuestionReport(question, people, judge, [])
    both = [episode for episode in sample.drawn if episode in people and episode in judge]
    strata = []
    for stratum in sample.strata:
        checked = [episode for episode in both if episode in stratum]
        strata.append(Judged(checked, sorted((judge.keys() & stratum) - set(checked))))
    return QuestionReport(question, people, judge, strata)


def _caveat(questions: list[QuestionReport], sample: Sample | None, is_biased: bool) -> str:
    if is_biased:
        return "Nothing is corrected, because this filter goes by answers, so the sample is no longer random."
    if sample is None:
        return "To correct the judge's figures, draw a random sample and answer it."
    fewest = min(each.checked for each in questions)
    if fewest < SMALLEST_SAMPLE:
        return (
            f"A corrected figure needs {SMALLEST_SAMPLE} episodes of the sample that both a person and the judge "
            f"have answered. So far there are {fewest}."
        )
    remarks, population = [], sample.population
    thin = max(_size(each.strata) - _size(each.covered) for each in questions)
    if thin:
        remarks.append(
            f"The corrected figures leave out {thin:,} judged episodes. They were drawn from apart from the others, "
            f"and need {SMALLEST_SAMPLE} answers of their own. Answer the sample, or draw more."
        )
    outside = max(len(each.judge.keys() - population) for each in questions)
    if outside:
        remarks.append(
            f"The corrected figures leave out {outside:,} judged episodes that the sample was not drawn from. "
            "Draw again to cover them."
        )
    return " ".join(remarks)


def _size(strata: list[Judged]) -> int:
    return sum(len(each.checked) + len(each.rest) for each in strata)
