"""`rollbook rubric`."""

import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollbook.backend.cli import model_options
from rollbook.backend.cli.common import JsonOption, open_db, print_json, print_table, say, warn
from rollbook.backend.cli.foreground import run_in_foreground
from rollbook.backend.core.wording import plural

if TYPE_CHECKING:
    from rollbook.backend.scoring.rubric_report import RubricReport


def rubric(
    name: Annotated[str | None, typer.Argument(help="NAME or NAME@VERSION. [default: list them]")] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save this TOML file as a rubric.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the rubric here, as TOML.")
    ] = None,
    where: Annotated[
        str, typer.Option(metavar="FILTER", help="The episodes to report on, to draw from or to draft from.")
    ] = "",
    draw: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Draw N episodes at random, for people to answer.")
    ] = None,
    draft: Annotated[
        bool, "Let --judge read a sample of the losses, and print a rubric of their causes."
    ] = False,
    losses: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many losses --draft reads. [default: 20]")
    ] = None,
    judge: Annotated[
        str | None,
        typer.Option(
            metavar="llm:MODEL", help="The model that drafts, or to report on. [default: the busiest]"
        ),
    ] = None,
    as_json: JsonOption = False,
    *,
    endpoint: model_options.BudgetFlags,
) -> None:
    """Save or draft a rubric, or show its answers, with the judge's precision, recall and corrected rates."""
    from rollbook.backend.models.saved import as_reviewer
    from rollbook.backend.scoring import rubric_files, rubrics
    from rollbook.backend.scoring.rubric_report import rubric_report
    from rollbook.backend.scoring.samples import draw_sample
    from rollbook.backend.system.files import replacing

    if draft and (name or save or draw or as_json):
        raise typer.BadParameter(
            "--draft takes no name, --save, --draw or --json. Edit its file, and then save it."
        )
    if draft:
        _draft(where, judge, losses, output, endpoint)
        return
    if losses or endpoint != model_options.BudgetFlags():
        raise typer.BadParameter("--losses and a model's options go with --draft.")
    if sum(map(bool, (save, output, draw))) > 1:
        raise typer.BadParameter("Give only one of --save, -o and --draw.")
    if not name and (output or draw or where or judge):
        raise typer.BadParameter("Name the rubric, as in: rollbook rubric support --draw 100")
    read = rubric_files.read_rubric(save) if save else None
    with open_db() as database:
        if read:
            saved = rubrics.save_rubric(database, read.model_copy(update={"name": name or read.name}))
            say(f"Saved {saved.title}, with {plural(len(saved.questions), 'question')}.")
        elif not name:
            _list(rubrics.usable_titles(database), as_json)
        elif output:
            text = rubric_files.rubric_text(rubrics.find_rubric(database, name))
            with replacing(output) as file:
                file.write(text.encode())
        elif draw:
            found = rubrics.find_rubric(database, name)
            sample = draw_sample(database, found, where, draw)
            say(f"The sample holds {len(sample.drawn):,} of {plural(len(sample.population), 'episode')}.")
            say(f"Answer them from the Rubrics page. The filter drawn:{found.name} lists them.")
        else:
            report = rubric_report(
                database, rubrics.find_rubric(database, name), where, as_reviewer(database, judge)
            )
            if as_json:
                print_json([question.as_json() for question in report.questions])
            else:
                _print(report)
            if report.caveat:
                warn(report.caveat)


def _draft(
    where: str, model: str | None, size: int | None, output: Path | None, endpoint: model_options.BudgetFlags
) -> None:
    from rollbook.backend.scoring.causes import LOSSES_READ, Drafting, sample_losses
    from rollbook.backend.scoring.judge import Judge
    from rollbook.backend.scoring.rubric_files import rubric_text
    from rollbook.backend.system.files import replacing

    if model is None:
        raise typer.BadParameter("Name the model that reads the losses, with --judge llm:MODEL.")
    [model], settings = endpoint.cast([model])
    if settings is None:
        raise typer.BadParameter("Give the model's endpoint, in --base-url or in OPENAI_BASE_URL.")
    judge = Judge(model=model, settings=settings, max_wait=endpoint.wait)
    # The file is opened first, so that no model is paid for a draft that cannot be written.
    with open_db() as database, replacing(output) if output else nullcontext() as file:
        job = Drafting(database, judge, sample_losses(database, where, size or LOSSES_READ))
        warn(job.losses.describe_cost())
        run_in_foreground(job, "Drafting", job.total)
        warn(job.summary())
        drafted = job.drafted()
        if file:
            file.write(rubric_text(drafted).encode())
        else:
            say(*rubric_text(drafted).splitlines())
    warn(
        f"Edit it, save it with `rollbook rubric --save {shlex.quote(str(output or 'FILE'))}`, and run it with "
        f"`rollbook judge {shlex.quote(job.losses.where)} --rubric {drafted.name} --model {shlex.quote(model)}`."
    )


def _list(titles: list[str], as_json: bool) -> None:
    if as_json:
        print_json(titles)
    else:
        say(*titles)


def _print(report: "RubricReport") -> None:
    rows: list[list[object]] = []
    for each in report.questions:
        name, figures = each.question.name, each.as_json()
        for option, row in figures.get("answers", {}).items():
            shares = [_number(row[key], ".1%") for key in ("precision", "recall")]
            rows.append([name, option, row["people"], row["judge"], *shares, *_corrected(row, ".1%")])
        if not each.question.options:
            means = [_number(figures[key], ".4g") for key in ("people_mean", "judge_mean")]
            rows.append([name, "(mean)", *means, None, None, *_corrected(figures, ".4g")])
    scores = ["precision", "recall", "corrected", "95% interval"]
    print_table(["question", "answer", "people", report.judge or "judge", *scores], rows)
    for each in report.questions:
        if each.question.options and each.agreement.episodes:
            say(f"{each.question.name}: {each.agreement.describe()}")


def _number(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)


def _corrected(row: dict[str, Any], form: str) -> list[str | None]:
    interval = None if row["low"] is None else f"{row['low']:{form}} to {row['high']:{form}}"
    return [_number(row["corrected"], form), interval]
