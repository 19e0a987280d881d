"""A plan made ready to play."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from rollbook.backend.core.environment import (
    EnvError,
    EnvFactory,
    Environment,
    Refused,
    closing_env,
    is_instant,
)
from rollbook.backend.core.observations import Diverged
from rollbook.backend.core.options import named
from rollbook.backend.core.policy import Metered, policy_seed
from rollbook.backend.core.prompts import shows_task
from rollbook.backend.envs.profiles.apply import with_profile
from rollbook.backend.envs.registry import env_factory
from rollbook.backend.jobs.waiting import Waiter
from rollbook.backend.openenv.missing_lines import ask_for_lines, missing_lines
from rollbook.backend.play import checkpoints
from rollbook.backend.play.bookkeeping import new_episode
from rollbook.backend.play.rollout import OnStep, Rollout
from rollbook.backend.policies.registry import is_model, make_policy, policy_names
from rollbook.backend.runs import seeds
from rollbook.backend.runs.duel import Ladder
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.tasks import Tasks
from rollbook.backend.runs.tries import Tries
from rollbook.backend.system.urls import is_url, without_query
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import HeldTasks, StoredTasks, TaskSource
from rollbook.db.database import Database
from rollbook.db.episodes.packing import Packed
from rollbook.db.episodes.queries import find_episodes, run_results
from rollbook.db.errors import ProfileError, RollbookError, suggest
from rollbook.db.library import tasks as stored_tasks
from rollbook.db.records import EnvSpec, Episode, Fault, Json, PolicySpec
from rollbook.db.records.credentials import without_credentials
from rollbook.db.records.facts import fail
from rollbook.db.records.profile import Profile

NO_REPLAY: Fault = "replay"
"""The fault of a checkpoint that cannot go on. It is kept outside its run."""


class Game:
    """Each index is played the same way whenever, and wherever, it is played.

    A one-player game has the single seat "".
    """

    open_env: EnvFactory
    server_spec: EnvSpec | None = None
    """What the server that its tasks are played on says about itself."""
    notices: Sequence[str] = ()
    """What a run says once about its tools."""

    def __init__(
        self,
        plan: Plan,
        server: str | None = None,
        db: Database | None = None,
        tasks: TaskSource | None = None,
    ) -> None:
        """`server` is a URL at which to play a built-in environment. `tasks` are a plan's that are not stored yet."""
        self.plan = plan
        _check_profile(plan)
        target = server or plan.env
        if plan.tasks:
            from rollbook.backend.tasks.environment import TaskEnvFactory

            tasks = _source(plan.tasks, db) if tasks is None else tasks
            self.open_env = factory = TaskEnvFactory(plan.tasks, tasks, plan.timeout, plan.profile)
            self.server_spec, self.notices = factory.server_spec, factory.notices
        else:
            self.open_env = env_factory(target, plan.timeout, profile=plan.profile)
        with closing_env(self.open_env()) as probe:
            self.own_spec = own_spec = probe.spec
            self.tasks = Tasks(plan, probe, tasks)
        if not plan.tasks:
            self.open_env = env_factory(target, plan.timeout, own_spec, plan.profile)
        spec = _as_played(plan, own_spec, self.tasks.ids)
        self.seat, names = _seating(plan, spec)
        self.policies = {seat: make_policy(name, spec.name, plan.model, db) for seat, name in names.items()}
        self.instant = all(map(is_instant, (probe, *self.policies.values())))
        self.spec = spec.model_copy(update={"name": plan.env_name}) if plan.env_name else spec
        self._env_specs = {seat: self.spec.for_seat(seat) if seat else self.spec for seat in names}
        said = plan.profile.honours_seeds if plan.profile else None
        self.seeds_ignored = ""
        if plan.seeds_ignored or said is False:
            self._ignore_seeds(plan.seeds_ignored or "its profile says so")
        self._is_foreign = is_url(plan.env) and own_spec.hidden_chance is None
        self.doubts_seeds = self._is_foreign and said is None
        """Whether it is somebody else's server, of whose seeds nothing is known beforehand."""
        self._checked, self._checking = False, threading.Lock()
        self.players = {seat: policy.spec for seat, policy in self.policies.items()}
        if plan.policy_name:
            self.players[self.seat] = self.players[self.seat].model_copy(update={"name": plan.policy_name})
        self._ladder = Ladder()
        self.has_connected = False
        """Until then, a server that cannot be reached is a wrong address, and no outage."""
        self.unfinished: dict[int | None, list[Episode]] = {}
        self.tries = Tries(plan, bytearray())

    @property
    def tokens_used(self) -> int:
        return sum(policy.tokens_used for policy in self.policies.values() if isinstance(policy, Metered))

    def recall(self, db: Database, run_id: int) -> None:
        """Before a resume: read what later episodes depend on, and the steps that were already paid for."""
        self.unfinished = {}
        for episode in find_episodes(db, f"run:{run_id} status:running"):
            self.unfinished.setdefault(episode.run_index, []).append(episode)
        if self.plan.ladder:
            stored = run_results(db, run_id)
            self._ladder.outcomes = {
                index: seats[self.seat].meta.get("outcome") for index, seats in stored.items()
            }

    def check_server(self, env: Environment, run_id: int) -> None:
        """Once, before the first episode: does somebody else's server take each task, and the seed?"""
        if self._checked or not self._is_foreign:
            return
        with self._checking:
            if self._checked:
                return
            for start in self.tasks.starts_to_check():
                self._need_start(Rollout(env, self.unplayed(run_id, start * self.plan.attempts)))
            if self.doubts_seeds and not self.seeds_ignored:
                # The episodes will meet the same fault, and report it in the usual way.
                with suppress(EnvError, ProfileError):
                    if evidence := seeds.difference_in_plays(lambda: Rollout(env, self.unplayed(run_id, 0))):
                        self._ignore_seeds(evidence)
            self._checked = True

    def _need_start(self, rollout: Rollout) -> None:
        try:
            rollout.reset()
        except Refused:
            raise
        except (EnvError, ProfileError):
            pass  # Its episode will meet the same fault.

    def _ignore_seeds(self, evidence: str) -> None:
        self.seeds_ignored = evidence
        self._env_specs = {
            seat: spec.model_copy(update={"honours_seeds": False}) for seat, spec in self._env_specs.items()
        }

    def start(
        self, env: Environment, run_id: int, index: int, waiter: Waiter | None = None
    ) -> tuple[Rollout, list[Episode]]:
        """It goes on from a checkpoint. One that does not replay comes back too, ended, and it starts again."""
        checkpoint, left_behind = self.unfinished.pop(index, []), []
        # Scripts start again, at no cost, since their chance cannot be taken up halfway.
        if checkpoint and any(stored.messages for stored in checkpoint):
            for stored in checkpoint:
                stored.policy_spec = self.players[stored.seat]
            try:
                return checkpoints.resume(env, checkpoint, self.policies, self.plan.max_steps, waiter), []
            except Diverged as difference:
                left_behind = checkpoint
                for stored in checkpoint:
                    fail(stored, NO_REPLAY, f"It could not be resumed. {difference}")
        fresh = self.unplayed(run_id, index)
        return Rollout(env, fresh, self.policies, self.plan.max_steps, waiter=waiter), left_behind

    def finish(self, rollout: Rollout, index: int, on_step: OnStep | None = None) -> list[Episode]:
        episodes = rollout.run(on_step)
        if self.plan.ladder:
            self._ladder.outcomes[index] = episodes[0].meta.get("outcome")
        return episodes

    def next_try(self, index: int, ended: Sequence[Packed]) -> int | None:
        """The attempt that must follow the one which has ended, if any."""
        if not self.plan.until_wins:
            return None
        return self.tries.record(index, any(packed.won and packed.place[1] == self.seat for packed in ended))

    def unplayed(self, run_id: int, index: int) -> list[Episode]:
        plan = self.plan
        start, attempt = divmod(index, plan.attempts)
        seed = plan.seed + start
        reset = self.tasks.arguments(start) | plan.stored_reset
        if plan.starts:
            reset |= plan.starts[start] | plan.reset  # Its run may have overruled the profile.
        if plan.ladder:
            reset["difficulty"] = self._ladder.difficulty(index)
        return [
            new_episode(
                self._env_specs[seat],
                player,
                reset,
                place,
                seat=seat,
                match=f"{run_id}/{index}" if seat else None,
                run=run_id,
                run_index=index,
                attempt=0 if self.seeds_ignored else attempt,
                policy_seed=policy_seed(seed, attempt, place),
                train_step=_train_step(player),
                extra_try=True if plan.until_wins and attempt >= plan.until_wins else None,
            )
            for place, (seat, player) in enumerate(self.players.items())
        ]


def _source(plan: TaskPlan, db: Database | None) -> TaskSource:
    if db is None:
        return HeldTasks(stored_tasks.TaskSet(plan.key, plan.name, plan.size))
    return StoredTasks(db, plan.key)


def _check_profile(plan: Plan) -> None:
    profile = plan.profile or Profile()
    if plan.until_wins and profile.success:
        raise ProfileError(
            "A success rule judges an episode only as it is stored, too late for "
            f"{named(Plan, 'until_wins')}. Leave one out."
        )
    if plan.tasks and (profile.history is not None or profile.seats):
        raise ProfileError("A task is told once, to one player. Leave history, turn and seats out.")


def _as_played(plan: Plan, spec: EnvSpec, task_ids: list[str]) -> EnvSpec:
    """An empty profile lets a tool agent be told of final answers, and shows a task that is a sentence."""
    profile = plan.profile
    own_task = is_url(plan.env) and any(
        task not in spec.tasks and shows_task(Profile(), task) for task in task_ids
    )
    if profile is None and not plan.tasks and (spec.tools or own_task):
        profile = Profile()
    return spec if profile is None else with_profile(spec, profile)


def _train_step(player: PolicySpec) -> int | None:
    """A checkpoint of a training run says in its settings how far that had come."""
    step = player.settings.get("train_step")
    return step if type(step) is int else None


def _seating(plan: Plan, spec: EnvSpec) -> tuple[str, dict[str, str]]:
    """The seat of the plan's policy, and the name of the policy in each seat."""
    if not spec.seats:
        if plan.seat or plan.opponent:
            raise RollbookError(f"{spec.name} has one player, so it takes no seat and no opponent.")
        return "", {"": plan.policy or "random"}
    own = plan.seat or list(spec.seats)[-1]
    if own not in spec.seats:
        raise RollbookError(f"{spec.name} has no seat '{own}'. {suggest(own, spec.seats)}")
    chosen = {seat: plan.policy if seat == own else plan.opponent for seat in spec.seats}
    return own, {seat: name or default_policy(spec, seat) for seat, name in chosen.items()}


def default_policy(spec: EnvSpec, seat: str) -> str:
    """A server writes its own spec, so it may suggest only a registered name, and never code to import."""
    suggested = spec.seats[seat].default_policy
    return suggested if suggested in policy_names(spec.name) else "random"


def need_known_actions(spec: EnvSpec, plan: Plan) -> None:
    """Refuses a hand-written server on which every action would be a guess."""
    if lines := missing_lines(spec, for_a_model=is_model(plan.policy) or is_model(plan.opponent)):
        raise ProfileError(ask_for_lines(lines))


def _as_stored(plan: Plan) -> Json:
    stored = plan.model_dump()
    if plan.model:
        stored["model"]["sampling"] = without_credentials(plan.model.sampling)
    stored["env"] = without_query(plan.env)
    if plan.tasks:
        stored["tasks"]["tools"] = without_query(plan.tasks.tools)
    return stored


def submit(db: Database, game: Game) -> int:
    """Store a run for a worker to play."""
    from rollbook.db.jobs.runs import create_run  # With it comes SQLModel, which a pool's children can spare.
    from rollbook.db.recorded.attempts import AGENT

    plan, policy = game.plan, game.players[game.seat].name
    plan.check_reset()
    need_known_actions(game.spec, plan)
    if plan.tasks and plan.tasks.rubric:
        from rollbook.backend.scoring.rubrics import check_grading_rubric

        check_grading_rubric(db, plan.tasks.rubric)
    if (source := game.tasks.source) is not None:
        stored_tasks.store(db, source.task_set, source)
        if plan.model and plan.model.saved:
            from rollbook.backend.holdout.marking import note_seen

            note_seen(db, plan.model.saved, source)
    return create_run(
        db,
        kind=AGENT if plan.agent else "play",
        env=game.spec.name,
        policy=policy,
        seat=game.seat,
        plan=_as_stored(plan),
        total=plan.total,
    )
