"""One review in progress: what was submitted, what it scores, and what the player may see of it."""

from rollbook.backend.envs.code_review.catalogue import explains
from rollbook.backend.envs.code_review.patches import Patch, judge_patch
from rollbook.backend.envs.code_review.spec import (
    FALSE_COST,
    FINDINGS_WORTH,
    HINT_COST,
    MAX_STEPS,
    PATCH_COST,
    PATCH_WORTH,
    Action,
    Finding,
)
from rollbook.backend.envs.code_review.variant import Variant
from rollbook.db.records import Json


class Review:
    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.steps = 0
        self.finalized = False
        self._findings: list[Json] = []
        self._found: set[int] = set()
        self._hints: list[str] = []
        self._patch: Patch | None = None
        self._most_fixed = 0
        self._penalty = 0.0
        self._feedback = ""

    @property
    def over(self) -> bool:
        return self.finalized or self.steps >= MAX_STEPS

    @property
    def score(self) -> float:
        if faults := len(self.variant.faults):
            earned = (FINDINGS_WORTH * len(self._found) + PATCH_WORTH * len(self._fixed)) / faults
        else:
            earned = float(self.solved)
        return round(earned - self._penalty, 6) + 0.0  # Never -0.0.

    @property
    def solved(self) -> bool:
        if faults := len(self.variant.faults):
            return len(self._findings) == len(self._found) == len(self._fixed) == faults
        return self.finalized and not self._findings and self._patch is None

    @property
    def _fixed(self) -> frozenset[int]:
        return self._patch.fixed if self._patch else frozenset()

    def take(self, action: Action) -> None:
        match action.operation:
            case "submit_findings":
                self._feedback = "\n".join(map(self._grade, action.findings or [])) or "You sent no findings."
            case "submit_patch":
                self._feedback = self._try_patch(action.patched_code or "")
            case "request_hint":
                self._feedback = self._hint()
            case "finalize":
                self._feedback, self.finalized = "", True
        self.steps += 1

    def observe(self) -> Json:
        seen = {
            "text": self._text(),
            "task_id": self.variant.snippet.task,
            "snippet_id": self.variant.snippet.id,
            "variant": self.variant.number,
            "code": self.variant.code,
            "step": self.steps,
            "max_steps": MAX_STEPS,
            # Every reward is a change in the score, so their sum is the score.
            "metrics": {"current_score": self.score, "cumulative_reward": self.score},
            "findings": [dict(finding) for finding in self._findings],
            "hints": list(self._hints),
            "patch": self._patch and _shown(self._patch),
        }
        return seen | {"faults": self._answers()} if self.over else seen

    def _grade(self, finding: Finding) -> str:
        """A miss never says which of line, category and words was wrong: that would answer for the next try."""
        fault = self._fault_in(finding)
        if fault is None:
            verdict = "false"
            self._penalty += FALSE_COST
        elif fault in self._found:
            verdict = "repeat"
            self._penalty += FINDINGS_WORTH / len(self.variant.faults)
        else:
            verdict = "hit"
            self._found.add(fault)
        self._findings.append(finding.model_dump(exclude_none=True) | {"verdict": verdict})
        return f"Line {finding.line}, {finding.category}: {verdict}."

    def _fault_in(self, finding: Finding) -> int | None:
        words = f"{finding.title or ''} {finding.rationale}"
        for at, fault in enumerate(self.variant.faults):
            placed = finding.line in fault.lines and finding.category in fault.kind.categories
            if placed and explains(words, fault.kind, self.variant.code):
                return at
        return None

    def _try_patch(self, code: str) -> str:
        self._patch = patch = judge_patch(self.variant, code)
        if len(patch.fixed) <= self._most_fixed:
            self._penalty += PATCH_COST
        self._most_fixed = max(self._most_fixed, len(patch.fixed))
        return _result(patch)

    def _hint(self) -> str:
        if len(self._hints) == len(self.variant.hints):
            return "There are no more hints."
        self._penalty += HINT_COST
        self._hints.append(self.variant.hints[len(self._hints)])
        return self._hints[-1]

    def _text(self) -> str:
        if self.steps == 0:
            lines = enumerate(self.variant.code.splitlines(), 1)
            return "Review this code.\n" + "\n".join(f"{at:>2} | {line}".rstrip() for at, line in lines)
        standing = "The review is over." if self.over else f"Steps left: {MAX_STEPS - self.steps}."
        return f"{self._feedback}\nScore: {self.score:.2f}. {standing}".lstrip()

    def _answers(self) -> list[Json]:
        return [
            fault.as_finding() | {"found": at in self._found, "fixed": at in self._fixed}
            for at, fault in enumerate(self.variant.faults)
        ]


def _result(patch: Patch) -> str:
    if patch.problem:
        return f"The patch was rejected. {patch.problem}"
    count = len(patch.fixed)
    return f"The patch fixes {count or 'no'} fault{'s' * (count > 1)}."


def _shown(patch: Patch) -> Json:
    return {"diff": patch.diff, "fixed": len(patch.fixed), "result": _result(patch)}
