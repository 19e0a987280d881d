"""Environments and helpers for playing by hand."""

from typing import ClassVar

import httpx

from rollbook.backend.core.environment import Refused, StepResult
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records import EnvSpec, Seat
from support.chats import MOVE
from support.tools import play


class Seedless(Blackjack):
    """Ignores the seed: each hand is the next of its own series."""

    dealt = 1000

    def reset(self, seed=None, task_id=None):
        Seedless.dealt += 1
        return super().reset(Seedless.dealt)


class Line:
    """Moves along a line by a tool, and is done at 10."""

    spec = EnvSpec(name="line", tools=[MOVE], hidden_chance=False)

    def reset(self, seed=None, task_id=None):
        self.at = 0
        return StepResult({"result": "at 0"})

    def step(self, action):
        if (x := action["arguments"].get("x", 0)) < 1:
            raise Refused("Move <b>forwards</b>.")
        if x == 13:
            raise RuntimeError("the line snapped")
        self.at += x
        return StepResult({"result": f"at {self.at}"}, float(self.at == 10), done=self.at >= 10)


class Count:
    """Six moves. `trouble` makes it break at a move, or pads its observations from one on."""

    spec = EnvSpec(
        name="count",
        action_schema={
            "properties": {"move": {"type": "string", "enum": ["up", "down"]}},
            "required": ["move"],
        },
    )
    trouble: ClassVar[dict] = {}

    def reset(self, seed=None, task_id=None):
        self.moves = 0
        return StepResult(self.observe())

    def step(self, action):
        self.moves += 1
        if self.moves == Count.trouble.get("breaks_at"):
            raise RuntimeError("the counter broke")
        return StepResult(self.observe(), 0.0, done=self.moves == 6)

    def observe(self):
        padded = self.moves >= Count.trouble.get("from", 7)
        return {"moves": self.moves, "padding": "x" * Count.trouble["padding"] if padded else ""}


class CountForTwo(Count):
    spec = EnvSpec(
        name="count-for-two",
        seats={seat: Seat(action_schema=Count.spec.action_schema) for seat in ("first", "second")},
    )

    def observe(self):
        ending = {"rewards": {"first": 0, "second": 1}, "winner": "second"} if self.moves == 6 else {}
        return super().observe() | {"seat": ("first", "second")[self.moves % 2]} | ending


def lost_hand(db):
    """A hand that went bust by hitting on 19 or more, after an earlier hit."""
    play(db, episodes=300, policy="random")
    return next(
        hand
        for hand in find_episodes(db, "return<0 steps>1")
        if hand.steps[-1].action == {"action": "Hit"} and hand.steps[-1].observation["player_total"] >= 19
    )


def sessions(url):
    return httpx.get(f"{url}/metrics", trust_env=False).json()["active_sessions"]
