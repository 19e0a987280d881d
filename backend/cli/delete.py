"""`rollbook delete`."""

from typing import Annotated

import typer

from rollbook.backend.cli.common import open_db, say, warn
from rollbook.backend.core.wording import plural


def delete(
    where: Annotated[str | None, typer.Option(metavar="FILTER", help="Delete every match.")] = None,
    run: Annotated[int | None, typer.Option(min=1, help="Delete this run, with its episodes.")] = None,
    yes: Annotated[bool, "Do not ask."] = False,
) -> None:
    """Delete episodes, with their labels and matches. Frozen datasets stay whole."""
    from rollbook.backend.review.episodes import delete_episodes, delete_run, doomed_by, search_notice

    if (where is None) == (run is None):
        raise typer.BadParameter("Give either --where FILTER or --run RUN.")
    with open_db() as database:
        doomed = doomed_by(database, f"run:{run}" if where is None else where)
        count = len(doomed.ids)
        if doomed.below:
            warn(
                f"A try goes whole, so this includes {plural(len(doomed.below), 'more episode')} of these tries."
            )
        if notice := search_notice(database, where or ""):
            warn(notice)
        if not yes:
            typer.confirm(f"Delete {plural(count, 'episode')} for good?", abort=True, err=True)
        deleted = delete_run(database, run, count) if run else delete_episodes(database, where or "", count)
        say(f"Deleted {plural(deleted, 'episode')}.")
        if deleted and not database.empty_log():
            warn(database.still_read())
        elif deleted:
            warn(
                "`rollbook compact` gives the space back, and takes any last scraps of their text out of the file."
            )
