"""Says how far an upgrade is. Python prints it to stderr, unless the program has set up its own logging."""

import logging
import time

from rollbook.db.connection import Connection

SECONDS_APART = 2.0


def say(text: str) -> None:
    logging.getLogger("rollbook").warning(text)


class Reading:
    """For a step that reads every episode, in the order of their ids."""

    def __init__(self, connection: Connection) -> None:
        self._last_id = connection.value("SELECT max(id) FROM episode_body")
        self._said_at = time.monotonic()

    def reached(self, episode_id: int) -> None:
        if self._last_id and time.monotonic() - self._said_at >= SECONDS_APART:
            say(f"  {episode_id / self._last_id:.0%} of the episodes are read.")
            self._said_at = time.monotonic()
