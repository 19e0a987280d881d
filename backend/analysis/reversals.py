"""Says so when losses earn more than wins, which misleads every mean return and any training on the rewards."""

import shlex

from rollbook.backend.core.wording import plural
from rollbook.db.database import Database
from rollbook.db.filters.syntax import quote
from rollbook.db.statistics.reversals import Reversal as Reversal
from rollbook.db.statistics.reversals import reversals as reversals


def in_run(db: Database, run_id: int, env: str) -> list[Reversal]:
    """A run may hold only the losses, so the other episodes of its tasks count too."""
    return reversals(db, f"env:{quote(env)}", run_id)


def describe(found: Reversal) -> str:
    loss, win = found.loss, found.win
    return (
        f"A loss earned more than a win on {plural(found.tasks, 'task')} of {found.env}: episode {loss.episode} "
        f"lost with {loss.total_reward:.4g}, and episode {win.episode} won with {win.total_reward:.4g}."
    )


def with_command(found: Reversal) -> str:
    command = f"rollbook success {shlex.quote(f'env:{quote(found.env)}')} --return last"
    return (
        f"{describe(found)} If the environment pays for every try, count only the last: `{command}`, "
        'and return = "last" in the profile of later runs. Otherwise check the success rule.'
    )
