"""The part of `rollbook run` that reads and checks a task file."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from rollbook.backend.cli.common import field_pairs, warn
from rollbook.backend.core.wording import plural
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.preview import is_model
from rollbook.backend.runs.task_runs import MODEL_CONCURRENCY, calls_to_come, check_run, plan_for
from rollbook.backend.runs.tasks import task_ids
from rollbook.backend.scoring.grading import Grading
from rollbook.backend.system.urls import is_url
from rollbook.backend.tasks.built_in import SHOP, shop_tasks
from rollbook.backend.tasks.check import fitting_grader
from rollbook.backend.tasks.file import TaskFile
from rollbook.backend.tasks.plan import TaskPlan
from rollbook.backend.tasks.sources import TaskSource
from rollbook.db.database import Database, locate
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import Run
from rollbook.db.library.tasks import count_solved

NO_GRADER = "none"


@dataclass
class TaskOptions:
    file: Path | None
    fields: list[str]
    tools: str | None
    grading: Grading
    skip_check: bool
    encoding: str | None
    db: Path | None


def read_and_check(target: str, options: TaskOptions, given: dict[str, Any]) -> tuple[Plan, TaskSource]:
    """`target` is a task file, the built-in set, or the server that `options.file` is played on."""
    source, tasks = _read(target, options)
    if options.grading.graders:
        tasks.graders = [] if options.grading.graders == [NO_GRADER] else options.grading.graders
    elif not tasks.graders and (fitting := fitting_grader(source)):
        tasks.graders = [fitting]
        warn(f"The references call for the grader {fitting}. --grader chooses another, or {NO_GRADER}.")
    tasks.rubric, tasks.model = options.grading.rubric, options.grading.model
    # The user's own tools may not be safe in threads.
    if is_model(given.get("policy")) and (not options.tools or is_url(options.tools)):
        given = {"concurrency": MODEL_CONCURRENCY} | given
    if "policy" not in given:
        warn("Warning: with no --policy, `random` plays. For a model, add --policy llm:MODEL --base-url URL.")
    if "task" in given:
        given = given | {"task": task_ids(given["task"], lambda name: source.find(name) is not None)}
    plan = plan_for(tasks, **given)
    if not options.skip_check:
        check = check_run(plan, source)
        for line in [*check.facts, *(f"Warning: {warning}" for warning in check.warnings)]:
            warn(line)
        if check.faults:
            way_out = "Nothing was played. Correct the tasks, choose another --grader, or add --skip-check."
            raise RollbookError("\n".join([*check.faults, way_out]))
    warn(calls_to_come(plan))
    return plan, source


def say_what_was_solved(db: Database, run: Run) -> None:
    solved, played = count_solved(db, run.id)
    export = f"rollbook export --where 'run:{run.id} success:true' --per-instance 1 -o train.jsonl"
    way_on = f" For the best attempt at each: {export}" if solved else ""
    warn(f"Solved at least once: {solved:,} of {plural(played, 'task')}.{way_on}")


def _read(target: str, options: TaskOptions) -> tuple[TaskSource, TaskPlan]:
    if options.file and (options.tools or not is_url(target)):
        raise typer.BadParameter(
            "--tasks goes with a server's URL and no --tools: rollbook run URL --tasks FILE."
        )
    if target == SHOP:
        if options.fields or options.tools:
            raise typer.BadParameter(
                f"{SHOP} has its own columns and tools, so it takes no --field or --tools."
            )
        return shop_tasks()
    if not options.file and (is_url(target) or target in ENVIRONMENTS):
        raise typer.BadParameter("--grader, --field and --tools need a task file, alone or in --tasks FILE.")
    # A file that is refused must not leave a new database behind.
    with Database(options.db) if locate(options.db).exists() else nullcontext() as db:
        path, fields = options.file or Path(target), field_pairs(options.fields)
        file = TaskFile(path, fields=fields, encoding=options.encoding, db=db)
    if file.roles:
        warn(f"Columns: {', '.join(f'{role}={column}' for role, column in file.roles.items())}.")
    for note in file.notes:
        warn(note)
    return file, TaskPlan(**file.task_set._asdict(), tools=target if options.file else options.tools or "")
