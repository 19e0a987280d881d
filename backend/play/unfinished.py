"""Games that a person left before their end. Their checkpoints wait to be resumed or discarded."""

from rollbook.backend.core.environment import Environment
from rollbook.backend.core.observations import Diverged
from rollbook.backend.play import checkpoints, transcript
from rollbook.backend.play.forks import Fork, seat_opponents
from rollbook.backend.play.live_game import LiveGame, person
from rollbook.backend.play.origins import whole_match
from rollbook.backend.play.rollout import Rollout
from rollbook.db.database import Database
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import existing_ids, get_episode, summaries
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.filters.syntax import quote
from rollbook.db.records import Episode, Json

LISTED = 10


def unfinished_games(db: Database, reviewer: str, env: str, parent: int | None = None) -> list[Json]:
    """The reviewer's, latest first: in this environment, and forks of this episode or no forks."""
    player = quote(person(reviewer).name)
    where = f"status:running run:none policy:{player} env:{quote(env)} parent:{parent or 'none'}"
    return list(summaries(db, where, limit=LISTED))


def resume_game(db: Database, env: Environment, episode_id: int) -> LiveGame:
    """Where the environment does not play its steps in the same way again, they are stored as they stand."""
    checkpoint = _checkpoint(db, episode_id)
    rollout = Rollout(env, checkpoints.rewound(checkpoint))
    try:
        rollout.replay(checkpoint)
    except Diverged as difference:
        ended = [episode.model_copy(update={"status": "truncated"}) for episode in checkpoint]
        add_episodes(db, ended, replacing=[episode.id or 0 for episode in checkpoint])
        raise Diverged(
            f"The game cannot go on, so episode {episode_id} is stored as it stands. {difference} "
            "The environment may ignore seeds, or have changed."
        ) from None
    seat_opponents(rollout)
    own = rollout.episodes[0]
    transcript.drop_untaken_calls(own)
    if own.parent and existing_ids(db, [own.parent]):
        game: LiveGame = Fork(db, rollout, get_episode(db, own.parent))
    else:
        game = LiveGame(db, rollout)
    game.await_turn()
    return game


def discard_game(db: Database, episode_id: int) -> None:
    ids = ",".join(str(episode.id) for episode in _checkpoint(db, episode_id))
    delete_episodes(db, f"id:{ids} status:running")


def _checkpoint(db: Database, episode_id: int) -> list[Episode]:
    episode = get_episode(db, episode_id)
    if episode.status != "running" or episode.run is not None:
        raise RollbookError(
            f"Episode {episode_id} is not an unfinished game. It may have ended in another tab."
        )
    return whole_match(db, episode)
