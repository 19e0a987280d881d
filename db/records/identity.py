"""Which episodes are tries at one task."""

import secrets

from rollbook.db.jsontext import digest
from rollbook.db.records import Episode


def task_key_of(episode: Episode) -> str:
    """The key is equal for two episodes exactly if they had the same task, and it is never empty."""
    if not episode.instance:
        return secrets.token_hex(8)
    return digest([episode.env, episode.instance])
