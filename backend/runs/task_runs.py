"""From tasks to the plan of a run, and what that run will cost."""

from typing import Any

from rollbook.backend.core.wording import plural
from rollbook.backend.runs.plan import Plan, as_list
from rollbook.backend.runs.preview import is_model
from rollbook.backend.runs.tasks import need_task
from rollbook.backend.scoring.grading import calls_a_model, make_graders
from rollbook.backend.tasks.check import Check, check_tasks
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import HeldTasks, TaskSource

MODEL_CONCURRENCY = 8


def plan_for(tasks: TaskPlan, episodes: int | None = None, **options: Any) -> Plan:
    """Plans every task, or the first `episodes` of them, or those that the option `task` names."""
    count = len(as_list(options.get("task"))) or min(tasks.size, episodes or tasks.size)
    return Plan(env=tasks.name, tasks=tasks, episodes=count, **options)


def check_run(plan: Plan, source: TaskSource) -> Check:
    if plan.tasks is None:
        return Check()
    if plan.task:
        chosen = [need_task(source, task_id) for task_id in as_list(plan.task)]
        source = HeldTasks(
            source.task_set, [task.model_copy(update={"number": at}) for at, task in enumerate(chosen)]
        )
    return check_tasks(source, plan.episodes, make_graders(plan.tasks))


def calls_to_come(plan: Plan) -> str:
    least = plan.episodes * (plan.until_wins or plan.attempts)
    tries = f"{least:,} to {plan.total:,}" if least < plan.total else f"{least:,}"
    calls = "call" if plan.total == 1 else "calls"
    said = [f"{plural(plan.episodes, 'task')}, {tries} {'attempt' if plan.total == 1 else 'attempts'}."]
    if not is_model(plan.policy):
        said.append("No model plays them.")
    elif plan.tasks and plan.tasks.tools:
        said.append(f"At least {plural(least, 'call')} of the model, and one more for each use of a tool.")
    else:
        said.append(f"{tries} {calls} of the model, and one more for each reply that is empty or cut off.")
    if judges := sum(map(calls_a_model, plan.tasks.graders if plan.tasks else [])):
        said.append(f"Up to {plural(judges * plan.total, 'call')} to grade them.")
    return " ".join(said)
