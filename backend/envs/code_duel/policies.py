"""The policies that the code duel ships. Each can take either seat."""

import random

from rollbook.backend.core.policy import CannotPlay, Player
from rollbook.backend.envs.code_duel.catalogue import PROBLEMS
from rollbook.db.records import EnvSpec, Json, PolicySpec


class _Shipped:
    """Submits one of the problem's own programs."""

    instant = True
    programs: tuple[str, ...]
    """The fields of `Problem` that it chooses among."""
    sets_sharp_tests = False

    def start(self, env: EnvSpec, seed: int) -> Player:
        program = self.programs[int(random.Random(seed).random() * len(self.programs))]

        def play(observation: Json) -> Json:
            task = observation["problem"]["task"]
            if task not in PROBLEMS:
                raise CannotPlay(f"This Rollbook ships no program for the task '{task}'. Use another policy.")
            action: Json = {"code": getattr(PROBLEMS[task], program)}
            if observation["seat"] == "setter":
                action["tests"] = list(PROBLEMS[task].sharp_tests) if self.sets_sharp_tests else []
            return action

        return play


class Reference(_Shipped):
    spec = PolicySpec(name="reference")
    programs = ("reference",)


class BruteForce(_Shipped):
    spec = PolicySpec(name="brute-force")
    programs = ("brute_force",)


class Wrong(_Shipped):
    spec = PolicySpec(name="wrong")
    programs = ("wrong",)


class Mixed(_Shipped):
    spec = PolicySpec(name="mixed")
    programs = ("reference", "brute_force", "wrong")


class Sharp(_Shipped):
    spec = PolicySpec(name="sharp")
    programs = ("reference",)
    sets_sharp_tests = True
