"""The stored estimates, as they bear on one episode's steps."""

from functools import lru_cache

from rollbook.backend.analysis.repairs import diagnose, may_be_hindsight
from rollbook.db.database import Database
from rollbook.db.derived.quality import stored as quality
from rollbook.db.derived.quality.estimation import moves_of
from rollbook.db.episodes.repairs import StoredBranch, played_from
from rollbook.db.jsontext import decode
from rollbook.db.records import Episode, Json

REMEMBERED_TRIES = 200_000


class Verdicts:
    """Make one for a batch of episodes: it remembers what it has looked up."""

    def __init__(self, db: Database, *, hindsight: bool = False) -> None:
        """With `hindsight`, a repair counts even where its win may be luck."""
        self._db, self._hindsight = db, hindsight
        self._fields = lru_cache(None)(lambda env: quality.situation_fields(db, env))
        self._has_moves = lru_cache(None)(lambda env: quality.has_moves(db, env))
        self._best_tries: dict[int, bool] = {}
        self._moves_in = lru_cache(20_000)(lambda env, situation: quality.moves_in(db, env, situation))

    def of_steps(self, episode: Episode) -> list[Json] | None:
        """A verdict for each step. None where the environment's situations do not recur."""
        moves = moves_of(episode, self._fields(episode.env)) if self._has_moves(episode.env) else []
        return [self._verdict(episode.env, *move) for move in moves] or None

    def unsound_steps(self, episode: Episode) -> set[int] | None:
        """Steps not to train on, or None where nothing can be said. A reviewer's `keep` wins.

        A repair comes first. Where situations do not recur, the steps of an instance's best attempt count as sound.
        """
        if episode.branch == "repair":
            unsound = set()
        elif repair := self.repair_of(episode):
            unsound = set(range(repair.step, len(episode.steps)))
        elif verdicts := self.of_steps(episode):
            unsound = {at for at, each in enumerate(verdicts) if not each["leading"]}
        elif (is_best := self._is_best_try(episode.id or 0)) is not None:
            unsound = set() if is_best else set(range(len(episode.steps)))
        elif "keep" in episode.marks.values():
            unsound = set(range(len(episode.steps)))
        else:
            return None
        return {at for at in unsound if episode.marks.get(at) != "keep"}

    def _is_best_try(self, episode_id: int) -> bool | None:
        """None if it has no rank. A task's tries are ranked together, so those of recent tasks are remembered."""
        if episode_id not in self._best_tries:
            if len(self._best_tries) > REMEMBERED_TRIES:
                self._best_tries.clear()
            self._best_tries |= quality.best_tries(self._db, episode_id)
        return self._best_tries.get(episode_id)

    def repair_of(self, episode: Episode) -> StoredBranch | None:
        """Returns its repair, if that shows which step lost it."""
        if episode.success is not False or (may_be_hindsight(episode) and not self._hindsight):
            return None
        branches = played_from(self._db, [episode.id or 0]).get(episode.id or 0, [])
        found = diagnose(episode, branches) if branches else None
        if found is None or found.verdict != "found":
            return None
        return next(branch for branch in branches if branch.id == found.repair)

    def _verdict(self, env: str, situation: str, action: str) -> Json:
        moves = self._moves_in(env, situation)
        if (own := moves.get(action)) is None:
            return {"verdict": "unknown", "visits": 0, "leading": False}
        # Over a whole export, the best guesses are worth training on. One alone is too often wrong to show.
        verdict: Json = {
            "verdict": "unknown" if own.verdict == "leading" else own.verdict,
            "visits": own.visits,
            "leading": own.verdict in ("sound", "leading"),
        }
        if own.verdict == "mistake":
            best = moves[own.best]
            verdict |= {
                "better": decode(own.best),
                "cost": best.value - own.value,
                "better_visits": best.visits,
            }
        return verdict
