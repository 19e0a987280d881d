"""`rollbook export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rollbook.backend.cli.common import DbOption, open_db, progress_bar, say, warn
from rollbook.backend.core.wording import plural

if TYPE_CHECKING:
    from rollbook.backend.exporting.report import Report

BAR_WIDTH = 30
IDS_SHOWN = 8


def export(
    context: typer.Context,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.")] = None,
    where: Annotated[
        str | None,
        typer.Option(
            metavar="FILTER", help='"" is everything. [default: label:good; for dpo and kto also bad]'
        ),
    ] = None,
    format: Annotated[str, typer.Option(help="The trainer's format.")] = "messages",
    steps: Annotated[
        Literal["all", "sound"], typer.Option(help="sound: only steps estimated to be best.")
    ] = "all",
    dedupe: Annotated[bool, typer.Option("--dedupe", help="Drop repeated rows.")] = False,
    per_instance: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Keep a task's best K.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="DATASET", help="Leave out its questions.")
    ] = None,
    system_prompt: Annotated[str | None, typer.Option(help='Replace it. "" removes it.')] = None,
    merge_system: Annotated[
        bool, typer.Option("--merge-system", help="Move it into the first user turn.")
    ] = False,
    reasoning: Annotated[Literal["keep", "strip"], typer.Option()] = "keep",
    tokenizer: Annotated[str | None, typer.Option(help="The model to train: a Hub name or a folder.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Leave out longer rows.")] = None,
    ragen: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of that format.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Report, and write nothing.")] = False,
    freeze: Annotated[str | None, typer.Option(metavar="NAME", help="Keep it as a frozen dataset.")] = None,
    validation: Annotated[
        float, typer.Option(help="With --freeze: the share of questions to hold back.")
    ] = 0,
    db: DbOption = None,
    allow_incomplete: Annotated[
        bool, typer.Option("--allow-incomplete", help="Keep episodes that lack a part, or were cut off.")
    ] = False,
    mask: Annotated[
        str | None, typer.Option(metavar="failed-calls,loops", help="Keep such steps as context only.")
    ] = None,
    keep_secrets: Annotated[
        bool, typer.Option("--keep-secrets/--no-keep-secrets", help="Leave keys and passwords in the rows.")
    ] = False,
    redact: Annotated[bool, typer.Option("--redact/--no-redact", help="Replace personal data too.")] = False,
    dedupe_near: Annotated[
        bool, typer.Option("--dedupe-near/--no-dedupe-near", help="Drop episodes that nearly repeat.")
    ] = False,
    unlike: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Leave out tasks that overlap this evaluation.")
    ] = None,
    balance: Annotated[
        bool, typer.Option("--balance/--no-balance", help="Cap the episodes of easy tasks.")
    ] = False,
    hindsight: Annotated[
        bool, typer.Option("--hindsight", help="Use repairs that may have won by luck.")
    ] = False,
    tools: Annotated[
        str | None, typer.Option(metavar="FILE", help="Definitions for tools that have none.")
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME_OR_FILE", help="Start from these options.")
    ] = None,
    save_recipe: Annotated[str | None, typer.Option(metavar="NAME", help="Save the options.")] = None,
) -> None:
    """Write training data."""
    from rollbook.backend.exporting import frozen, recipes
    from rollbook.backend.exporting.export import Export
    from rollbook.backend.formats.options import ExportOptions
    from rollbook.backend.formats.ragen.prompt import RagenSettings
    from rollbook.backend.runs.plan import parse_pairs

    actions = bool(output) + check + bool(freeze)
    if actions > 1 or not (actions or save_recipe) or (validation and not freeze):
        raise typer.BadParameter(
            "Give one of -o FILE, --check and --freeze NAME. --validation goes with --freeze."
        )
    # Each option has a parameter of its name. Only those that were typed outrank a recipe's.
    typed = [
        name
        for name in ExportOptions.model_fields
        if getattr(context.get_parameter_source(name), "name", "") != "DEFAULT"
    ]
    given = {name: context.params[name] for name in typed}
    if ragen:
        given["ragen"] = RagenSettings(**parse_pairs(ragen))
    ExportOptions(**given)
    with open_db(db) as database, progress_bar("Episodes", None) as show:
        options = recipes.options_from(database, recipe, given)
        if save_recipe:
            (warn if actions else say)(
                f"Saved the recipe {recipes.save_recipe(database, save_recipe, options)}."
            )
        if not actions:
            return
        if freeze:
            report = frozen.freeze(database, freeze, options, validation, show)
        else:
            job = Export(database, on_progress=show, **dict(options))
            report = job.write(output) if output else job.check()
    _explain(report, bool(options.tokenizer))
    counts = f"{plural(report.rows, 'row')} from {report.written:,} of {plural(report.matched, 'matching episode')}"
    if freeze:
        say(f"Froze {counts}. To get the files: rollbook datasets {freeze} -o {freeze}.zip")
    else:
        (say if not output or output.is_file() else warn)(
            f"Wrote {counts} to {output}." if output else f"Would write {counts}."
        )


def _explain(report: "Report", counted: bool) -> None:
    if histogram := report.histogram():
        warn(f"Row lengths in tokens{'' if counted else ' (estimated; --tokenizer counts them)'}:")
        tallest = max(count for _, count in histogram)
        for longest, count in histogram:
            warn(f"  up to {longest:>7,}  {'#' * -(-BAR_WIDTH * count // tallest):{BAR_WIDTH}} {count:,}")
    if report.duplicates_kept:
        warn(f"Kept {plural(report.duplicates_kept, 'exact duplicate')}, which --dedupe would drop.")
    for reason, count in report.dropped_rows.items():
        warn(f"Dropped {plural(count, 'row')}: {reason}.")
    for heading, findings in (
        ("Cleaned", report.cleaned),
        ("Left out", report.excluded),
        ("Warning for", report.noted),
    ):
        for reason, count in findings.counts.items():
            see = "See" if count <= IDS_SHOWN else f"See the first {IDS_SHOWN}"
            warn(
                f"{heading} {plural(count, 'episode')}: {reason}. {see}: rollbook ls {findings.filter(reason, IDS_SHOWN)}"
            )
    for warning in report.file_warnings:
        warn(f"Warning: {warning}")
