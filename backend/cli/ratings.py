"""`rollbook ratings`."""

from typing import Annotated

from rollbook.backend.cli.common import JsonOption, open_db, print_json, print_table, warn


def ratings(
    arena: Annotated[str | None, "[default: all]"] = None,
    as_json: JsonOption = False,
) -> None:
    """Print the leaderboard of each arena."""
    from rollbook.backend.analysis.ratings.leaderboard import NEVER_MET, leaderboards
    from rollbook.backend.analysis.tasks import seen_in_training
    from rollbook.db.filters.syntax import quote

    oversized: list[str] = []
    with open_db() as database:
        boards = leaderboards(database, arena, oversized.append)
        warn(*seen_in_training(database, f"arena:{quote(arena)}" if arena else ""))
    warn(*oversized)
    for name, board in boards.items():
        if board[-1].group > 1:
            warn(f"{name}: {NEVER_MET}")
    standings = [standing for board in boards.values() for standing in board]
    if as_json:
        print_json([standing.as_json() for standing in standings])
    elif standings:
        seated = any(standing.seat for standing in standings)
        print_table(
            [
                *("arena", "group", "player", *(["seat"] if seated else [])),
                *("rating", "95% interval", "elo", "matches", "mean return in matches"),
            ],
            [
                [
                    *(s.arena, s.group, s.player, *([s.seat] if seated else [])),
                    *(round(s.rating), f"{s.low:.0f} to {s.high:.0f}"),
                    *(round(s.elo), s.matches, s.returns.describe()),
                ]
                for s in standings
            ],
        )
    elif not oversized:
        warn("There are no matches yet. Let two policies play the same seeds, or try `rollbook duel`.")
