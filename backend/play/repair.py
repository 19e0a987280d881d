"""Lets a policy play on from the steps of each lost episode, and keeps a win: from the step that lost it, or any."""

import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, Field

from rollbook.backend.analysis.decisive import (
    DEFAULT_TRIES,
    MOST_TRIES,
    Search,
    best_win,
    most_branches,
    turn_starts,
)
from rollbook.backend.analysis.repairs import Diagnosis, diagnose
from rollbook.backend.analysis.takeovers import next_takeover, takeover_starts
from rollbook.backend.analysis.versions import version_notice
from rollbook.backend.core.environment import Environment, closing_env, has_one_game
from rollbook.backend.core.limits import DEFAULT_MAX_WAIT, LONGEST_MAX_WAIT, MAX_CONCURRENCY
from rollbook.backend.core.observations import Diverged
from rollbook.backend.core.policy import Metered, Policy
from rollbook.backend.core.wording import dollars, plural
from rollbook.backend.formats.shapes.unread import NO_OBSERVATIONS
from rollbook.backend.holdout.guard import Guard
from rollbook.backend.jobs.job import Job
from rollbook.backend.jobs.waiting import Stopped
from rollbook.backend.llm.settings import ModelSettings
from rollbook.backend.play.branching import play_branch
from rollbook.backend.play.origins import (
    Origin,
    OwnCode,
    TaskOrigin,
    is_observed,
    open_first,
    origin_key,
    origins,
)
from rollbook.backend.play.repair_costs import cost_from
from rollbook.backend.play.verify import need_reproduced
from rollbook.backend.policies.registry import is_model, make_policy
from rollbook.backend.review.episodes import delete_episodes, find_episodes, get_episode
from rollbook.backend.system.urls import is_url
from rollbook.db.database import Database
from rollbook.db.episodes import repairs
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.records import OWN_FAULTS, REPAIR_BRANCHES, Episode, Json

NOT_REPRODUCED = "its environment does not reproduce it"
BROKE_DOWN = "the policy or the environment broke down"
NO_ORIGIN = "no run names its environment; `rollbook repair --url` gives a server"
OWN_CODE = "its environment is your own code, which only `rollbook repair` imports"
MOST_BREAKDOWNS = 3
"""Before any episode is done. The rest would fare no better."""


class _Breakdown(Exception):
    """A branch failed before its first step, so it says nothing of the episode."""


class RepairPlan(BaseModel):
    model_config = ConfigDict(extra="forbid")

    policy: str
    model: ModelSettings | None = None
    tries: int = Field(default=DEFAULT_TRIES, ge=1, le=MOST_TRIES)
    """The most branches from one step, or in a takeover from one episode."""
    takeover: bool = False
    """Whether the aim is a win at the least cost, with no search for the decisive step."""
    imports_code: bool = False
    """Whether a run's own `module:Class` may be imported. No page sets this."""
    max_branches: int | None = Field(default=None, ge=1)
    """The job stops after so many in all."""
    url: str | None = None
    replay_tools: bool = False
    """Whether the user has agreed that their own tools are called."""
    concurrency: int | None = Field(default=None, ge=1, le=MAX_CONCURRENCY)
    """By default four episodes at once for a model, and one for any other policy."""
    max_wait: float = Field(default=DEFAULT_MAX_WAIT, ge=0, le=LONGEST_MAX_WAIT)


@dataclass
class Repairs:
    """Once the job has finished, every matching episode is in `diagnosed` or counted in `skipped`."""

    diagnosed: dict[int, Diagnosis] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    """By reason."""
    troubles: dict[int, str] = field(default_factory=dict)
    """By id, what went wrong with each of the skipped that was tried."""
    branches: int = 0
    """How many this job played."""
    steps: int = 0
    """Those that its policy took in them."""

    def summary(self) -> str:
        counts = Counter(map(_outcome, list(self.diagnosed.values())))
        names = {
            "found": "repaired",
            "hindsight": "won, perhaps by hindsight",
            "unwinnable": "not won from the start either",
            "not-won": "not won",
            "unsure": "unsure",
        }
        outcomes = [f"{counts[verdict]:,} {name}" for verdict, name in names.items() if counts[verdict]]
        played = plural(self.branches, "branch", "es")
        steps = f" Its policy took {plural(self.steps, 'step')}." if self.steps else ""
        return f"Played {played}. Episodes: {'; '.join(outcomes) or 'none is done'}.{steps}"


def _outcome(diagnosis: Diagnosis) -> str:
    if not diagnosis.repair:
        return diagnosis.verdict
    # A takeover is a win like any other, and claims nothing about the step at which it began.
    return "hindsight" if diagnosis.hindsight and diagnosis.verdict != "taken-over" else "found"


class Repairing(Job[int]):
    """Each branch is stored as it ends, so the same job again goes on where this one stopped."""

    kind = "repair"
    exclusive = True

    def __init__(self, db: Database, where: str, plan: RepairPlan) -> None:
        super().__init__(db, where, max_wait=plan.max_wait)
        self.plan, self.found, self.most_branches = plan, Repairs(), 0
        self.own_tools: set[str] = set()
        """The user's modules and servers whose tools it would call."""
        self._targets: dict[int, tuple[Origin, ...]] = {}
        self._origins: dict[tuple[object, ...], tuple[Origin, ...]] = {}
        self._policies: dict[str, Policy] = {}
        self._lock, self._begun, self._is_spent = threading.Lock(), 0, False
        self._shares_a_game = False
        self._paid_users: set[str] = set()
        self._price = plan.model.of(plan.policy.removeprefix("llm:")).price if plan.model else None
        self._least_cost = self._most_cost = 0.0
        self._done_before = 0
        self._held_out = Guard.of_held_out(db) if plan.takeover else None
        for episode in find_episodes(db, where):
            self._take_on(episode)
            self._shares_a_game |= has_one_game(episode.env_spec)
        self.total = len(self._targets)
        is_model = any(isinstance(policy, Metered) for policy in self._policies.values())
        self.threads = plan.concurrency or (4 if is_model else 0)
        if self._shares_a_game:
            self.threads = min(self.threads, 1)

    def budget(self) -> str:
        act = "take over" if self.plan.takeover else "play on from"
        if self._done_before == self.total:
            return (
                f"{self.plan.policy} is done with {plural(self.total, 'lost episode')}, so nothing is played."
            )
        due = plural(self.total - self._done_before, "lost episode")
        done = f", and is done with {self._done_before:,} more" if self._done_before else ""
        return f"{self.plan.policy} will {act} {due}{done}. {self.cost()}"

    def cost(self) -> str:
        most = min(self.most_branches, self.plan.max_branches or self.most_branches)
        said = f"That takes at most {plural(most, 'branch', 'es')}, each played to its end."
        if self._price and most:
            least = self._least_cost * min(1, most / (self.total - self._done_before))
            said += (
                f" Estimated cost: {dollars(least)} with one branch each, and "
                f"{dollars(self._most_cost * most / self.most_branches)} with all, if they are as long as the lost episodes."
            )
        users = ", ".join(sorted(self._paid_users))
        return f"{said} The simulated user {users} is called for each new turn." if users else said

    def tools_question(self) -> str:
        """Empty where no tool of the user's is called."""
        names = ", ".join(sorted(self.own_tools))
        return names and f"Each branch calls the tools of {names} again, with any effect that they have."

    def need_ready(self) -> None:
        if not self.total:
            reasons = "; ".join(f"{count:,}: {reason}" for reason, count in self.found.skipped.most_common())
            if not reasons:
                raise RollbookError(
                    f"No episode matches the filter. {version_notice(self.db, self.subject)}".strip()
                )
            raise RollbookError(f"No matching episode can be repaired ({reasons}).")

    def items(self) -> Iterable[int]:
        if self.own_tools and not self.plan.replay_tools:
            raise RollbookError(f"{self.tools_question()} To agree, pass replay_tools=True.")
        return list(self._targets)

    def result(self) -> Json:
        with self._lock:
            return {
                "branches": self.found.branches,
                "skipped": dict(self.found.skipped),
                "summary": self.found.summary(),
            }

    def work(self) -> None:
        try:
            super().work()
        except Stopped:
            self.message = "It was stopped."
            raise
        if self._is_spent:
            self.message = f"The budget of {plural(self._begun, 'branch', 'es')} is spent."
            raise Stopped

    def do(self, episode_id: int) -> None:
        if self._is_spent:
            return
        episode, played = get_episode(self.db, episode_id), list[int]()
        try:
            with closing_env(open_first(self._targets[episode_id], episode.env_spec.profile)) as env:
                self._search(env, episode, played)
        except Diverged as difference:
            # An environment that differs now and then has made no branch a fair one.
            if played:
                delete_episodes(self.db, f"id:{','.join(map(str, played))}")
            self._give_up(episode_id, NOT_REPRODUCED, f"It does not replay. {difference}")
        except _Breakdown as fault:
            self._give_up(episode_id, BROKE_DOWN, f"A branch could not start. {fault}")
            if self.found.skipped[BROKE_DOWN] >= MOST_BREAKDOWNS and not self.found.diagnosed:
                raise RollbookError(self.message) from None
        with self._lock:
            self.done = len(self.found.diagnosed) + len(self.found.troubles)

    def _give_up(self, episode_id: int, reason: str, trouble: str) -> None:
        with self._lock:
            self.message = self.found.troubles[episode_id] = trouble
            self.found.skipped[reason] += 1

    def _take_on(self, episode: Episode) -> None:
        if reason := _why_not(episode):
            self.found.skipped[reason] += 1
            return
        if self._held_out and self._held_out.has(episode.task_key):
            self.found.skipped["its task is held out, so no takeover of it could be trained on"] += 1
            return
        key = origin_key(episode)
        if key not in self._origins:
            self._origins[key] = origins(self.db, episode, self.plan.url, imports_code=self.plan.imports_code)
        if not (targets := self._origins[key]):
            is_own_code = bool(origins(self.db, episode, imports_code=True))
            self.found.skipped[OWN_CODE if is_own_code else NO_ORIGIN] += 1
            return
        if episode.env not in self._policies:
            self._policies[episode.env] = make_policy(self.plan.policy, episode.env, self.plan.model, self.db)
        self._targets[episode.id or 0] = targets
        task_set = episode.env_spec.task_set
        if task_set and task_set.user and is_model(task_set.user):
            self._paid_users.add(task_set.user)
        self._count_cost(episode)
        first = targets[0]
        if isinstance(first, TaskOrigin):
            self.own_tools |= {first.own_tools} - {""}
        elif isinstance(first, OwnCode):
            self.own_tools |= {first.name} if episode.env_spec.tools else set()
        elif is_url(first) and episode.env_spec.tools:
            self.own_tools.add(first)

    def _count_cost(self, episode: Episode) -> None:
        if self._standing(episode)[1] is None:
            self._done_before += 1
            return
        turns, tries = turn_starts(episode) or [0], self.plan.tries
        if self.plan.takeover:
            starts = takeover_starts(episode, tries)
        else:
            starts = [turns[len(turns) // 2]] * most_branches(len(turns), tries)
        self.most_branches += len(starts)
        if self._price:
            costs = {step: cost_from(episode, step, self._price) for step in set(starts)}
            self._least_cost += costs[starts[0]]
            self._most_cost += sum(costs[step] for step in starts)

    def _standing(self, episode: Episode) -> tuple[list[repairs.StoredBranch], int | None]:
        """Returns the branches of this kind that its policy has played, and the step of the next, if any is due."""
        episode_id, spec = episode.id or 0, self._policies[episode.env].spec
        stored = repairs.played_from(self.db, [episode_id], spec).get(episode_id, [])
        own = [each for each in stored if each.is_takeover == self.plan.takeover]
        if self.plan.takeover:
            return own, next_takeover(episode, own, self.plan.tries)
        return own, Search(turn_starts(episode) or [0], own, self.plan.tries).next_step()

    def _search(self, env: Environment, episode: Episode, played: list[int]) -> None:
        policy, episode_id, tries = self._policies[episode.env], episode.id or 0, self.plan.tries
        while True:
            own, step = self._standing(episode)
            if step is None:
                break
            if episode.steps and not played:
                need_reproduced(env, [episode])
            if not self._may_branch():
                return
            branch = play_branch(env, episode, step, policy, len(own), self.waiter)
            if branch.fault in ("policy", "environment", "user") and len(branch.steps) == step:
                raise _Breakdown(branch.error)
            branch.meta[repairs.SEARCH]["tries"] = tries
            if self.plan.takeover:
                branch.meta[repairs.SEARCH][repairs.TAKEOVER] = True
            played += self._store(branch, episode)
        decisive = None if self.plan.takeover else Search(turn_starts(episode) or [0], own, tries).repair
        win = decisive or best_win(own)
        chosen = win.id if win else None
        repairs.choose_repair(
            self.db, episode_id, chosen, [each.id for each in own], takeover=self.plan.takeover
        )
        marked = [each._replace(is_repair=each.id == chosen) for each in own]
        self.found.diagnosed[episode_id] = diagnose(episode, marked)

    def _may_branch(self) -> bool:
        """Branches that are under way go on when the budget is spent, since they are paid for."""
        with self._lock:
            self._is_spent = self._begun == self.plan.max_branches
            self._begun += not self._is_spent
            return not self._is_spent

    def _store(self, branch: Episode, parent: Episode) -> list[int]:
        # A branch has won only by the rule that its parent lost by.
        branch.success_rule, branch.env_success = parent.success_rule, branch.success
        ids = add_episodes(self.db, [branch])
        with self._lock:
            self.found.branches += 1
            self.found.steps += len(branch.steps) - (branch.fork_step or 0)
        if not self.threads:
            self.report()
        return ids


def _why_not(episode: Episode) -> str | None:
    gave_no_answer = episode.fault in OWN_FAULTS
    reasons = {
        "it was itself played to repair another": episode.branch in REPAIR_BRANCHES,
        "it has not ended, or ended in error": episode.status == "running"
        or (episode.status == "error" and not gave_no_answer),
        "it was won": episode.success,
        "it was imported from a log without its observations": NO_OBSERVATIONS in episode.unread,
        "it is a chat with no environment": not is_observed(episode) or not (episode.steps or gave_no_answer),
        "it is an edited copy": episode.meta.get("edited"),
        "it is a game for two": episode.seat,
        "its server ignores seeds": episode.env_spec.honours_seeds is False,
        "nothing says whether it was lost; `rollbook success` gives a rule": episode.success is None,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
