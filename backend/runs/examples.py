"""Batches that need no model and no key, with which to try Rollbook."""

from collections.abc import Callable

from rollbook.backend.policies.registry import policy_names
from rollbook.backend.review.episodes import count_episodes, delete_run, doomed_by
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.task_runs import plan_for
from rollbook.backend.tasks.built_in import SHOP, shop_tasks
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.database import Database
from rollbook.db.jobs.runs import Run, runs_about

ABOUT = "an example"
"""What their plans say, and by which their runs are found."""
HANDS = 250
TASKS, ATTEMPTS = 40, 4
Batch = tuple[list[Plan], TaskSource | None]


def _blackjack() -> Batch:
    policies = policy_names("blackjack")
    return [Plan(env="blackjack", policy=policy, episodes=HANDS, about=ABOUT) for policy in policies], None


def _shop() -> Batch:
    source, tasks = shop_tasks()
    scripts = [policy for policy in policy_names(SHOP) if policy.startswith("scripted-")]
    return [plan_for(tasks, TASKS, policy=each, attempts=ATTEMPTS, about=ABOUT) for each in scripts], source


EXAMPLES: dict[str, Callable[[], Batch]] = {SHOP: _shop, "blackjack": _blackjack}


def stored_examples(db: Database) -> list[Run]:
    return runs_about(db, ABOUT)


def judged_by_people(db: Database, runs: list[Run]) -> int:
    """Returns how many of their episodes hold somebody's work: a label, a note, a mark or an answer."""
    ids = ",".join(str(run.id) for run in runs)
    return count_episodes(db, f"run:{ids} -label:none OR has:note,mark OR answered-by:people")


def remove_examples(db: Database) -> int:
    """Returns how many episodes went."""
    return sum(delete_run(db, run.id, len(doomed_by(db, f"run:{run.id}").ids)) for run in stored_examples(db))
