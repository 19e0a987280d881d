"""Your own environment and policy. Run this file to check both. From this folder, also:

rollbook run guessing:Guessing --policy python:guessing:halve
rollbook serve guessing:Guessing
"""

import random

from rollbook import EnvSpec, Refused, StepResult, check_environment, check_policy


class Guessing:
    spec = EnvSpec(
        name="guessing",
        instructions="Find the secret number in as few guesses as you can.",
        action_schema={
            "type": "object",
            "properties": {"guess": {"type": "integer", "minimum": 1, "maximum": 20}},
            "required": ["guess"],
        },
        hidden_chance=True,
    )
    secret = None

    def reset(self, seed=None, task_id=None):
        self.secret, self.low, self.high = random.Random(seed).randint(1, 20), 1, 20
        return StepResult({"low": self.low, "high": self.high})

    def step(self, action):
        guess = action.get("guess")
        if self.secret is None or not isinstance(guess, int):
            raise Refused('Reset, and then send {"guess": NUMBER}.')
        if guess == self.secret:
            self.secret = None
            return StepResult({"low": guess, "high": guess}, reward=1.0, done=True, success=True)
        if guess < self.secret:
            self.low = max(self.low, guess + 1)
        else:
            self.high = min(self.high, guess - 1)
        return StepResult({"low": self.low, "high": self.high}, reward=-0.1)


def halve(observation):
    return {"guess": (observation.low + observation.high) // 2}


if __name__ == "__main__":
    check_environment(Guessing)
    check_policy(halve, Guessing)
    print("Both pass.")
