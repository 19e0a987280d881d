"""How far people agree with each other, and a model with them: on labels, and on a rubric's questions."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from rollbook.backend.core.wording import plural
from rollbook.backend.scoring.rubrics import LABEL
from rollbook.db.database import Database
from rollbook.db.judgements.queries import CurrentLabel, current_labels

VERDICTS = tuple(LABEL.options)
Patterns = Mapping[tuple[str, ...], int]
"""For each combination of labels, the number of episodes that got it."""


@dataclass(frozen=True)
class Alpha:
    value: float | None
    episodes: int
    """Those with two labels or more. The others say nothing about agreement."""

    def describe(self) -> str:
        basis = f"on {plural(self.episodes, 'episode')}"
        if not self.episodes:
            return "Alpha is undefined: no episode has labels from two reviewers."
        if self.value is None:
            return f"Alpha is undefined {basis}: every label is the same, so agreement cannot be told from chance."
        return f"Alpha is {self.value:.2f} {basis}."


def nominal_alpha(patterns: Patterns) -> Alpha:
    """Krippendorff's alpha: 1 less the ratio of the disagreement seen to that which chance would give."""
    totals: Counter[str] = Counter()
    seen, episodes = 0.0, 0
    for labels, count in patterns.items():
        if len(labels) > 1:
            episodes += count
            seen += count * _unlike_pairs(Counter(labels)) / (len(labels) - 1)
            for label in labels:
                totals[label] += count
    by_chance = _unlike_pairs(totals)
    return Alpha(1 - seen * (totals.total() - 1) / by_chance if by_chance else None, episodes)


def _unlike_pairs(labels: Counter[str]) -> int:
    return labels.total() ** 2 - sum(count**2 for count in labels.values())


class Share(NamedTuple):
    agreed: int
    total: int

    @property
    def value(self) -> float | None:
        return self.agreed / self.total if self.total else None


@dataclass
class JudgeAgreement:
    """One model's answers to one question, beside people's. A label is such an answer."""

    confusion: Counter[tuple[str, ...]] = field(default_factory=Counter)
    """Counts the episodes by people's answer and then the model's."""

    @property
    def episodes(self) -> int:
        return self.confusion.total()

    def precision(self, option: str) -> Share:
        """Of the episodes on which the model gave this answer, those on which people did too."""
        total = sum(count for (_, judge), count in self.confusion.items() if judge == option)
        return Share(self.confusion[option, option], total)

    def recall(self, option: str) -> Share:
        """Of the episodes on which people gave this answer, those on which the model did too."""
        total = sum(count for (people, _), count in self.confusion.items() if people == option)
        return Share(self.confusion[option, option], total)

    def mean_error(self) -> float | None:
        """Returns how far apart the answers are, for a question that takes a number."""
        errors = [abs(float(people) - float(judge)) for people, judge in self.confusion.elements()]
        return fmean(errors) if errors else None

    def describe(self) -> str:
        if not self.episodes:
            return "Agreement is undefined: no person has labelled an episode that it judged."
        same = sum(count for (people, judge), count in self.confusion.items() if people == judge)
        share = f"{same:,} of {self.episodes:,} ({same / self.episodes:.1%})"
        return f"Agrees with people on {share}. {nominal_alpha(self.confusion).describe()}"


@dataclass
class Agreement:
    patterns: Counter[tuple[str, ...]] = field(default_factory=Counter)
    """The people's labels."""
    judges: dict[str, JudgeAgreement] = field(default_factory=lambda: defaultdict(JudgeAgreement))
    reviewers: dict[tuple[str, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """Current labels, by reviewer and source."""
    model_disputes: int = 0
    """Episodes on which some model's label differs from some person's."""

    @property
    def alpha(self) -> Alpha:
        return nominal_alpha(self.patterns)

    @property
    def disputes(self) -> int:
        """Episodes on which two people differ."""
        return sum(count for labels, count in self.patterns.items() if len(set(labels)) > 1)

    def busiest_first(self) -> list[tuple[str, str, Counter[str]]]:
        rows = [(name, source, counts) for (name, source), counts in self.reviewers.items()]
        return sorted(rows, key=lambda row: (-row[2].total(), row[0]))

    def add_episode(self, labels: list[CurrentLabel]) -> None:
        people = tuple(sorted(said.label for said in labels if said.source == "person"))
        models = [said for said in labels if said.source == "model"]
        self.patterns[people] += 1
        self.model_disputes += any(model.label != label for model in models for label in people)
        for said in labels:
            self.reviewers[said.reviewer, said.source][said.label] += 1
        for model in models:
            judge = self.judges[model.reviewer]
            if people:  # People outrank models, so the effective label is then theirs.
                judge.confusion[model.effective_label, model.label] += 1


def measure_agreement(db: Database, where: str = "") -> Agreement:
    agreement = Agreement()
    for _, labels in groupby(current_labels(db, where), lambda said: said.episode):
        agreement.add_episode(list(labels))
    return agreement
