"""`rollbook export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.backend.cli.common import open_db, progress_bar, say, warn
from rollbook.backend.cli.flags import flags_from, typed
from rollbook.backend.core.options import option_of
from rollbook.backend.core.wording import plural
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.ragen.prompt import RagenSettings

if TYPE_CHECKING:
    from rollbook.backend.exporting.report import Report

BAR_WIDTH = 30
IDS_SHOWN = 8


@flags_from(ExportOptions)
def export(
    context: typer.Context,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.")] = None,
    ragen: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of that format.")
    ] = None,
    check: Annotated[bool, "Report, and write nothing."] = False,
    freeze: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keep it as a dataset, or as its next version.")
    ] = None,
    validation: Annotated[float, "With --freeze: the share of questions to hold back."] = 0,
    mask: Annotated[
        str | None, typer.Option(metavar="failed-calls,loops", help=option_of(ExportOptions, "mask").help)
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME_OR_FILE", help="Start from these options.")
    ] = None,
    save_recipe: Annotated[str | None, typer.Option(metavar="NAME", help="Save the options.")] = None,
    **_: object,
) -> None:
    """Write training data."""
    from rollbook.backend.exporting import frozen, recipes
    from rollbook.backend.exporting.export import Export
    from rollbook.backend.runs.plan import parse_pairs

    actions = bool(output) + check + bool(freeze)
    if actions > 1 or not (actions or save_recipe) or (validation and not freeze):
        raise typer.BadParameter(
            "Give one of -o FILE, --check and --freeze NAME. --validation goes with --freeze."
        )
    # Only the options that were typed outrank a recipe's.
    given = {name: value for name, value in typed(context).items() if name in ExportOptions.model_fields}
    if ragen:
        given["ragen"] = RagenSettings(**parse_pairs(ragen))
    ExportOptions(**given)
    with open_db() as database, progress_bar("Episodes", None) as show:
        options = recipes.options_from(database, recipe, given)
        if save_recipe:
            saved = recipes.save_recipe(database, save_recipe, options)
            (warn if actions else say)(f"Saved the recipe {saved}.")
        if not actions:
            return
        if freeze:
            report = frozen.freeze(database, freeze, options, validation, show)
        else:
            job = Export(database, on_progress=show, **dict(options))
            report = job.write(output) if output else job.check()
    explain(report, bool(options.tokenizer))
    counts = f"{plural(report.rows, 'row')} from {report.written:,} of {plural(report.matched, 'matching episode')}"
    if freeze:
        title = report.dataset
        say(f"Froze {counts}, as {title}. To get the files: rollbook datasets {title} -o {freeze}.zip")
    elif output:
        (say if output.is_file() else warn)(f"Wrote {counts} to {output}.")
    else:
        say(f"Would write {counts}.")


def explain(report: "Report", counted: bool) -> None:
    from rollbook.backend.exporting.ways_out import with_way_out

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
            finding = f"{heading} {plural(count, 'episode')}: {with_way_out(reason)}."
            warn(f"{finding} {see}: rollbook ls {findings.filter(reason, IDS_SHOWN)}")
    for warning in report.file_warnings:
        warn(f"Warning: {warning}")
