"""The policies that the code review ships."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import version

from rollbook.backend.core.policy import CannotPlay, Player, PolicyError
from rollbook.backend.envs.code_review.catalogue import snippets
from rollbook.backend.envs.code_review.spec import CATEGORIES
from rollbook.backend.envs.code_review.variant import make_variant
from rollbook.backend.system.extras import reinstall_command
from rollbook.db.errors import describe
from rollbook.db.records import EnvSpec, Json, PolicySpec

_GUESSES = (
    "This is off by one, so the last item is skipped.",
    "This divides by zero when the input is empty.",
    "Untrusted input can be injected into the query.",
    "This is computed again on every pass of the loop.",
    "This variable is never used.",
)
_RULES = "F,E7,B,S,PERF,A,PLE,PLW"
# By the start of a rule's code. Any other rule is about a bug.
_RULE_CATEGORIES = {
    "security": ("S",),
    "performance": ("PERF",),
    "maintainability": ("A", "E7", "F4", "F84", "B007"),
}


class Random:
    """Guesses at lines that hold code, buys hints, sends the code back unchanged, or stops."""

    instant = True
    spec = PolicySpec(name="random")

    def start(self, env: EnvSpec, seed: int) -> Player:
        chance = random.Random(seed)

        def play(observation: Json) -> Json:
            code = observation["code"]
            lines = [at for at, line in enumerate(code.splitlines(), 1) if line.strip()]
            guess = {
                "line": chance.choice(lines),
                "category": chance.choice(CATEGORIES),
                "rationale": chance.choice(_GUESSES),
            }
            actions: list[Json] = [
                {"operation": "submit_findings", "findings": [guess]},
                {"operation": "request_hint"},
                {"operation": "submit_patch", "patched_code": code},
                {"operation": "finalize"},
            ]
            return chance.choices(actions, weights=(4, 1, 1, 3))[0]

        return play


class Linter:
    """Submits what ruff reports, in ruff's words. It never patches."""

    def __init__(self) -> None:
        self.spec = PolicySpec(name="linter", version=f"ruff {version('ruff')}", settings={"rules": _RULES})

    def start(self, env: EnvSpec, seed: int) -> Player:
        return _follow(_linter_plan)


class Oracle:
    """Looks the answers up. It shows the ceiling, and its episodes show no reviewing."""

    instant = True
    spec = PolicySpec(name="oracle", settings={"knows_answers": True})

    def start(self, env: EnvSpec, seed: int) -> Player:
        return _follow(_oracle_plan)


def _follow(plan: Callable[[Json], list[Json]]) -> Player:
    """Plans from the first observation, takes the actions in order, then finalizes."""
    actions: list[Json] | None = None

    def play(observation: Json) -> Json:
        nonlocal actions
        if actions is None:
            actions = plan(observation)
        return actions.pop(0) if actions else {"operation": "finalize"}

    return play


def _oracle_plan(observation: Json) -> list[Json]:
    snippet = snippets().get(observation["snippet_id"])
    variant = make_variant(snippet, observation.get("variant", 0)) if snippet else None
    if variant is None or variant.code != observation["code"]:
        raise CannotPlay("The oracle does not know this server's code. Use another policy.")
    findings = [fault.as_finding() for fault in variant.faults]
    patch = {"operation": "submit_patch", "patched_code": variant.fixed_code}
    return [{"operation": "submit_findings", "findings": findings}, patch] if findings else []


def _linter_plan(observation: Json) -> list[Json]:
    by_line: dict[int, Json] = {}
    for report in _run_ruff(observation["code"]):
        line, rule = report["location"]["row"], report["code"] or ""
        category = next((name for name, starts in _RULE_CATEGORIES.items() if rule.startswith(starts)), "bug")
        by_line.setdefault(
            line, {"title": rule, "line": line, "category": category, "rationale": report["message"]}
        )
    return [{"operation": "submit_findings", "findings": list(by_line.values())}] if by_line else []


def _run_ruff(code: str) -> list[Json]:
    options = ["--isolated", "--no-cache", "--exit-zero", "--output-format=json", f"--select={_RULES}"]
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "ruff", "check", *options, "--stdin-filename=snippet.py", "-"],
            input=code.encode(),
            env={name: value for name, value in os.environ.items() if not name.startswith("RUFF_")},
            capture_output=True,
            timeout=60,
            check=True,
        )
        reports: list[Json] = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise PolicyError(
            f"ruff failed ({describe(error)}). To reinstall it, run: {reinstall_command('ruff')}"
        ) from error
    return reports
