"""`rollbook judge`."""

from typing import Annotated

import typer

from rollbook.backend.cli import model_options, task_options
from rollbook.backend.cli.common import Terms, filter_from, open_db, say, warn
from rollbook.backend.cli.foreground import run_in_foreground
from rollbook.backend.core.job_options import JudgeOptions
from rollbook.db.errors import RollbookError


def judge(
    model: Annotated[str, typer.Option(metavar="llm:MODEL", help="The judge.")],
    terms: Terms = None,
    rubric: Annotated[str | None, "What makes an episode good or bad, or a saved rubric's name."] = None,
    rubric_file: task_options.RubricFile = None,
    questions: Annotated[
        str | None,
        typer.Option(metavar="RUBRIC", help="Answer this saved rubric's questions, and give no label."),
    ] = None,
    count: Annotated[bool, "Print how many are to judge, and ask nothing."] = False,
    concurrency: Annotated[int | None, JudgeOptions] = None,
    max_characters: Annotated[int | None, JudgeOptions] = None,
    *,
    endpoint: model_options.BudgetFlags,
) -> None:
    """Let a model label episodes, or answer a saved rubric's questions about them."""
    from rollbook.backend.core.json_values import without_nulls
    from rollbook.backend.review.episodes import as_listed
    from rollbook.backend.scoring.judge import Judge, judging
    from rollbook.backend.scoring.rubrics import find_rubric

    if [rubric, rubric_file, questions].count(None) != 2:
        raise typer.BadParameter("Give one of --rubric TEXT, --rubric-file FILE and --questions RUBRIC.")
    [model], settings = endpoint.cast([model])
    if settings is None:
        raise typer.BadParameter("Give the model's endpoint, in --base-url or in OPENAI_BASE_URL.")
    limits = without_nulls({"concurrency": concurrency, "max_characters": max_characters})
    chosen = Judge(model=model, settings=settings, max_wait=endpoint.wait, **limits)
    text, where = task_options.rubric_text(rubric, rubric_file), filter_from(terms)
    with open_db() as database:
        where = as_listed(database, where)
        job = judging(database, chosen, find_rubric(database, questions).title if questions else text, where)
        if count:
            say(str(len(job.backlog.unjudged)))
            return
        if not job.total and not job.backlog.current:
            raise RollbookError("No ended episode matches the filter. `rollbook ls` lists the stored ones.")
        run_in_foreground(job, "Judging", job.total)
    warn(*job.remarks())
    say(job.summary())
    if job.error:
        raise job.error
    if not job.is_whole:
        raise typer.Exit(1)
