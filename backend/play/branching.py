"""Replays a stored episode up to a step, and lets a policy play on from there."""

from rollbook.backend.analysis.decisive import turn_at, turn_starts
from rollbook.backend.analysis.poor_calls import poor_steps
from rollbook.backend.core.environment import Environment
from rollbook.backend.core.observations import first_difference
from rollbook.backend.core.policy import Policy, Speaker, policy_seed
from rollbook.backend.jobs.waiting import Waiter
from rollbook.backend.play import transcript
from rollbook.backend.play.bookkeeping import unplayed
from rollbook.backend.play.rollout import Rollout
from rollbook.db.episodes.repairs import FLAWED, SEARCH
from rollbook.db.records import Episode


def play_branch(
    env: Environment, parent: Episode, step: int, policy: Policy, number: int, waiter: Waiter
) -> Episode:
    """`number` tells it from the parent's other branches. Raises `Diverged` if the way to `step` is not as it was."""
    branch = unplayed(parent)
    branch.policy_spec, branch.policy_seed = policy.spec, policy_seed(parent.policy_seed or 0, number + 1)
    branch.parent, branch.fork_step, branch.branch, branch.extra_try = parent.id, step, "probe", True
    rollout = Rollout(env, [branch], {"": policy}, parent.step_limit, waiter=waiter)
    rollout.replay([parent], step)
    if step and isinstance(policy.start(branch.env_spec, 0), Speaker):
        transcript.write_out(branch)
    with rollout.faults_recorded():
        while not rollout.over:
            waiter.check_stop()
            said = len(branch.messages)
            rollout.move()
            if len(branch.messages) == said:
                transcript.record_last_step(branch)
        rollout.finish()
    departs, poor = max(step, _departure(parent, branch)), poor_steps(branch)
    branch.meta[SEARCH] = {"departs": departs}
    # Its first own turn is the first that is trained on, and the first other one is the better side of its pair.
    if any(not poor.isdisjoint(turn_at(branch, at)) for at in (step, departs) if at < len(branch.steps)):
        branch.meta[SEARCH][FLAWED] = True
    return branch


def _departure(parent: Episode, branch: Episode) -> int:
    """The first step of the turn in which the two first differ."""
    differs = first_difference(parent, branch)
    shared = set(turn_starts(parent)) & set(turn_starts(branch))
    return max((start for start in shared if differs is None or start <= differs), default=0)
