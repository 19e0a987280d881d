"""Links from a list of episodes to what is done with them next."""

from rollbook.pages.components import frame

AGAIN = "Tasks of stored episodes"
"""What the Run page plays for such a link. `static/review.js` names it too."""


def play_again(where: str, label: str = "Play these again", **options: str) -> None:
    frame.link("run", label, ":material/replay:", env=AGAIN, where=where, **options)
