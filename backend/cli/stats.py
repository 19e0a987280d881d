"""`rollbook stats`."""

from typing import Annotated, Any

import typer

from rollbook.backend.cli.common import JsonOption, Terms, filter_from, open_db, print_json, print_table, warn
from rollbook.backend.core.wording import dollars


def stats(
    terms: Terms = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="KEY", help="Such as policy, task, run, a column or meta.KEY. Also tool and finding."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Success rates with their intervals, pass@k, failing tools and findings."""
    from rollbook.backend.analysis.reversals import reversals, with_command
    from rollbook.backend.analysis.statistics import grouped
    from rollbook.backend.analysis.tasks import seen_in_training
    from rollbook.backend.analysis.tools import NONE_EXPLAINS, NONE_MARKED
    from rollbook.backend.review.episodes import count_episodes

    with open_db() as database:
        rows = [group.as_json() for group in grouped(database, filter_from(terms), by)]
        if any(row.get("seen_in_training") for row in rows):
            warn(*seen_in_training(database, filter_from(terms)))
        branches = count_episodes(database, f"{filter_from(terms)} has:parent")
        if by not in ("tool", "finding"):
            warn(*map(with_command, reversals(database, filter_from(terms))))
    if as_json:
        print_json(rows)
    elif not rows:
        lacking = {"tool": " and calls a tool", "finding": " and has a finding"}.get(by or "", "")
        warn(f"No episode matches{lacking}. Forks and sub-agents are not counted as tries.")
    else:
        cells_of = {"tool": _of_tool, "finding": _of_finding}.get(by or "", _of_tasks)
        table = [cells_of(row) for row in rows]
        if any(row.get("seen_in_training") for row in rows):
            table = [_of_training(row) | cells for row, cells in zip(rows, table, strict=True)]
        if any(row.get("cost") for row in rows):
            table = [cells | _of_cost(row) for row, cells in zip(rows, table, strict=True)]
        lines = [[row["group"], *cells.values()] for row, cells in zip(rows, table, strict=True)]
        print_table([by or "group", *table[0]], lines)
        if by == "tool" and not any(row["failed"] for row in rows):
            warn(NONE_MARKED)
        if by == "finding" and rows[0]["lost"] and rows[0]["won"] and not rows[0]["commoner_in_losses"]:
            warn(NONE_EXPLAINS)
        if "success_rate" in rows[0] and branches:
            warn(f"Handoffs, sub-agents, side requests and forks are not counted as tries: {branches:,}.")
        if "success_rate" in rows[0]:
            warn(*_of_missing_verdicts(rows))


def _of_missing_verdicts(rows: list[dict[str, Any]]) -> list[str]:
    unjudged = sum(row["unjudged"] for row in rows)
    if any(row["success_rate"] is not None for row in rows):
        return [f"Unjudged, and so in no success rate: {unjudged:,} (outcome:unjudged)."] if unjudged else []
    rule = "score.NAME>=1" if all(row["mean_return"] is None for row in rows) else "return>=PASS_MARK"
    return [f"No episode says whether it succeeded. To give a rule: rollbook success --rule '{rule}'"]


def _of_tasks(row: dict[str, Any]) -> dict[str, Any]:
    has_rate, k = row["success_rate"] is not None, max(row["pass_at"], key=int, default="1")
    return {
        "episodes": row["episodes"],
        "void": row["void"],
        "own failures": row["own_failures"],
        "tasks": row["tasks"],
        "success": f"{row['success_rate']:.1%}" if has_rate else None,
        "95% interval": None if row["low"] is None else f"{row['low']:.1%} to {row['high']:.1%}",
        "k": k if has_rate else None,
        "pass@k": f"{row['pass_at'][k]:.1%}" if has_rate else None,
        "pass^k": f"{row['pass_all'][k]:.1%}" if has_rate else None,
        **{kind: row[kind] if has_rate else None for kind in ("always", "sometimes", "never")},
        "mean return": None if row["mean_return"] is None else f"{row['mean_return']:.4g}",
    }


def _of_training(row: dict[str, Any]) -> dict[str, Any]:
    fair, figure = row["unseen"], None
    if fair and fair["success_rate"] is not None:
        figure = f"{fair['success_rate']:.1%} of {fair['tasks']:,} {fair['kind']}"
    return {"fair success": figure, "trained on": row["seen_in_training"]}


def _of_cost(row: dict[str, Any]) -> dict[str, Any]:
    costs = {"player's cost": row["cost"], "a solved task": row["cost_per_solved_task"]}
    return {name: None if cost is None else dollars(cost) for name, cost in costs.items()}


def _of_tool(row: dict[str, Any]) -> dict[str, Any]:
    error, count = next(iter(row["errors"].items()), (None, 0))
    return {
        "calls": row["calls"],
        "failed": row["failed"],
        "rate": f"{row['failed'] / row['calls']:.1%}",
        "commonest error": error and f"{error} ({count:,})",
    }


def _of_finding(row: dict[str, Any]) -> dict[str, Any]:
    shares = {
        f"in {side}": f"{row[f'in_{side}']:,} of {row[side]:,} ({row[f'in_{side}'] / row[side]:.0%})"
        if row[side]
        else None
        for side in ("lost", "won")
    }
    return {"episodes": row["episodes"], **shares, "commoner in losses": row["verdict"]}
