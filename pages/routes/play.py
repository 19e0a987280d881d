"""What the Play page asks of the server."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import BaseModel, Field

from rollbook.backend.core.actions import has_user
from rollbook.backend.core.environment import Environment, ServerFull, Unreachable
from rollbook.backend.core.fields import without_fields
from rollbook.backend.core.prompts import withheld_fields
from rollbook.backend.envs.profiles.library import named_profile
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
from rollbook.backend.review.replay import drawn_grid, replays, shown_message
from rollbook.backend.runs.supervisor import refuse_code
from rollbook.backend.runs.task_runs import plan_for
from rollbook.db.errors import RollbookError
from rollbook.db.records import MAX_INTEGER, Json, Message
from rollbook.pages.components.context import db, supervisor
from rollbook.pages.components.forms import hand_form
from rollbook.pages.routes import replies
from rollbook.pages.routes.endpoints import EpisodeId, InBody, Key, router
from rollbook.pages.routes.markdown import with_markdown
from rollbook.pages.routes.named_policy import NamedPolicy, saved_policies

LISTED_STEPS = 30
Step = Annotated[int, Field(ge=1)]
"""It counts from 1, as the pages do."""
_games = OpenGames()


class Resumable(BaseModel):
    game: Key
    checkpoint: EpisodeId | None = None
    """An unfinished game to go on with, in place of a new one."""


class Start(Resumable):
    env: str
    tasks: Key | None = None
    """The key of the tasks that the page has made ready, with their tools, user and grader."""
    reviewer: str = ""
    seed: int | None = Field(default=None, ge=0, le=MAX_INTEGER)
    task: str | None = None
    seat: str | None = None
    profile: str | None = None
    reset: Json = Field(default_factory=dict)


class Forking(Resumable):
    episode: EpisodeId
    step: Step
    reviewer: str = ""
    url: str | None = None


class HandOver(NamedPolicy):
    game: Key


def _view(game: LiveGame) -> replies.GameView:
    episode, seen = game.episode, game.episode.final_observation or {}
    # A step's info may give the answer away, so the player gets it only after the game.
    listed = {"action", "reward", "info"} if game.over else {"action", "reward"}
    view = {
        # A person's game is trained on too, so it must not be played with the answer in sight.
        "observation": seen if game.over else without_fields(seen, withheld_fields(episode.env_spec, seen)),
        "grid": drawn_grid(episode.env_spec, seen),
        "controls": None if game.over else controls(episode.env_spec, seen, episode.steps),
        "instructions": episode.env_spec.instructions,
        "count": len(episode.steps),
        "steps": [step.model_dump(include=listed) for step in episode.steps[-LISTED_STEPS:]],
        "return": episode.total_reward,
        "moved": game.has_moved,
        "over": game.over,
        "checkpoint": next(iter(game.checkpoint), None),
        "stored": game.stored,
        "player": episode.policy,
        **episode.model_dump(include={"seed", "seat", "status", "error"}),
    }
    if episode.env_spec.task_set:
        view |= _task_view(game)
    if isinstance(game, Fork):
        view["fork"] = {
            "was": game.parent.steps[game.shared_steps].action,
            "words": game.words.model_dump() if game.words else None,
            "takes_text": takes_text(episode.env_spec),
            "return": game.parent.total_reward,
            "pairs": gives_a_pair(game.parent) and episode.status != "error",
            "policies": [*policy_names(game.env.spec.name), *saved_policies()],
        }
    return replies.GameView.model_validate(view)


def _task_view(game: LiveGame) -> Json:
    """Until the end, a person is shown only what an agent would be."""
    episode = game.episode
    view: Json = {
        "observation": None,
        "task": episode.task,
        "has_user": has_user(episode.env_spec),
        "awaits_grader": game.awaits_grader,
        "messages": [shown_message(message) for message in conversation_so_far(episode)],
    }
    for replay in replays(db(), [game.stored], whole_state=False) if game.stored else ():
        view["replay"] = replay | {"messages": [], "steps": []}
    return with_markdown(view)


def _resuming(asked: Resumable) -> Callable[[Environment], LiveGame] | None:
    if asked.checkpoint is None:
        return None
    if asked.checkpoint in _games.checkpoints():
        raise RollbookError(f"Episode {asked.checkpoint} is open in another tab. Go on with it there.")
    return partial(resume_game, db(), episode_id=asked.checkpoint)


@router.get("/play/unfinished")
def _unfinished(
    env: str, parent: EpisodeId | None = None, reviewer: str = ""
) -> list[replies.UnfinishedGame]:
    still_open = _games.checkpoints()
    found = unfinished_games(db(), reviewer, env, parent)
    return [replies.UnfinishedGame(**game) for game in found if game["id"] not in still_open]


@router.post("/play/start")
def _start(asked: Start) -> replies.GameView:
    if asked.tasks:
        return _view(_start_task(asked, asked.tasks))
    options = asked.model_dump(exclude={"game", "env", "tasks", "checkpoint", "profile"})
    profile = named_profile(db(), asked.profile) if asked.profile else None
    if asked.checkpoint is not None:
        profile = get_episode(db(), asked.checkpoint).env_spec.profile
    game = _games.start(
        asked.game,
        lambda: open_env(asked.env, supervisor().address, profile),
        _resuming(asked) or (lambda env: new_game(db(), env, profile=profile, **options)),
    )
    return _view(game)


def _start_task(asked: Start, key: str) -> LiveGame:
    resume = _resuming(asked)
    if resume and asked.checkpoint:
        # It goes on with the tools and the user that it began with.
        left = get_episode(db(), asked.checkpoint)
        return _games.start(
            asked.game, lambda: open_first(origins(db(), left), left.env_spec.profile), resume
        )
    ready = hand_form.offered(key)
    refuse_code(plan_for(ready.plan))
    begin = partial(ready.new_game, db(), task_id=asked.task or "", reviewer=asked.reviewer)
    return _games.start(asked.game, ready.open, begin)


@router.post("/play/fork")
def _fork(asked: Forking) -> replies.GameView | replies.NoServer:
    parent = get_episode(db(), asked.episode)
    try:
        game = _games.start(
            asked.game,
            lambda: open_first(
                origins(db(), parent, asked.url), parent.env_spec.profile, supervisor().address
            ),
            _resuming(asked) or (lambda env: fork(db(), env, parent, asked.step - 1, asked.reviewer)),
        )
    except ServerFull:
        raise
    except Unreachable as error:
        return replies.NoServer(unreachable=str(error))
    return _view(game)


@router.post("/play/act")
def _act(game: InBody[Key], action: InBody[Json], words: InBody[Words | None] = None) -> replies.GameView:
    """`words` are what a fork's first action is said with."""
    with _games.playing(game) as live:
        if isinstance(live, Fork):
            live.act(action, words)
        else:
            live.act(action)
        return _view(live)


@router.post("/play/hand-over")
def _hand_over(asked: HandOver) -> replies.GameView:
    with _games.playing(asked.game) as game:
        if not isinstance(game, Fork):
            raise RollbookError("A demonstration is played by hand. Only a fork can be left to a policy.")
        name, model = asked.resolve(game.env.spec.name)
        game.let_move(make_policy(name, game.env.spec.name, model))
        return _view(game)


@router.post("/play/finish")
def _finish(game: InBody[Key]) -> replies.GameView:
    with _games.playing(game) as live:
        live.finish()
        return _view(live)


@router.post("/play/stay")
def _stay(game: InBody[Key]) -> replies.GameView:
    with _games.playing(game) as live:
        return _view(live)


@router.post("/play/resume")
def _resume(game: InBody[Key]) -> replies.GameView | None:
    return _stay(game) if _games.is_open(game) else None


@router.get("/play/message")
def _message(episode: EpisodeId, step: Step) -> replies.MessageToEdit:
    parent = get_episode(db(), episode)
    at = message_of(parent, step - 1)
    return replies.MessageToEdit(
        before=[shown_message(message) for message in parent.messages[:at]],
        message=parent.messages[at].model_dump(),
        pairs=gives_a_pair(parent),
    )


@router.post("/play/edit")
def _edit(
    episode: InBody[EpisodeId], step: InBody[Step], message: InBody[Message], reviewer: InBody[str] = ""
) -> int:
    return edit_message(db(), get_episode(db(), episode), step - 1, message, reviewer)


@router.post("/play/away")
def _away(game: InBody[Key]) -> None:
    _games.away(game)


@router.post("/play/leave")
def _leave(game: InBody[Key]) -> None:
    _games.leave(game)


@router.post("/play/discard")
def _discard(checkpoint: InBody[EpisodeId]) -> None:
    discard_game(db(), checkpoint)
