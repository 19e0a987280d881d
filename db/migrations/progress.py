"""Says how far an upgrade is. Python prints it to stderr, unless the program has set up its own logging."""

import logging
import time
from collections.abc import Iterator, Sequence

from rollbook.db.connection import Connection
from rollbook.db.sql import in_batches

SECONDS_APART = 2.0


def say(text: str) -> None:
    logging.getLogger("rollbook").warning(text)


def every_episode(connection: Connection) -> Iterator[Sequence[int]]:
    """Yields the ids in batches, and now and then says how far it has come."""
    last_id, said_at = connection.value("SELECT max(id) FROM episode"), time.monotonic()
    for ids in in_batches(connection, "episode", "id", 200):
        yield ids
        if time.monotonic() - said_at >= SECONDS_APART:
            say(f"  {ids[-1] / last_id:.0%} of the episodes are read.")
            said_at = time.monotonic()
