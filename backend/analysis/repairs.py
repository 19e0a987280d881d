"""What an episode's branches found, for people and for exports."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rollbook.backend.analysis.decisive import LIKELY, Search, best_win, turn_starts
from rollbook.backend.analysis.takeovers import next_takeover
from rollbook.db.episodes.repairs import StoredBranch
from rollbook.db.records import Episode, Json

Verdict = Literal["found", "repaired", "taken-over", "unwinnable", "not-won", "unsure", "unfinished"]
"""A repair is `found` at a decisive step, or `repaired` where no step stands out."""


class Evidence(NamedTuple):
    step: int
    wins: int
    tries: int
    """Those that did not end in error."""


class Diagnosis(NamedTuple):
    verdict: Verdict
    policy: str
    step: int | None
    """From 0. Only one that was found."""
    repair: int | None
    """The id of the won episode."""
    confidence: float
    hindsight: bool
    evidence: list[Evidence]
    errors: int
    start: int | None = None
    """The step from which the repair was played."""

    def as_json(self) -> Json:
        return self._asdict() | {"evidence": [each._asdict() for each in self.evidence], "said": self.said}

    @property
    def said(self) -> str:
        errors = f" Branches that ended in error: {self.errors:,}." if self.errors else ""
        return self._verdict() + errors

    def _verdict(self) -> str:
        if self.verdict == "unfinished":
            return f"The repair by {self.policy} was stopped. Start it again to go on."
        if self.verdict == "unwinnable":
            return f"{self.policy} cannot win from the start either: it {self._won(0, 0)} from there."
        if self.verdict == "not-won":
            return f"{self.policy} took over, and {self._won(0)}. With more tries it starts earlier."
        if self.verdict == "taken-over":
            return f"{self.policy} took over at step {(self.start or 0) + 1}, and {self._won(0)}."
        if self.verdict == "repaired":
            luck = " It may be hindsight, so exports leave it out unless you ask." if self.hindsight else ""
            kept = f"Its win from step {(self.start or 0) + 1} is the repair."
            return f"No one step stands out. {self.policy} {self._won(0)}. {kept}{luck}"
        if self.step is None:
            return f"No one step stands out. {self.policy} {self._won(0)}. More tries may tell."
        is_last = all(each.step <= self.step for each in self.evidence)
        counts = f"{self.policy} {self._won(0, self.step)} from there or before"
        counts += "." if is_last else f", and {self._won(self.step + 1)} after it."
        if self.hindsight:
            return (
                f"It can be won from step {self.step + 1}: {counts} That may be hindsight, since a branch meets "
                "the same hidden luck. So exports leave it out, unless you ask."
            )
        return f"Step {self.step + 1} lost it ({min(self.confidence, 0.99):.0%} likely): {counts}"

    def _won(self, first: int, last: float = float("inf")) -> str:
        among = [each for each in self.evidence if first <= each.step <= last]
        return f"won {sum(each.wins for each in among):,} of {sum(each.tries for each in among):,}"


def may_be_hindsight(episode: Episode) -> bool:
    """Also where the environment does not say whether it hides chance."""
    return episode.env_spec.hidden_chance is not False


def diagnose(episode: Episode, branches: Sequence[StoredBranch]) -> Diagnosis:
    """By the policy that repaired it, or else by the last that tried. A search says more than a takeover."""
    repairs = [branch for branch in branches if branch.is_repair]
    repair = max(repairs, key=lambda each: (not each.is_takeover, each.id), default=None)
    last = repair or branches[-1]
    own = [
        each
        for each in branches
        if (each.policy_spec, each.is_takeover) == (last.policy_spec, last.is_takeover)
    ]
    search = Search(turn_starts(episode) or [0], own, own[-1].tries)
    outcomes = defaultdict(list)
    for branch in own:
        if branch.won is not None:
            outcomes[branch.step].append(bool(branch.won))
    verdict: Verdict = "unsure"
    if last.is_takeover:
        verdict = _takeover_verdict(episode, own, has_lost_from_the_start=0 in outcomes)
    elif repair:
        verdict = "found" if search.repair and search.repair.id == repair.id else "repaired"
    elif search.next_step() is not None or best_win(own):
        verdict = "unfinished"
    elif search.step is None and search.confidence >= LIKELY and 0 in outcomes and not any(outcomes[0]):
        verdict = "unwinnable"
    return Diagnosis(
        verdict,
        own[-1].policy,
        repair.step if repair and verdict == "found" else None,
        repair and repair.id,
        search.confidence,
        may_be_hindsight(episode),
        [Evidence(step, sum(each), len(each)) for step, each in sorted(outcomes.items())],
        sum(branch.won is None for branch in own),
        repair and repair.step,
    )


def _takeover_verdict(
    episode: Episode, own: Sequence[StoredBranch], *, has_lost_from_the_start: bool
) -> Verdict:
    if any(branch.is_repair for branch in own):
        return "taken-over"
    if best_win(own) or next_takeover(episode, own, own[-1].tries) is not None:
        return "unfinished"
    return "unwinnable" if has_lost_from_the_start else "not-won"
