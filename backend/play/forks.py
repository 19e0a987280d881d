"""Goes back to a step of a stored episode, to take another action there."""

from collections.abc import Sequence

from rollbook.backend.core.environment import Environment, Refused
from rollbook.backend.core.observations import Diverged
from rollbook.backend.core.policy import Policy, PolicyError, Speaker
from rollbook.backend.play import transcript
from rollbook.backend.play.bookkeeping import unplayed
from rollbook.backend.play.live_game import LiveGame, person, registered_policy, user_faults_spared
from rollbook.backend.play.origins import is_observed, whole_match
from rollbook.backend.play.players import SeatedPlayer, as_action
from rollbook.backend.play.rollout import Rollout
from rollbook.backend.play.verify import need_reproduced, seats_of
from rollbook.backend.play.words import Words, add_words, need_same_meaning, words_of
from rollbook.backend.policies.registry import policy_names
from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.library.plans import TASK_PLAN
from rollbook.db.records import Episode, Json, Judgement, PolicySpec


class Fork(LiveGame):
    """The first new action is the person's. After it, a policy may move in the person's place."""

    def __init__(self, db: Database, rollout: Rollout, parent: Episode) -> None:
        super().__init__(db, rollout)
        self.parent, self.shared_steps = parent, self.episode.fork_step or 0
        self._stand_in: SeatedPlayer | None = None
        self.words = words_of(parent, self.shared_steps) if self.episode.messages else None
        """What is said with the corrected action: at first, what was said with the one that it replaces."""

    def act(self, action: Json, words: Words | None = None) -> None:
        """`words` are said with the first new action, in place of the parent's."""
        if not self.has_moved:
            if as_action(action) == self.parent.steps[self.shared_steps].action:
                raise Refused("That is the action that was taken. Choose another.")
            if self.words and words:
                self.words = words
            if self.words:
                # Before the environment takes the action, since that cannot be taken back.
                need_same_meaning(self.episode, as_action(action), self.words)
        self._dismiss_stand_in()
        super().act(action)

    def _record(self, asked: bool) -> None:
        super()._record(asked)
        if asked and self.words:
            add_words(self.episode, self.words)

    def let_move(self, policy: Policy) -> None:
        """One step by `policy`. If it gives no action, the game stays as it was."""
        if self.awaits_grader:
            self.finish()
            return
        self._need_turn()
        if not self.has_moved:
            raise RollbookError("Take the corrected action first. A policy can go on from there.")
        episode, players = self.episode, self.rollout.players
        players[episode.seat] = self._seat(policy)
        said, steps = len(episode.messages), len(episode.steps)
        try:
            with self.rollout.faults_recorded(PolicyError), user_faults_spared():
                self.rollout.move()
        except RollbookError:
            del episode.messages[said:]  # A reply that its user never answered is no step.
            self._dismiss_stand_in()
            raise
        finally:
            del players[episode.seat]
        if len(episode.steps) > steps:
            if len(episode.messages) == said:
                transcript.record_last_step(episode)
            episode.meta.setdefault("continued_by", {}).setdefault(policy.spec.name, []).append(steps)
            episode.policy_spec = _helped_by(episode.policy_spec, policy.spec)
        self.await_turn()

    def _seat(self, policy: Policy) -> SeatedPlayer:
        if self._stand_in is None or self._stand_in.policy.spec != policy.spec:
            self._dismiss_stand_in()
            if isinstance(policy.start(self.episode.env_spec, 0), Speaker):
                transcript.write_out(self.episode)
            self._stand_in = SeatedPlayer(policy, self.episode)
        return self._stand_in

    def _dismiss_stand_in(self) -> None:
        if self._stand_in:
            transcript.drop_untaken_calls(self.episode)
        self._stand_in = None

    def _store(self, said: Sequence[Judgement] = ()) -> None:
        if self.over:
            self._dismiss_stand_in()
            for episode in self.rollout.episodes:
                episode.arena = None  # A game played with hindsight is not rated.
            said = carried_skips(self.db, self.episode)
        super()._store(said)


def fork(db: Database, env: Environment, parent: Episode, step: int, reviewer: str = "") -> Fork:
    """`step` counts from 0. Raises `Diverged` if the environment does not play `parent` the same way."""
    check_step(parent, step)
    if not is_observed(parent):
        raise RollbookError(f"Episode {parent.id} has no observations. Edit its message instead.")
    sources = whole_match(db, parent)
    rollout = Rollout(env, [child_of(parent, step, reviewer), *map(unplayed, sources[1:])])
    _go_back(rollout, sources, step)
    rollout.limit = max(rollout.limit, sum(len(source.steps) for source in sources))
    for episode in rollout.episodes:
        episode.step_limit = parent.step_limit
    rollout.episodes[0].messages = transcript.messages_before(parent, step)
    seat_opponents(rollout)
    return Fork(db, rollout, parent)


def check_step(parent: Episode, step: int) -> None:
    if parent.status == "running":
        raise RollbookError(f"Episode {parent.id} is still being played. Fork it once it has ended.")
    if not 0 <= step < len(parent.steps):
        way_out = f"Choose a step from 1 to {len(parent.steps)}." if parent.steps else "It has no steps."
        raise RollbookError(f"Episode {parent.id} has no step {step + 1}. {way_out}")


def child_of(parent: Episode, step: int, reviewer: str) -> Episode:
    child = unplayed(parent)
    child.policy_spec = _helped_by(person(reviewer), parent.policy_spec) if step else person(reviewer)
    child.parent, child.fork_step, child.tools = parent.id, step, parent.tools
    child.step_limit = parent.step_limit
    if TASK_PLAN in parent.meta:
        child.meta[TASK_PLAN] = parent.meta[TASK_PLAN]
    return child


def carried_skips(db: Database, child: Episode) -> list[Judgement]:
    """The shared steps stay out of training, in the name of whoever marked them."""
    said = judgements.history(db, [child.parent or 0])[child.parent or 0]
    latest = {(j.step, j.reviewer): j for j in said if j.kind == "mark" and j.undone_at is None}
    return [
        mark for mark in latest.values() if mark.value == "skip" and (mark.step or 0) < (child.fork_step or 0)
    ]


def gives_a_pair(parent: Episode) -> bool:
    """Exports leave errors out."""
    return parent.status != "error"


def _helped_by(player: PolicySpec, helper: PolicySpec) -> PolicySpec:
    """An export warns of steps by a policy that is given the answers, in a fork too."""
    knows = helper.settings.get("knows_answers")
    return player.model_copy(update={"settings": {"knows_answers": True}}) if knows else player


def _go_back(rollout: Rollout, sources: Sequence[Episode], step: int) -> None:
    parent = sources[0]
    try:
        if parent.seat or parent.env_spec.hidden_chance is not False:
            need_reproduced(rollout.env, sources)
        rollout.replay(sources, step)
    except Diverged as difference:
        raise Diverged(
            f"The environment does not reproduce episode {parent.id}, so it cannot be forked and nothing "
            f"was stored. {difference} It may ignore seeds, or have changed. If only a counter or an id differs, "
            "name that field in a profile's volatile, and play again."
        ) from None


def seat_opponents(rollout: Rollout) -> None:
    """Each other seat gets the policy that had it if that is registered, else the seat's default."""
    spec = rollout.env.spec
    for episode in rollout.episodes[1:]:
        registered = episode.policy in policy_names(spec.name)
        name = episode.policy if registered else seats_of(rollout.env, episode)[episode.seat].default_policy
        policy = registered_policy(name, spec.name)
        if not episode.steps:
            episode.policy_spec = policy.spec
        elif name != episode.policy:
            episode.meta["stand_in"] = name
        # A script goes on from here, so a model's conversation would stop halfway.
        episode.messages, episode.tools = [], []
        for step in episode.steps:
            step.message = None
        rollout.players[episode.seat] = SeatedPlayer(policy, episode)
