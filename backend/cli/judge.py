"""`rollbook judge`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rollbook.backend.cli import model_options, task_options
from rollbook.backend.cli.common import DbOption, Terms, filter_from, open_db, say, warn
from rollbook.backend.cli.foreground import run_in_foreground
from rollbook.db.errors import RollbookError


def judge(
    model: Annotated[str, typer.Option(metavar="llm:MODEL", help="The judge.")],
    terms: Terms = None,
    rubric: Annotated[
        str | None, typer.Option(help="What makes an episode good or bad, or a saved rubric's name.")
    ] = None,
    rubric_file: Annotated[Path | None, typer.Option(help="The same, from a file.")] = None,
    questions: Annotated[
        str | None,
        typer.Option(metavar="RUBRIC", help="Answer this saved rubric's questions, and give no label."),
    ] = None,
    count: Annotated[
        bool, typer.Option("--count", help="Print how many are to judge, and ask nothing.")
    ] = False,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Requests at once. [default: 4]")] = None,
    max_characters: Annotated[
        int | None, typer.Option(help="Clip a longer episode, but none of its calls. [default: 24000]")
    ] = None,
    base_url: model_options.BaseUrl = None,
    api: model_options.Api = None,
    key_variable: model_options.KeyVariable = None,
    sampling: model_options.Sampling = None,
    token_budget: model_options.TokenBudget = None,
    retries: model_options.Retries = 2,
    timeout: model_options.Timeout = None,
    max_wait: model_options.MaxWait = None,
    db: DbOption = None,
) -> None:
    """Let a model label episodes, or answer a saved rubric's questions about them."""
    from rollbook.backend.scoring.judge import Judge, judging
    from rollbook.backend.scoring.rubrics import find_rubric

    if [rubric, rubric_file, questions].count(None) != 2:
        raise typer.BadParameter("Give one of --rubric TEXT, --rubric-file FILE and --questions RUBRIC.")
    settings = model_options.model_settings(
        base_url, key_variable, sampling, api=api, timeout=timeout, token_budget=token_budget, retries=retries
    )
    if settings is None:
        raise typer.BadParameter("Give the model's endpoint, in --base-url or in OPENAI_BASE_URL.")
    limits = {"concurrency": concurrency, "max_characters": max_characters, "max_wait": max_wait}
    given: dict[str, Any] = {name: limit for name, limit in limits.items() if limit is not None}
    chosen = Judge(model=model, settings=settings, **given)
    text, where = task_options.rubric_text(rubric, rubric_file), filter_from(terms)
    with open_db(db) as database:
        job = judging(database, chosen, find_rubric(database, questions).title if questions else text, where)
        if count:
            say(str(len(job.backlog.unjudged)))
            return
        if not job.total and not job.backlog.current:
            raise RollbookError("No ended episode matches the filter. `rollbook ls` lists the stored ones.")
        run_in_foreground(job, "Judging", job.total)
    for remark in job.remarks():
        warn(remark)
    say(job.summary())
    if job.error:
        raise job.error
    if not job.is_whole:
        raise typer.Exit(1)
