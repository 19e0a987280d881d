"""The part of `rollbook run` that plays the tasks of stored episodes, or of a dataset, again."""

import typer

from rollbook.backend.cli.common import warn
from rollbook.backend.cli.model_options import BudgetFlags
from rollbook.backend.cli.run_tasks import check_and_announce, choose_helpers, with_defaults
from rollbook.backend.cli.task_options import TaskFlags
from rollbook.backend.runs import replays
from rollbook.backend.runs.plan import Plan
from rollbook.backend.tasks.sources import TaskSource
from rollbook.backend.tasks.toolsets import resolve_tools
from rollbook.db.database import Database
from rollbook.db.records import Json


def plan_again(
    db: Database,
    where: str | None,
    dataset: str | None,
    options: TaskFlags,
    endpoint: BudgetFlags,
    given: Json,
) -> list[tuple[Plan, TaskSource | None]]:
    """Whatever the command names, such as a grader, takes the place of what the earlier run had."""
    if options.tasks or options.field or options.encoding or "task" in given:
        raise typer.BadParameter(
            "--where and --dataset name the tasks, so leave out --tasks, --task and --field."
        )
    has_tools = bool(options.tools)
    if dataset:
        found = replays.of_dataset(db, dataset, options.split or "validation", has_tools=has_tools)
    else:
        side = f" split:{options.split}" if options.split else ""
        found = replays.of_episodes(db, f"{where}{side}", has_tools=has_tools)
    given = {name: value for name, value in given.items() if name != "reset" or value}
    if "episodes" in given:
        found = found.first(given.pop("episodes"))
    warn(*found.notes())
    plans: list[tuple[Plan, TaskSource | None]] = []
    for replay in found.runs:
        if replay.tasks is None or replay.source is None:
            if options.graders or options.tools or options.user:
                raise typer.BadParameter(
                    "--grader, --tools and --user are for tasks, and these episodes are games."
                )
            plans.append((replay.plan(**given), None))
            warn(replay.describe())
            continue
        if options.tools:
            replay.tasks.tools = resolve_tools(options.tools, given.get("timeout", 60))
        choose_helpers(replay.tasks, options, endpoint, given)
        warn(replay.describe())
        plan = replay.plan(**with_defaults(replay.tasks, given))
        # What has not changed was checked when it was first played.
        is_changed = bool(options.graders or options.tools)
        check_and_announce(plan, replay.source, skip=options.skip_check or not is_changed)
        plans.append((plan, replay.source))
    return plans
