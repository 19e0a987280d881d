"""`rollbook rubric`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollbook.backend.cli.common import JsonOption, open_db, print_json, print_table, say, warn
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
        str, typer.Option(metavar="FILTER", help="The episodes to report on, or to draw from.")
    ] = "",
    draw: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Draw N episodes at random, for people to answer.")
    ] = None,
    judge: Annotated[str | None, typer.Option(metavar="llm:MODEL", help="[default: the busiest]")] = None,
    as_json: JsonOption = False,
) -> None:
    """Save a rubric, or show its answers, with the judge's precision, recall and corrected rates."""
    from rollbook.backend.scoring import rubric_files, rubrics
    from rollbook.backend.scoring.rubric_report import rubric_report
    from rollbook.backend.scoring.samples import draw_sample
    from rollbook.backend.system.files import replacing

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
            _list(rubrics.rubric_titles(database), as_json)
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
            report = rubric_report(database, rubrics.find_rubric(database, name), where, judge)
            if as_json:
                print_json([question.as_json() for question in report.questions])
            else:
                _print(report)
            if report.caveat:
                warn(report.caveat)


def _list(titles: list[str], as_json: bool) -> None:
    if as_json:
        print_json(titles)
    elif titles:
        say("\n".join(titles))
    else:
        warn("No rubric is saved. Save one with --save FILE, or on the Rubrics page.")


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
