"""`rollbook compare`."""

import sys
from typing import Annotated

import typer

from rollbook.backend.cli.common import DbOption, JsonOption, filter_from, open_db, say, warn
from rollbook.backend.core.wording import plural
from rollbook.db.jsontext import json_line


def compare(
    a: Annotated[str, typer.Argument(metavar="FILTER_A")],
    b: Annotated[str, typer.Argument(metavar="FILTER_B")],
    as_json: JsonOption = False,
    db: DbOption = None,
) -> None:
    """Is B better than A? For example: rollbook compare policy:old policy:new"""
    from rollbook.backend.analysis import comparison

    with open_db(db) as database:
        found = comparison.compare(database, filter_from([a]), filter_from([b]))
    for note in found.notes():
        warn(note)
    if as_json:
        sys.stdout.buffer.write(json_line(found.as_json()))
        return
    value, low, high, _ = found.difference
    interval = "" if low is None else f" (95% interval {low:+.4g} to {high:+.4g}, p = {found.p:.2g})"
    tasks, tied = len(found.pairs), len(found.pairs) - found.better - found.worse
    say(found.verdict())
    say(f"B less A in mean {found.measure}, over {plural(tasks, 'task')}: {value:+.4g}{interval}.")
    say(f"B is better on {found.better:,}, worse on {found.worse:,} and the same on {tied:,}.")
