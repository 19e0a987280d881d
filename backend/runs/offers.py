"""Looks at a server that has no profile yet, and offers one: a shipped one, or a draft."""

import random
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rollbook.backend.core.environment import EnvError
from rollbook.backend.core.goals import GOAL_FIELD
from rollbook.backend.core.policy import CannotPlay, Turn
from rollbook.backend.envs.profiles.draft import Looked, draft_profile, may_pay_again
from rollbook.backend.envs.profiles.library import recognise
from rollbook.backend.envs.profiles.manifest import Manifest
from rollbook.backend.openenv.missing_lines import FIELDS_LINE, missing_lines, with_other_lines
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.policies.random_policy import random_action
from rollbook.backend.runs.game import Game
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.preview import known_fields, started
from rollbook.backend.runs.seeds import first_moves
from rollbook.db.database import Database
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.filters.syntax import quote
from rollbook.db.records.profile import Profile

STORED_EPISODES_READ = 100
LONGEST_TRIAL = 30


@dataclass(frozen=True)
class Offer:
    shipped: str | None
    draft: Profile
    fields: list[str]
    has_looked: bool
    """False where no game could be started, so that it knows only the schema."""
    lines_to_write: list[str]
    """What the draft's dialect still lacks."""


def offer(
    plan: Plan,
    server: str | None = None,
    db: Database | None = None,
    manifest: Manifest | None = None,
    *,
    tries_a_game: bool = False,
) -> Offer:
    """It looks at the start of a game. Where the server is busy or refuses that, the schema alone must do.

    With `tries_a_game`, it also repeats one valid action on a hand-written server, to see how that is paid.
    """
    bare = Plan(**plan.model_dump(include={"env", "episodes", "seed", "task", "reset", "timeout"}))
    game, looked = Game(bare, server), Looked()
    spec = game.own_spec
    lines = missing_lines(spec, for_a_model=True)
    if db and not spec.instructions:
        stored = find_episodes(db, f"env:{quote(spec.name)} -outcome:void")
        looked.episodes = list(islice(stored, STORED_EPISODES_READ))
    with suppress(EnvError), started(game) as rollout:
        looked.observations.append(rollout.result.observation)
        if spec.dialect is None:
            looked.observations.extend(first_moves(rollout))
        else:
            again = Rollout(rollout.env, game.unplayed(0, 0))
            again.reset()
            looked.second_opening = again.result.observation
            if tries_a_game and not (spec.tools or lines):
                _repeat_one_action(again, looked)
    opening = looked.observations[0] if looked.observations else None
    draft = draft_profile(spec, looked, manifest)
    if draft.dialect and draft.dialect.fields:
        lines = [line for line in lines if line != FIELDS_LINE]
    fields = [name for name in known_fields(spec, opening or {}) if name != GOAL_FIELD or not spec.goals]
    return Offer(recognise(spec, opening), draft, fields, opening is not None, with_other_lines(lines))


def _repeat_one_action(rollout: Rollout, looked: Looked) -> None:
    """Goes on to the end only if the server may pay again, since the end shows whether it grades."""
    episode = rollout.episodes[0]
    looked.episodes.append(episode)
    spec = episode.env_spec.model_copy(update={"action_schema": _bounded(episode.env_spec.action_schema)})
    with suppress(CannotPlay):
        action = random_action(spec, rollout.result.observation, random.Random(0))
        while not rollout.over and len(episode.steps) < LONGEST_TRIAL:
            rollout.act(Turn(action))
            looked.observations.append(rollout.result.observation)
            if len(episode.steps) == 2 and not may_pay_again(looked.observations[0], [episode]):
                break
        rollout.finish()


def _bounded(schema: Any) -> Any:
    """Gives each number that has no bounds the value 1, so that an action can be drawn."""
    if isinstance(schema, list):
        return list(map(_bounded, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") in ("integer", "number"):
        least = schema.get("minimum", min(schema.get("maximum", 1), 1))
        return {"minimum": least, "maximum": least} | schema
    return {key: _bounded(value) for key, value in schema.items()}
