"""`rollbook compare`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.backend.cli.common import JsonOption, filter_from, open_db, print_json, print_table, say, warn
from rollbook.backend.core.wording import plural

if TYPE_CHECKING:
    from rollbook.backend.analysis.comparison import Comparison

TASKS_NAMED = 20


def compare(
    a: Annotated[str, typer.Argument(metavar="FILTER_A")],
    b: Annotated[str, typer.Argument(metavar="FILTER_B")],
    by: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Group the tasks by a column of theirs, or by env or meta.KEY."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Is B better than A? For example: rollbook compare policy:old policy:new"""
    from rollbook.backend.analysis import comparison
    from rollbook.backend.review.episodes import count_episodes

    with open_db() as database:
        found = comparison.compare(database, filter_from([a]), filter_from([b]), by)
        failures = f"{b} success:false -split:held-out"
        can_collect = found.worse and count_episodes(database, failures)
    warn(*found.notes())
    if as_json:
        print_json(found.as_json())
        return
    say(found.verdict())
    if found.unseen:
        say(_difference(found.unseen, f"{found.unseen.kind} task"))
    say(_difference(found, "task"))
    tied = len(found.pairs) - found.better - found.worse
    say(f"B is better on {found.better:,}, worse on {found.worse:,} and the same on {tied:,}.")
    for word, is_better in (("Better", True), ("Worse", False)):
        names = found.names(better=is_better)
        more = (
            f", and {len(names) - TASKS_NAMED:,} more, which --json lists" if len(names) > TASKS_NAMED else ""
        )
        if names:
            say(f"{word}: {', '.join(names[:TASKS_NAMED])}{more}.")
    if found.groups:
        header = [by or "", "tasks", "B less A", "95% interval", "better", "worse"]
        print_table(header, [[group, *_cells(within)] for group, within in found.groups.items()])
    if can_collect:
        warn(
            f"To have another model play what B failed: rollbook run --where {shlex.quote(failures)} --policy llm:NAME"
        )


def _difference(found: "Comparison", noun: str) -> str:
    value, low, high, _ = found.difference
    interval = "" if low is None else f" (95% interval {low:+.4g} to {high:+.4g}, p = {found.p:.2g})"
    return f"B less A in mean {found.measure}, over {plural(len(found.pairs), noun)}: {value:+.4g}{interval}."


def _cells(found: "Comparison") -> list[object]:
    value, low, high, _ = found.difference
    interval = None if low is None else f"{low:+.3g} to {high:+.3g}"
    return [len(found.pairs), f"{value:+.3g}", interval, found.better, found.worse]
