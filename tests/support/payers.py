"""Environments that pay whatever their reset arguments say."""

from rollbook.backend.core.environment import StepResult
from rollbook.db.records import EnvSpec, Seat

_GO = {"properties": {"go": {"enum": [1, 2]}}, "required": ["go"]}
# A plan is JSON, so these go by name.
_NAMED = {"nan": float("nan"), "inf": float("inf"), "-inf": float("-inf")}


class Payer:
    """`pay` has the rewards of an episode's steps for each seed, in turn. "raise" breaks the step."""

    spec = EnvSpec(name="payer", action_schema=_GO)
    instant = True

    def reset(self, seed=None, task_id=None, pay=((1,),)):
        self.left = list(pay[(seed or 0) % len(pay)])
        return StepResult({"left": len(self.left)})

    def step(self, action):
        reward = self.left.pop(0)
        if str(reward).startswith("raise"):
            raise RuntimeError(reward)
        return StepResult({"left": len(self.left)}, _NAMED.get(reward, reward), done=not self.left)


class Toss:
    """Each seat moves once, and the seed's parity wins. Every game opens the same way."""

    spec = EnvSpec(
        name="toss",
        hidden_chance=False,
        seats={"heads": Seat(action_schema=_GO), "tails": Seat(action_schema=_GO)},
    )
    instant = True

    def reset(self, seed=None, task_id=None, opening=0, prize=1):
        self.winner, self.moves = ("heads", "tails")[seed % 2], 0
        self.opening, self.prize = _NAMED.get(opening, opening), _NAMED.get(prize, prize)
        return StepResult({"seat": "heads"})

    def step(self, action):
        self.moves += 1
        if self.moves == 1:
            return StepResult({"seat": "tails"}, self.opening)
        rewards = {"heads": 0, "tails": 0} | {self.winner: self.prize}
        return StepResult({"winner": self.winner, "rewards": rewards}, done=True)


class Quiz:
    """Pays 0.65 for each of up to five wrong answers, and 1 for the right one. Only the end has a `grade`."""

    spec = EnvSpec(
        name="quiz",
        instructions="Answer the question.",
        hidden_chance=False,
        action_schema={"properties": {"answer": {"type": "string"}}, "required": ["answer"]},
    )

    def reset(self, seed=None, task_id=None):
        self.text, self.tries = f"Question {seed}", 0
        return StepResult({"text": self.text, "tries": 0})

    def step(self, action):
        self.tries += 1
        seen, is_right = {"text": self.text, "tries": self.tries}, action["answer"] == "right"
        if not is_right and self.tries < 5:
            return StepResult(seen, 0.65)
        seen["grade"] = {"score": 1.1 - self.tries / 10 if is_right else 0}
        return StepResult(seen, 1 if is_right else 0.65, done=True, success=is_right)
