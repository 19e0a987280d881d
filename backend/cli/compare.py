"""`rollbook compare`."""

from typing import Annotated

import typer

from rollbook.backend.cli.common import JsonOption, filter_from, open_db, print_json, say, warn
from rollbook.backend.core.wording import plural


def compare(
    a: Annotated[str, typer.Argument(metavar="FILTER_A")],
    b: Annotated[str, typer.Argument(metavar="FILTER_B")],
    as_json: JsonOption = False,
) -> None:
    """Is B better than A? For example: rollbook compare policy:old policy:new"""
    from rollbook.backend.analysis import comparison

    with open_db() as database:
        found = comparison.compare(database, filter_from([a]), filter_from([b]))
    warn(*found.notes())
    if as_json:
        print_json(found.as_json())
        return
    value, low, high, _ = found.difference
    interval = "" if low is None else f" (95% interval {low:+.4g} to {high:+.4g}, p = {found.p:.2g})"
    tasks, tied = len(found.pairs), len(found.pairs) - found.better - found.worse
    say(found.verdict())
    say(f"B less A in mean {found.measure}, over {plural(tasks, 'task')}: {value:+.4g}{interval}.")
    say(f"B is better on {found.better:,}, worse on {found.worse:,} and the same on {tied:,}.")
