"""A run's first request to a model, and what is wrong with it, before any money is spent."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from rollbook.backend.core.actions import resolve
from rollbook.backend.core.environment import closing_env
from rollbook.backend.core.fields import field_at, field_paths
from rollbook.backend.core.give_aways import GIVE_AWAYS, withheld_paths
from rollbook.backend.core.prompts import shown_fields
from rollbook.backend.core.template import Template
from rollbook.backend.envs.profiles.library import recognise
from rollbook.backend.openenv.missing_lines import missing_lines
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.policies.llm import request_seed
from rollbook.backend.policies.registry import is_model
from rollbook.backend.policies.specialist import specialist_template
from rollbook.backend.runs.game import Game
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.server_info import describe_dialect
from rollbook.backend.tasks.environment import TaskEnvFactory
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.users import Placeholder
from rollbook.db.database import Database
from rollbook.db.episodes.packing import CHARACTERS_PER_TOKEN
from rollbook.db.errors import RollbookError, suggest
from rollbook.db.filters.syntax import parse
from rollbook.db.jsontext import as_text, encode
from rollbook.db.library.specialists import get_specialist
from rollbook.db.records import EnvSpec, Json, Message, Tool

LARGE_PROMPT_TOKENS = 10_000
WORDS_IN_A_GOAL = 6
_GOAL = re.compile(r"task|goal|objective|instruction|prompt|question|^description$|^message$")


@dataclass(frozen=True)
class FirstRequest:
    messages: list[Message]
    tools: list[Tool]
    seed: int
    seat: str
    observation: Json
    warnings: list[str]
    shipped: str | None
    """The profile that Rollbook has for this server."""
    dialect: str
    """A line on how it is played, for a plain-HTTP server."""
    missing_lines: list[str]
    """What a profile must add to that before a model can play."""

    @property
    def tokens(self) -> int:
        """An estimate, without images."""
        return _tokens(self.messages, self.tools)


def first_request(
    plan: Plan, server: str | None = None, db: Database | None = None, tasks: TaskSource | None = None
) -> FirstRequest:
    """That of the first model to move. Where no model plays, what one would be sent in the policy's place."""
    stand_ins = {role: "random" for role in ("policy", "opponent") if is_model(getattr(plan, role))}
    game = Game(plan.model_copy(update=stand_ins | {"model": None}), server, db, tasks)
    if plan.tasks and is_model(plan.tasks.user) and isinstance(game.open_env, TaskEnvFactory):
        game.open_env.user = Placeholder()  # No model is paid for a preview.
    names = {seat: plan.policy if seat == game.seat else plan.opponent for seat in game.policies}
    asked = [seat for seat, name in names.items() if is_model(name)] or [game.seat]
    with started(game) as rollout:
        while not rollout.over and rollout.to_move.seat not in asked:
            rollout.move()
        if rollout.over:
            raise RollbookError("The first game ended before a model was to move. Try another seed.")
        episode, observation = rollout.to_move, rollout.to_move.final_observation or {}
    template, name = Template(episode.env_spec), names[episode.seat] or ""
    if db and name.startswith("specialist:"):
        template = specialist_template(episode.env_spec, get_specialist(db, name.partition(":")[2]).prompt)
    messages = template.opening(observation)
    warnings = list(_warnings(template, messages, observation, episode.task))
    seed = request_seed(episode.policy_seed or 0, len(messages))
    shipped = recognise(game.server_spec or game.own_spec, observation)
    dialect = describe_dialect(game.spec, observation)
    lines = missing_lines(game.spec, for_a_model=True)
    return FirstRequest(
        messages, template.tools, seed, episode.seat, observation, warnings, shipped, dialect, lines
    )


@contextmanager
def started(game: Game) -> Iterator[Rollout]:
    with closing_env(game.open_env()) as env:
        rollout = Rollout(env, game.unplayed(0, 0), game.policies, game.plan.max_steps)
        rollout.reset()
        yield rollout


def known_fields(spec: EnvSpec, observation: Json) -> list[str]:
    described = resolve(spec.observation_schema, spec.observation_schema).get("properties", {})
    return list(
        dict.fromkeys(
            [*field_paths(observation), *(name for name in described if name not in ("done", "reward"))]
        )
    )


def _tokens(messages: list[Message], tools: list[Tool]) -> int:
    return (sum(len(message.content) for message in messages) + len(encode(tools))) // CHARACTERS_PER_TOKEN


def _warnings(
    template: Template, messages: list[Message], observation: Json, task: str | None
) -> Iterator[str]:
    spec, profile = template.spec, template.profile
    shown = shown_fields(spec, observation)
    if profile.show_task and not task:
        yield "The prompt has no goal: the profile shows the run's task, and the run has none. Give it a task."
    elif not (_has_instructions(template) or _states_goal(spec, shown) or _is_prose(profile.observation)):
        yield "The prompt has no goal: nothing in it says what to achieve. Write instructions in a profile."
    if (tokens := _tokens(messages, template.tools)) > LARGE_PROMPT_TOKENS:
        largest = max(shown, key=lambda name: len(encode(shown[name])), default="")
        cause = f"The largest field is '{largest}'. In a profile, hide it or make it the image."
        if _tokens([], template.tools) > tokens / 2:
            cause = f"Most of that describes its {len(template.tools):,} tools."
        yield f"The first prompt has about {tokens:,} tokens, and each step sends it again. {cause}"
    known = known_fields(spec, observation)
    named = [*profile.hide, *profile.show, profile.image, profile.grid.field if profile.grid else ""]
    ruled = [term.key or "" for clause in parse(profile.success) for term in clause]
    named += [
        key.removeprefix("final.") for key in ruled if key.startswith("final.") and _has_a_twin(key, known)
    ]
    # A draft hides such a field also if it came only after a step.
    named = [path for path in named if not any(withheld_paths({path.rpartition(".")[2]: 0}, GIVE_AWAYS))]
    for path in filter(None, named):
        if _seems_mistyped(path, known, observation):
            yield f"The profile names '{path}', which is not in the first observation. {suggest(path, known)}"


def _states_goal(spec: EnvSpec, shown: Json) -> bool:
    """On a hand-written server, any other prose is what the task is about, such as an email or a log."""
    if spec.dialect is None or spec.task_set:
        return bool(shown.get("task")) or _is_prose(shown)
    texts = [as_text(value) for name, value in shown.items() if _GOAL.search(name)]
    return any(len(text.split()) >= WORDS_IN_A_GOAL for text in texts)


def _has_instructions(template: Template) -> bool:
    spec, profile = template.spec, template.profile
    if profile.turn:  # A seat is always told which it is.
        return bool(profile.instructions) or len(spec.instructions.split()) > 12
    # A tool server's description is that of its tools, and no task.
    return bool(spec.instructions) or (_is_prose(spec.description) and not (spec.dialect and spec.tools))


def _is_prose(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_prose, value.values() if isinstance(value, dict) else value))
    return (
        isinstance(value, str)
        and sum(word.isalpha() and len(word) > 1 for word in value.split()) >= WORDS_IN_A_GOAL
    )


def _has_a_twin(key: str, known: list[str]) -> bool:
    """The last observation may have fields that the first lacks, so only a near miss is a sign of a slip."""
    return bool(get_close_matches(key.removeprefix("final."), known, 1, cutoff=0.9))


def _seems_mistyped(path: str, known: list[str], observation: Json) -> bool:
    """A field inside one that is empty at the start may well come later."""
    parent, dot, _ = path.rpartition(".")
    if path in known or field_at(observation, path) is not None:
        return False
    inside = field_at(observation, parent) if dot else None
    return path.partition(".")[0] not in known or (isinstance(inside, dict) and bool(inside))
