"""Runs a submitted program on a duel's tests, and says how it did."""

from dataclasses import dataclass

from rollbook.backend.envs.code_duel.catalogue import SHIPPED
from rollbook.backend.envs.code_duel.problem import Case, Problem
from rollbook.backend.sandbox.outcome import Outcome
from rollbook.backend.sandbox.runner import run_program
from rollbook.db.records import Json

SHOWN_CHARACTERS = 300


@dataclass(frozen=True)
class Report:
    code: str
    verdicts: list[str]
    """For each test: `passed`, `wrong`, or the sandbox's status. Empty when the program never ran."""
    first_failure: Json | None = None


def judge(problem: Problem, code: str, cases: list[Case]) -> Report:
    outcomes = run_program(code, [case.input for case in cases], shipped=SHIPPED)
    verdicts = [_verdict(problem, case, outcome) for case, outcome in zip(cases, outcomes, strict=True)]
    for at, verdict in enumerate(verdicts):
        if verdict != "passed":
            return Report(code, verdicts, _failure(at, verdict, cases[at], outcomes[at]))
    return Report(code, verdicts)


def clipped(text: str) -> str:
    extra = len(text) - SHOWN_CHARACTERS
    return f"{text[:SHOWN_CHARACTERS]}… ({extra:,} more characters)" if extra > 0 else text


def _verdict(problem: Problem, case: Case, outcome: Outcome) -> str:
    if outcome.status != "ok":
        return outcome.status
    return "passed" if problem.accepts(case.input, case.expected, outcome.stdout) else "wrong"


def _failure(at: int, verdict: str, case: Case, outcome: Outcome) -> Json:
    # What a stopped program had written depends on timing, and a replayed duel must come out the same.
    ended_by_itself = verdict in ("wrong", "crashed")
    return {
        "test": at + 1,
        "origin": case.origin,
        "verdict": verdict,
        "input": clipped(case.input),
        "expected": clipped(case.expected),
        "actual": clipped(outcome.stdout) if ended_by_itself else "",
        "error": clipped(outcome.stderr.strip().rpartition("\n")[2]) if verdict == "crashed" else "",
    }
