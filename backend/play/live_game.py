"""A game that a person plays, one request at a time."""

import random
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rollbook.backend.core.environment import Environment, Refused, Unreachable, close_env
from rollbook.backend.core.limits import MAX_NAME_LENGTH
from rollbook.backend.core.policy import CannotPlay, Policy, Turn
from rollbook.backend.envs.profiles.apply import with_profile
from rollbook.backend.openenv.missing_lines import missing_lines
from rollbook.backend.play.bookkeeping import new_episode
from rollbook.backend.play.players import as_action
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.play.transcript import record_last_step
from rollbook.backend.policies.registry import make_policy, policy_names
from rollbook.backend.review.labels import default_reviewer
from rollbook.backend.tasks.users import UserFault
from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import ProfileError, RollbookError, suggest
from rollbook.db.records import EnvSpec, Json, Judgement, PolicySpec
from rollbook.db.records.profile import Profile

_SEEDS = 10**9
_NOTHING_LOST = "The game stands as it was, so you can try again."


def person(reviewer: str = "") -> PolicySpec:
    name = reviewer.strip() or default_reviewer()
    if len(name) > MAX_NAME_LENGTH:
        raise RollbookError(f"A name has at most {MAX_NAME_LENGTH} characters.")
    return PolicySpec(name=f"human:{name}")


def registered_policy(name: str, env: str) -> Policy:
    """The name comes from a browser or a server, and neither may name code."""
    if name not in policy_names(env):
        raise RollbookError(f"There is no policy '{name}' for {env}. {suggest(name, policy_names(env))}")
    return make_policy(name, env)


@contextmanager
def user_faults_spared() -> Iterator[None]:
    """A simulated user that breaks down or gives up ends a run's attempt. A person's game stays, and can ask it again."""
    try:
        yield
    except UserFault as fault:
        raise Unreachable(f"{fault} {_NOTHING_LOST}") from None


class LiveGame:
    """The rollout's first episode is the person's. From their first move, each step is stored as a checkpoint."""

    shared_steps = 0
    """How many of the person's steps were taken over from another episode."""

    def __init__(self, db: Database, rollout: Rollout) -> None:
        self.db, self.rollout, self.env, self.episode = db, rollout, rollout.env, rollout.episodes[0]
        self.stored: int | None = None
        """The person's episode, once it has ended."""
        self.checkpoint = [episode.id for episode in rollout.episodes if episode.id]
        if len(rollout.episodes) > 1 and not self.episode.match:
            match = uuid.uuid4().hex
            for episode in rollout.episodes:
                episode.match = match

    @property
    def has_moved(self) -> bool:
        return len(self.episode.steps) > self.shared_steps

    @property
    def over(self) -> bool:
        return self.episode.status != "running"

    @property
    def awaits_grader(self) -> bool:
        """Whether its last move is made, and a model that grades it did not answer."""
        return self.rollout.over and not self.over

    def act(self, action: Json) -> None:
        """Raises `Refused` for an action that the environment does not take, and the game goes on."""
        if self.awaits_grader:
            self.finish()
            return
        self._need_turn()
        asked, steps = not self.has_moved, len(self.episode.steps)
        try:
            with self.rollout.faults_recorded(), user_faults_spared():
                self.rollout.act(Turn(as_action(action)))
        except CannotPlay as outage:  # No other model is called within a step.
            cause = str(outage).partition(" Go on once")[0]  # That advice is for a job.
            raise Unreachable(f"The simulated user did not answer. {cause} {_NOTHING_LOST}") from None
        if len(self.episode.steps) > steps:
            self._record(asked)
        self.await_turn()

    def await_turn(self) -> None:
        """Let the other seat play, until the person is to move or the game is over."""
        try:
            self.rollout.run()
        except CannotPlay:
            if self.has_moved:
                self._store()
            raise
        if self.over:
            self.finish()
        elif self.has_moved:
            self._store()

    def finish(self) -> None:
        """End the game where it stands and store it. If the write fails, this can be called again."""
        with self.rollout.faults_recorded():
            self.rollout.finish()
        self.close()
        if self.has_moved and not self.stored:
            self._store()
            self.stored = self.checkpoint[0]

    def close(self) -> None:
        """Free the server's slot. The checkpoint stays."""
        close_env(self.env)

    def _record(self, asked: bool) -> None:
        record_last_step(self.episode, asked=asked)

    def _need_turn(self) -> None:
        if self.over:
            raise RollbookError("This game is over. Start another.")
        if self.rollout.to_move is not self.episode:  # The other seat's move was held up.
            self.await_turn()
            raise Refused("The other seat had yet to move. Look at the game again.")

    def _store(self, said: Sequence[Judgement] = ()) -> None:
        self.checkpoint = add_episodes(self.db, self.rollout.episodes, said, replacing=self.checkpoint)


def playable_spec(spec: EnvSpec, profile: Profile | None) -> EnvSpec:
    if profile:
        spec = with_profile(spec, profile)
    if missing_lines(spec, for_a_model=False):
        raise ProfileError(
            "The server does not publish what its step takes. State its dialect in a profile on the Run page, "
            "save that, and choose it here."
        )
    return spec


def new_game(
    db: Database,
    env: Environment,
    *,
    reviewer: str = "",
    seed: int | None = None,
    task: str | None = None,
    seat: str | None = None,
    reset: Json | None = None,
    profile: Profile | None = None,
) -> LiveGame:
    """Without a seed one is drawn and stored, so that every game can be played again."""
    spec, seed = playable_spec(env.spec, profile), random.randrange(_SEEDS) if seed is None else seed
    if profile:
        reset = profile.reset | (reset or {})
    if {"seed", "task_id"} & (reset or {}).keys():
        raise RollbookError("Give the seed and the task in their own fields, not as reset arguments.")
    seats = list(spec.seats) or [""]
    if (seat := seat or seats[-1]) not in seats:
        raise RollbookError(f"{spec.name} has no seat '{seat}'. {suggest(seat, seats) if spec.seats else ''}")
    opponents = {s: registered_policy(spec.seats[s].default_policy, spec.name) for s in seats if s != seat}
    players = {seat: person(reviewer)} | {name: policy.spec for name, policy in opponents.items()}
    arguments = {"seed": seed, **({"task_id": task} if task else {}), **(reset or {})}
    episodes = [
        new_episode(spec.for_seat(name) if name else spec, player, arguments, seats.index(name), seat=name)
        for name, player in players.items()
    ]
    rollout = Rollout(env, episodes, opponents)
    rollout.reset()
    game = LiveGame(db, rollout)
    game.await_turn()
    return game
