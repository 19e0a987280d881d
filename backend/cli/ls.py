"""`rollbook ls`."""

from typing import Annotated, Any

import typer

from rollbook.backend.cli.common import JsonOption, Terms, filter_from, open_db, print_json, print_table, warn

TABLE_ROWS = 20
COLUMNS = ["id", "run", "env", "policy", "task", "seed", "return", "steps", "status", "success", "label"]


def ls(
    terms: Terms = None,
    limit: Annotated[
        int | None, typer.Option(min=0, max=2**62, help="[default: 20, or all with --json]")
    ] = None,
    as_json: JsonOption = False,
    count: Annotated[bool, "Print only how many match."] = False,
) -> None:
    """List episodes, newest first. For example: rollbook ls 'policy:optimal return>=1'"""
    from rollbook.backend.review.episodes import (
        as_listed,
        count_episodes,
        deletion_notice,
        search_notice,
        summaries,
    )

    with open_db() as database:
        where = as_listed(database, filter_from(terms))
        if count:
            print(count_episodes(database, where))
        elif as_json:
            for row in summaries(database, where, limit=limit):
                print_json(row)
        else:
            found = list(summaries(database, where, limit=TABLE_ROWS if limit is None else limit))
            if found:
                _print_lines(found)
            total = count_episodes(database, where)
            if not total:
                advice = "" if count_episodes(database) else " `rollbook run blackjack` plays some."
                warn(f"No episode in {database.path} matches.{advice}")
            elif total > len(found):
                warn(f"Showing {len(found):,} of {total:,}. --limit shows more.")
        warn(*filter(None, (deletion_notice(database), search_notice(database, where))))


def _print_lines(found: list[dict[str, Any]]) -> None:
    columns, rows = COLUMNS, [[cell(line[column]) for column in COLUMNS] for line in found]
    if any(line["branch"] for line in found):
        columns = [*COLUMNS, "part"]
        for row, line in zip(rows, found, strict=True):
            row.append(
                f"{line['branch']} of {line['parent']}"
                if line["branch"] and line["parent"]
                else line["branch"]
            )
    print_table(columns, rows)


def cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else value
