"""`rollbook label`."""

from typing import Annotated, Literal

import typer

from rollbook.backend.cli.common import ReviewerOption, open_db, say
from rollbook.backend.core.wording import plural
from rollbook.db.errors import RollbookError


def label(
    value: Annotated[Literal["good", "bad", "unsure", "none"], typer.Argument(case_sensitive=False)],
    ids: Annotated[list[int] | None, typer.Argument(metavar="[ID]...", show_default=False)] = None,
    where: Annotated[str | None, typer.Option(metavar="FILTER", help="Label every match.")] = None,
    reviewer: ReviewerOption = None,
    note: Annotated[str, "Why."] = "",
) -> None:
    """Label episodes. `none` withdraws your label."""
    from rollbook.backend.review.episodes import as_listed
    from rollbook.backend.review.labels import label_episodes

    if not ids and where is None:
        raise typer.BadParameter("Name the episodes to label, by their ids or with --where FILTER.")
    with open_db() as database:
        where = None if where is None else as_listed(database, where)
        receipt = label_episodes(database, value, ids=ids or None, where=where, reviewer=reviewer, note=note)
    if not receipt.episodes:
        raise RollbookError(f"No episode matches '{where}', so nothing was labelled.")
    say(f"Labelled {plural(receipt.episodes, 'episode')} {value}.")
