"""`rollbook grade`."""

from typing import Annotated

import typer

from rollbook.backend.cli import model_options, task_options
from rollbook.backend.cli.common import NoSandboxOption, Terms, filter_from, open_db, say, warn
from rollbook.backend.cli.foreground import run_in_foreground
from rollbook.backend.core.limits import DEFAULT_TOOL_TIMEOUT, MAX_CONCURRENCY
from rollbook.backend.core.wording import plural


def grade(
    terms: Terms = None,
    graders: task_options.Graders = None,
    second_opinion: task_options.SecondOpinion = None,
    score: Annotated[str | None, "The score's name. [default: the grader's]"] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="The column, or key of the metadata, that holds the reference."),
    ] = None,
    rubric: task_options.Rubric = None,
    rubric_file: task_options.RubricFile = None,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_CONCURRENCY, help="Episodes at once. [default: 1, or 4 for llm:]"),
    ] = None,
    tool_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="The limit of one grading by your own code.")
    ] = DEFAULT_TOOL_TIMEOUT,
    *,
    endpoint: model_options.BudgetFlags,
    no_sandbox: NoSandboxOption = False,
) -> None:
    """Add a named score to stored episodes."""
    from rollbook.backend.models.roles import cast_graders
    from rollbook.backend.scoring.grade import GradingJob
    from rollbook.backend.scoring.grader_agreement import grader_agreement
    from rollbook.backend.scoring.grading import Grading

    if not graders or (score and len(graders) > 1):
        raise typer.BadParameter("Give a --grader. With several, name each as NAME=GRADER, not with --score.")
    named = [f"{score}={graders[0]}"] if score else graders
    grading = Grading(
        graders=named, rubric=task_options.rubric_text(rubric, rubric_file), tool_timeout=tool_timeout
    )
    grading.second_opinion = second_opinion or ""
    with open_db() as database:
        cast_graders(database, grading, **endpoint.given())
        where = filter_from(terms)
        job = GradingJob(
            database, grading, where, reference=reference, concurrency=concurrency, max_wait=endpoint.wait
        )
        run_in_foreground(job, "Grading", job.total)
        agreements = [each for each in grader_agreement(database, where) if each.grader in job.counts]
    for name, grades in job.counts.items():
        mean = f", {grades.passed:,} passed, mean {grades.total / grades.scored:.3f}" if grades.scored else ""
        say(f"score.{name}: {plural(grades.scored, 'episode')}{mean}")
        if grades.doubtful:
            warn(f"Doubtful: {grades.doubtful:,}. The filter doubtful:true finds them.")
        if grades.kept:
            warn(f"Already graded by this model and rubric, and not asked again: {grades.kept:,}.")
        if grades.replaced:
            warn(f"A different score of this name was replaced: {grades.replaced:,}.")
        if grades.failed:
            warn(f"The grader failed, and gave no score: {grades.failed:,}. {grades.first_failure}")
    warn(*job.remarks(), *(agreement.describe() for agreement in agreements))
    if job.error:
        raise job.error
    if job.done < job.total:
        warn(f"Stopped with {plural(job.total - job.done, 'episode')} not reached.")
    if not job.is_whole:
        raise typer.Exit(1)
