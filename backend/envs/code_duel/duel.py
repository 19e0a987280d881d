"""One duel: what its players see, how it ends and what it pays."""

from dataclasses import asdict, dataclass

from rollbook.backend.envs.chance import Chance
from rollbook.backend.envs.code_duel.catalogue import PROBLEMS
from rollbook.backend.envs.code_duel.inputs import BadInput, tidy
from rollbook.backend.envs.code_duel.judge import Report, judge
from rollbook.db.records import Json

_FAILURES = {
    "wrong": "gave a wrong answer",
    "crashed": "crashed",
    "timeout": "ran out of time",
    "memory": "ran out of memory",
    "output": "wrote too much",
}


@dataclass(frozen=True)
class Ending:
    outcome: str
    text: str
    setter_reward: float
    solver_reward: float | None = None
    pass_rate: float = 0.0


class Duel:
    def __init__(self, task: str, difficulty: int, seed: int) -> None:
        self.task = task
        self.difficulty = difficulty
        self.problem = PROBLEMS[task]
        self.instance = f"{task}@{difficulty}#{seed}"
        self.cases = self.problem.cases(Chance(self.instance), difficulty)
        self.setter: Report | None = None
        self.solver: Report | None = None
        self.ending: Ending | None = None

    @property
    def seat(self) -> str:
        return "solver" if self.setter else "setter"

    def set(self, code: str, tests: list[str]) -> None:
        inputs = [tidy(test) for test in tests]
        for number, text in enumerate(inputs, 1):
            try:
                self.problem.validate(text, self.difficulty)
            except BadInput as bad:
                self.setter = Report(code, [])
                self.ending = _invalid(f"The setter's input {number} breaks the statement, at {bad}.")
                return
        # The full-size test stays last, since a timeout skips every test after it.
        *small, largest = self.cases
        cases = [*small, *(self.problem.case("setter", text) for text in inputs), largest]
        self.setter = judge(self.problem, code, cases)
        self.cases = cases
        if self.setter.first_failure:
            self.ending = _invalid(_explain("setter", self.setter.first_failure))

    def solve(self, code: str) -> None:
        self.solver = judge(self.problem, code, self.cases)
        judged = zip(self.cases, self.solver.verdicts, strict=True)
        hidden = [verdict == "passed" for case, verdict in judged if case.origin != "public"]
        self.ending = _decide(self.solver.first_failure, sum(hidden) / len(hidden))

    def observe(self) -> Json:
        problem = self._describe_problem()
        if self.ending is None:
            return {"seat": self.seat, "problem": problem, "text": _problem_text(problem)}
        ending = self.ending
        archetype, number = self.task.split("/")
        winner = "setter" if ending.outcome == "setter_wins" else "solver"
        return {
            "problem": problem,
            "text": f"{ending.text} The {winner} wins.",
            "winner": winner,
            "rewards": {"setter": ending.setter_reward, "solver": ending.solver_reward},
            "arena": f"code-duel/difficulty-{self.difficulty}",
            "summary": {
                "archetype": archetype,
                "task_id": int(number),
                "difficulty": self.difficulty,
                "outcome": ending.outcome,
                "solver_pass_rate": ending.pass_rate,
            },
            "invalid_reason": ending.text if ending.outcome == "invalid" else None,
            "test_origins": [case.origin for case in self.cases],
            "setter": asdict(self.setter) if self.setter else None,
            "solver": asdict(self.solver) if self.solver else None,
        }

    def _describe_problem(self) -> Json:
        public = [case for case in self.cases if case.origin == "public"]
        return {
            "task": self.task,
            "title": self.problem.title,
            "difficulty": self.difficulty,
            "statement": self.problem.statement_at(self.difficulty),
            "public_tests": [{"input": case.input, "expected": case.expected} for case in public],
        }


def _invalid(reason: str) -> Ending:
    return Ending("invalid", reason, -30.0)


def _decide(failure: Json | None, pass_rate: float) -> Ending:
    if failure is None:
        return Ending("solver_wins", "The solver's program passed every test.", -10.0, 50.0, pass_rate)
    text = _explain("solver", failure)
    if failure["verdict"] == "timeout":
        return Ending("setter_wins", text, 40.0, -20.0, round(pass_rate, 4))
    return Ending("setter_wins", text, 50.0, round(20 * pass_rate - 10, 4), round(pass_rate, 4))


def _explain(seat: str, failure: Json) -> str:
    return f"The {seat}'s program {_FAILURES.get(failure['verdict'], 'failed')} on test {failure['test']}."


def _problem_text(problem: Json) -> str:
    examples = (
        f"Example {number} input:\n{test['input']}Example {number} output:\n{test['expected'].rstrip()}"
        for number, test in enumerate(problem["public_tests"], 1)
    )
    return "\n\n".join([problem["title"], problem["statement"], *examples])
