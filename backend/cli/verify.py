"""`rollbook verify`."""

from typing import Annotated

import typer

from rollbook.backend.cli.common import Terms, filter_from, open_db, say
from rollbook.backend.cli.foreground import following
from rollbook.backend.core.wording import plural
from rollbook.db.errors import RollbookError


def verify(
    terms: Terms = None,
    url: Annotated[str | None, "Replay on this server, not on each episode's own."] = None,
) -> None:
    """Replay stored actions, and list the episodes whose rewards no longer reproduce."""
    from rollbook.backend.play.verify import verify as replay_all
    from rollbook.backend.review.episodes import count_episodes

    with open_db() as database:
        where = filter_from(terms)
        if not (total := count_episodes(database, where)):
            raise RollbookError(f"No episode in {database.path} matches, so nothing was verified.")
        with following("Replaying", total) as advance:
            found = replay_all(database, where, url=url, on_progress=advance)
    for episode_id, change in found.changed.items():
        say(f"Episode {episode_id}: {change}")
    for reason, count in found.skipped.most_common():
        say(f"Could not replay {plural(count, 'episode')}: {reason}")
    if found.reworded:
        say(f"Same rewards, but other observations: {plural(found.reworded, 'episode')}.")
    say(
        f"{found.reproduced:,} reproduced, {len(found.changed):,} changed, {found.skipped.total():,} not replayed."
    )
    if found.changed:
        raise typer.Exit(1)
    if not found.reproduced:
        raise RollbookError("No episode could be replayed, so nothing was verified.")
