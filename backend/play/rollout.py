"""The one episode loop: for runs, duels, forks, live games, `verify` and `collect_episode`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import cast

from rollbook.backend.core.actions import SAY, is_final_answer
from rollbook.backend.core.environment import (
    EnvError,
    Environment,
    Graded,
    Refused,
    SessionLost,
    StepResult,
    Unreachable,
)
from rollbook.backend.core.goals import GOAL_FIELD
from rollbook.backend.core.images import with_image
from rollbook.backend.core.observations import Diverged, need_same_observation
from rollbook.backend.core.policy import BadAnswer, CannotPlay, Policy, PolicyError, Turn
from rollbook.backend.core.prompts import shows_task
from rollbook.backend.core.rewards import same_reward
from rollbook.backend.jobs.waiting import Stopped, Waiter
from rollbook.backend.play import bookkeeping, sides
from rollbook.backend.play.players import SeatedPlayer
from rollbook.db.errors import describe
from rollbook.db.jsontext import as_text, sized_snapshot
from rollbook.db.records import Episode, Json
from rollbook.db.records.facts import fail

MAX_OBSERVED_BYTES = 150 * 2**20
"""With one more reply of the largest size, the episode can still be stored."""
LOSSES_A_CALL = 3
"""A reset or an action that ends its session this often is at fault itself."""
UNTAKEN = "untaken_action"
"""In an episode's metadata: a model's action that was paid for, and that the environment did not answer."""
OnStep = Callable[[Sequence[Episode]], None]
"""It may raise `Stopped`."""


class Rollout:
    """One game, with an episode for each seat. A game for one has the seat "".

    A seat with no policy is a person's: `run` returns when that seat is to move, and `act` makes the move.
    With a `waiter`, a server that goes away is waited for, and the game goes on in a new session.
    """

    result: StepResult[Json]
    to_move: Episode
    limit: int

    def __init__(
        self,
        env: Environment,
        episodes: Sequence[Episode],
        policies: Mapping[str, Policy] | None = None,
        max_steps: int | None = None,
        *,
        size_guard: bool = True,
        waiter: Waiter | None = None,
    ) -> None:
        self.env, self.episodes = env, list(episodes)
        self._seats = {episode.seat: episode for episode in episodes}
        self.players = {seat: SeatedPlayer(p, self._seats[seat]) for seat, p in (policies or {}).items()}
        self._max_steps, self._size_guard, self._waiter = max_steps, size_guard, waiter
        self._moves = self._observed_bytes = 0
        self._started = False
        self._goal = ""
        self._graded = cast(Graded, env) if episodes[0].env_spec.task_set else None
        for episode in episodes:
            episode.status = "running"

    @property
    def over(self) -> bool:
        return self.episodes[0].status != "running" or self.result.done or self._moves >= self.limit

    def reset(self) -> None:
        reset = partial(self.env.reset, **self.episodes[0].reset)
        result = self._through_outages(self._waiter, reset) if self._waiter else reset()
        self._goal = "" if self._graded else bookkeeping.note_start(self.episodes, result)
        self.result = self._shown(result)
        opening = self._observe(self.episodes[0])
        bookkeeping.name_instance(self.episodes, self.result, opening)
        self.limit = bookkeeping.set_step_limit(self.episodes, opening, self._max_steps)
        if self._graded:
            self._graded.describe_task(self.episodes[0])
        self._started = True
        self._pass_turn(opening)

    def act(self, turn: Turn) -> None:
        """Take the move of the seat whose turn it is. After `Refused`, nothing has changed."""
        episode = self.to_move
        step = partial(self.env.step, turn.action)
        try:
            if is_final_answer(episode.env_spec, turn.action):
                result = StepResult(self.result.observation, done=True)
            else:
                result = self._shown(
                    self._through_outages(self._waiter, step, turn) if self._waiter else step()
                )
        except (Refused, Unreachable):
            raise
        except (Exception, Stopped):
            bookkeeping.add_messages(episode, turn.messages)
            if self._waiter and episode.messages:
                episode.meta[UNTAKEN] = turn.action
            raise
        bookkeeping.add_step(episode, turn, result)
        self.result, self._moves = result, self._moves + 1
        episode.final_observation = observation = self._observe(episode)
        self._pass_turn(observation)

    def move(self) -> None:
        """Ask the seated player, and again for as long as it can answer a refusal."""
        player, refusal = self.players[self.to_move.seat], ""
        while True:
            turn = player.turn(self.result.observation, refusal)
            try:
                return self.act(turn)
            except Refused as refused:
                refusal = str(refused)
                if not player.can_try_again:
                    raise BadAnswer(
                        f"The action {as_text(turn.action)[:500]} was refused. {refusal}"
                    ) from refused

    def run(self, on_step: OnStep | None = None) -> list[Episode]:
        """Play until the game is over, or a person is to move. `on_step` is called between two steps."""
        with self.faults_recorded():
            if not self._started:
                self.reset()
            while not self.over and self.to_move.seat in self.players:
                self.move()
                if on_step and (not self.over or (self._graded and self._graded.grades_slowly)):
                    on_step(self.episodes)
            if self.over:
                self.finish()
        return self.episodes

    def recall(self, source: Episode) -> None:
        """Before a reset that plays `source` again, since no simulated user says the same twice."""
        if self._graded:
            self._graded.recall(source)

    def replay(self, sources: Sequence[Episode], upto: int | None = None) -> None:
        """Reset, and take the stored actions of `sources`: all, or up to this step of the first of them.

        Raises `Diverged` unless the game goes as it did. The messages behind the steps are taken over.
        """
        try:
            self._take_stored_actions(sources, upto)
        except Refused as refusal:
            raise Diverged(f"A stored action is now refused. {refusal}") from None
        wanted = {source.seat: len(source.steps) for source in sources}
        if upto is not None:
            wanted = {sources[0].seat: upto}
        if any(len(self._seats[seat].steps) != steps for seat, steps in wanted.items()):
            raise Diverged("The game now ends sooner, or its seats move in another order.")
        for source in sources:
            bookkeeping.take_over_messages(self._seats[source.seat], source)

    def finish(self) -> None:
        """End the game where it stands."""
        episode, result = self.episodes[0], self.result
        if episode.status == "running":
            # Before the end, so that a grader's outage leaves an episode that can be resumed.
            scores = self._graded.grade(episode, result.done and not result.truncated) if self._graded else {}
            bookkeeping.end(self.episodes, result)
            if scores:
                bookkeeping.add_scores(episode, scores)

    @contextmanager
    def faults_recorded(self, *raised: type[Exception]) -> Iterator[None]:
        """A fault ends the game as an error. Faults that would hit every game, such as a dead server, are raised."""
        try:
            yield
        except Exception as error:
            if isinstance(error, (CannotPlay, Unreachable, Refused, *raised)):
                raise
            if isinstance(error, PolicyError):
                bookkeeping.end_by_policy(self.episodes, self.to_move, error)
            else:
                for episode in self.episodes:
                    fail(
                        episode,
                        error.fault if isinstance(error, EnvError) else "environment",
                        describe(error),
                    )
            if self._graded:
                self._graded.describe_task(self.episodes[0])

    def _through_outages(
        self, waiter: Waiter, call: Callable[[], StepResult[Json]], turn: Turn | None = None
    ) -> StepResult[Json]:
        is_said = turn and self._graded and SAY in turn.action
        whom, losses, lost = "the simulated user" if is_said else "the environment", 0, False
        with waiter.backoff(whom) as backoff:
            while True:
                try:
                    with waiter.request(whom):
                        if lost and self._started:
                            self._restore_session()
                        lost = False
                        return call()
                except (SessionLost, Unreachable) as fault:
                    losses += isinstance(fault, SessionLost) and not lost
                    if losses == LOSSES_A_CALL:
                        raise
                    lost = True
                    backoff.pause("no session", str(fault))

    def _restore_session(self) -> None:
        """Bring a new session to where the game stands. The players and their episodes stay as they are."""
        copies = [bookkeeping.unplayed(episode) for episode in self.episodes]
        try:
            Rollout(self.env, copies, max_steps=self._max_steps, size_guard=False).replay(self.episodes)
        except Diverged as difference:
            raise EnvError(
                f"The connection to the server was lost, and the game does not replay. {difference}"
            ) from None

    def _shown(self, result: StepResult[Json]) -> StepResult[Json]:
        """Adds to an observation, before it is stored, the profile's image and what the task asks."""
        episode = self.episodes[0]
        profile, observation = episode.env_spec.profile, result.observation
        if not (profile or self._goal) or not isinstance(observation, dict):
            return result
        if profile and profile.image:
            observation = with_image(profile, observation)
        # A model that is sent only its last turns would lose a task that it was told once.
        is_due = not self._started or (profile and profile.history is not None)
        if is_due and self._goal:
            observation = {GOAL_FIELD: self._goal} | observation
        if is_due and profile and not self._graded and shows_task(profile, episode.task):
            observation = {"task": episode.task} | observation
        return replace(result, observation=observation)

    def _observe(self, episode: Episode) -> Json:
        # A copy, since many environments change their board in place.
        observation, size = sized_snapshot(self.result.observation)
        if not isinstance(observation, dict):
            kind = type(self.result.observation).__name__
            raise EnvError(f"An observation must be a dict, and this one is {kind}.")
        self._observed_bytes += size
        return observation

    def _pass_turn(self, observation: Json) -> None:
        if len(self.episodes) == 1 and not self.episodes[0].seat:
            self.to_move = self.episodes[0]
        elif self.result.done:
            return
        else:
            self.to_move = sides.seat_to_move(self.episodes, observation)
        if self.to_move.final_observation is not observation:
            self.to_move.final_observation = observation
        if self._size_guard and self._observed_bytes > MAX_OBSERVED_BYTES and not self.over:
            raise EnvError(f"Its observations came to over {MAX_OBSERVED_BYTES >> 20} MiB. Play fewer steps.")

    def _take_stored_actions(self, sources: Sequence[Episode], upto: int | None) -> None:
        stored = {source.seat: source for source in sources}
        self.recall(sources[0])
        self.reset()
        while not self.result.done:
            episode = self.to_move
            source, taken = stored[episode.seat], len(episode.steps)
            step = source.steps[taken] if taken < len(source.steps) else None
            then = step.observation if step else source.final_observation
            need_same_observation(then, episode.final_observation, taken, source.env_spec)
            if step is None or (source is sources[0] and taken == upto):
                return
            self.act(Turn(step.action))
            episode.steps[-1].message = step.message
            # A seat's last reward was settled at the end of its match, so it is not the step's own.
            if not (episode.seat or same_reward(step.reward, now := episode.steps[-1].reward)):
                raise Diverged(f"Step {taken + 1} earned {step.reward} then, and {now} now.")
        first = sources[0]
        need_same_observation(first.final_observation, self.result.observation, self._moves, first.env_spec)


def play_episode(env: Environment, policy: Policy, episode: Episode) -> Episode:
    """A whole game for one."""
    return Rollout(env, [episode], {"": policy}).run()[0]
