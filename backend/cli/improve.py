"""`rollbook improve`."""

from typing import Annotated

import typer

from rollbook.backend.cli import model_options
from rollbook.backend.cli.common import NoSandboxOption, open_db, say, warn
from rollbook.backend.cli.foreground import run_in_foreground
from rollbook.backend.core.job_options import ImproveOptions
from rollbook.backend.core.limits import IMPROVE_CALLS, IMPROVE_UNDER
from rollbook.db.errors import RollbookError


def improve(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", show_default=False)] = None,
    model: Annotated[str | None, "The model that proposes. A specialist's own model plays its trial."] = None,
    *,
    endpoint: model_options.JobFlags,
    min_entries: Annotated[int, typer.Option(min=1, help="Entries that a specialist needs.")] = 10,
    threshold: Annotated[float, ImproveOptions] = IMPROVE_UNDER,
    tasks: Annotated[int, typer.Option(min=5, help="Fresh tasks that both prompts play.")] = 30,
    max_calls: Annotated[int, ImproveOptions] = IMPROVE_CALLS,
    no_sandbox: NoSandboxOption = False,
) -> None:
    """Rewrite the prompts of weak specialists, and keep those that win a trial."""
    from rollbook.backend.specialists import finetuner

    settings = endpoint.cast(model=model).settings
    tuner = finetuner.SpecialistFinetuner(min_entries, threshold, tasks=tasks, max_calls=max_calls)
    with open_db() as database:
        job = finetuner.improvement(database, settings, tuner, names or [], endpoint.wait)
        state = run_in_foreground(job, "Trial", tasks * len(job.items()))
    for outcome in job.outcomes:
        (warn if outcome.status == "failed" else say)(str(outcome))
    if state.status != "finished":
        raise job.error or RollbookError(
            "The pass was stopped. A proposal that was on trial stays undecided."
        )
    if any(outcome.status == "failed" for outcome in job.outcomes):
        raise typer.Exit(1)
