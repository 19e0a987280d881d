"""An environment that grades and explains, and never says what counts as solved."""

from rollbook.backend.core.environment import StepResult
from rollbook.db.records import EnvSpec

GRADES = (0.2, 0.7999999999999999, 0.5, 1.0)
EXPLANATION = "Close, but the queue was <b>billing</b>"


class Triage:
    """It takes two steps, and the seed decides the grade."""

    spec = EnvSpec(
        name="triage",
        description="Sort each ticket into the queue that can answer it.",
        tasks=["easy", "medium", "hard"],
        action_schema={"properties": {"queue": {"enum": ["billing", "bugs"]}}, "required": ["queue"]},
    )

    def reset(self, seed=None, task_id=None):
        self.grade, self.left = GRADES[(seed or 0) % len(GRADES)], 2
        return StepResult({"ticket": f"Ticket {seed} of {task_id}", "left": self.left})

    def step(self, action):
        self.left -= 1
        seen = {"ticket": "I was charged twice.", "left": self.left}
        if self.left:
            return StepResult(seen, 0, info={"reward": {"value": 0, "why": EXPLANATION}})
        checks = [{"name": "queue", "passed": True}, {"name": "tone", "passed": False}]
        info = {
            "final_score": self.grade,
            "grader": {"checks": checks, "feedback": "Right queue.\nToo slow."},
        }
        return StepResult(seen, self.grade, done=True, info=info)
