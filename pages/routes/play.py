"""What the Play page asks of the server."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import BaseModel, Field

from rollbook.backend.core.environment import Environment, ServerFull, Unreachable
from rollbook.backend.core.policy import Policy
from rollbook.backend.formats.chats.messages import message_row
from rollbook.backend.play.controls import controls
from rollbook.backend.play.edits import edit_message, message_of
from rollbook.backend.play.forks import Fork, fork, gives_a_pair
from rollbook.backend.play.live_game import LiveGame, new_game
from rollbook.backend.play.open_games import OpenGames
from rollbook.backend.play.origins import open_env, open_first, origins
from rollbook.backend.play.transcript import conversation_so_far
from rollbook.backend.play.unfinished import discard_game, resume_game, unfinished_games
from rollbook.backend.play.words import Words, takes_text
from rollbook.backend.policies.registry import make_policy, policy_names
from rollbook.backend.review.episodes import get_episode
from rollbook.backend.review.replay import drawn_grid, shown_message
from rollbook.db.errors import RollbookError
from rollbook.db.records import MAX_INTEGER, Json, Message
from rollbook.pages.components.context import db, supervisor
from rollbook.pages.routes.endpoints import InQuery, api_router
from rollbook.pages.routes.named_policy import NamedPolicy

router = api_router()
LISTED_STEPS = 30
_games = OpenGames()


class Open(BaseModel):
    game: Annotated[str, Field(min_length=1, max_length=64)]


class Unfinished(BaseModel):
    env: str
    parent: int | None = Field(default=None, ge=1, le=MAX_INTEGER)
    reviewer: str = ""


class Discarding(BaseModel):
    checkpoint: int = Field(ge=1, le=MAX_INTEGER)


class Resumable(Open):
    checkpoint: int | None = Field(default=None, ge=1, le=MAX_INTEGER)
    """An unfinished game to go on with, in place of a new one."""


class Start(Resumable):
    env: str
    reviewer: str = ""
    seed: int | None = Field(default=None, ge=0, le=MAX_INTEGER)
    task: str | None = None
    seat: str | None = None
    reset: Json = Field(default_factory=dict)


class Place(BaseModel):
    episode: int = Field(ge=1, le=MAX_INTEGER)
    step: int = Field(ge=1, description="Counts from 1, as the pages do.")
    reviewer: str = ""


class Forking(Resumable, Place):
    url: str | None = None


class Edit(Place):
    message: Message


class Act(Open):
    action: Json
    words: Words | None = None
    """What a fork's first action is said with."""


class HandOver(Open, NamedPolicy):
    pass


def _view(game: LiveGame) -> Json:
    episode, seen = game.episode, game.episode.final_observation or {}
    view = {
        "observation": seen,
        "grid": drawn_grid(episode.env_spec, seen),
        "controls": None if game.over else controls(episode.env_spec, seen, episode.steps),
        "instructions": episode.env_spec.instructions,
        "count": len(episode.steps),
        "steps": [{"action": step.action, "reward": step.reward} for step in episode.steps[-LISTED_STEPS:]],
        "return": episode.total_reward,
        "moved": game.has_moved,
        "over": game.over,
        "checkpoint": next(iter(game.checkpoint), None),
        "stored": game.stored,
        "player": episode.policy,
        **episode.model_dump(include={"seed", "seat", "status", "error"}),
    }
    if episode.env_spec.task_set:
        view["messages"] = [message_row(message) for message in conversation_so_far(episode)]
    if isinstance(game, Fork):
        view["fork"] = {
            "was": game.parent.steps[game.shared_steps].action,
            "words": game.words.model_dump() if game.words else None,
            "takes_text": takes_text(episode.env_spec),
            "return": game.parent.total_reward,
            "pairs": gives_a_pair(game.parent) and episode.status != "error",
            "policies": policy_names(game.env.spec.name),
        }
    return view


def _resuming(asked: Resumable) -> Callable[[Environment], LiveGame] | None:
    if asked.checkpoint is None:
        return None
    if asked.checkpoint in _games.checkpoints():
        raise RollbookError(f"Episode {asked.checkpoint} is open in another tab. Go on with it there.")
    return partial(resume_game, db(), episode_id=asked.checkpoint)


@router.get("/play/unfinished")
def _unfinished(asked: InQuery[Unfinished]) -> list[Json]:
    still_open = _games.checkpoints()
    found = unfinished_games(db(), asked.reviewer, asked.env, asked.parent)
    return [game for game in found if game["id"] not in still_open]


@router.post("/play/start")
def _start(asked: Start) -> Json:
    options = asked.model_dump(exclude={"game", "env", "checkpoint"})
    game = _games.start(
        asked.game,
        lambda: open_env(asked.env, supervisor().address),
        _resuming(asked) or (lambda env: new_game(db(), env, **options)),
    )
    return _view(game)


@router.post("/play/fork")
def _fork(asked: Forking) -> Json:
    parent = get_episode(db(), asked.episode)
    try:
        game = _games.start(
            asked.game,
            lambda: open_first(origins(db(), parent, asked.url), supervisor().address),
            _resuming(asked) or (lambda env: fork(db(), env, parent, asked.step - 1, asked.reviewer)),
        )
    except ServerFull:
        raise
    except Unreachable as error:
        return {"unreachable": str(error)}
    return _view(game)


@router.post("/play/act")
def _act(asked: Act) -> Json:
    with _games.playing(asked.game) as game:
        if isinstance(game, Fork):
            game.act(asked.action, asked.words)
        else:
            game.act(asked.action)
        return _view(game)


@router.post("/play/hand-over")
def _hand_over(asked: HandOver) -> Json:
    with _games.playing(asked.game) as game:
        if not isinstance(game, Fork):
            raise RollbookError("A demonstration is played by hand. Only a fork can be left to a policy.")
        game.let_move(_policy(asked, game.env.spec.name))
        return _view(game)


def _policy(asked: HandOver, env: str) -> Policy:
    name, model = asked.resolve(env)
    return make_policy(name, env, model)


@router.post("/play/finish")
def _finish(asked: Open) -> Json:
    with _games.playing(asked.game) as game:
        game.finish()
        return _view(game)


@router.post("/play/stay")
def _stay(asked: Open) -> Json:
    with _games.playing(asked.game) as game:
        return _view(game)


@router.post("/play/resume")
def _resume(asked: Open) -> Json | None:
    return _stay(asked) if _games.is_open(asked.game) else None


@router.get("/play/message")
def _message(asked: InQuery[Place]) -> Json:
    parent = get_episode(db(), asked.episode)
    at = message_of(parent, asked.step - 1)
    return {
        "before": [shown_message(message) for message in parent.messages[:at]],
        "message": parent.messages[at].model_dump(),
        "pairs": gives_a_pair(parent),
    }


@router.post("/play/edit")
def _edit(asked: Edit) -> int:
    return edit_message(db(), get_episode(db(), asked.episode), asked.step - 1, asked.message, asked.reviewer)


@router.post("/play/away")
def _away(asked: Open) -> None:
    _games.away(asked.game)


@router.post("/play/leave")
def _leave(asked: Open) -> None:
    _games.leave(asked.game)


@router.post("/play/discard")
def _discard(asked: Discarding) -> None:
    discard_game(db(), asked.checkpoint)
