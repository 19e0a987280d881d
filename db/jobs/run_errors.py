"""Why a run's episodes ended in error."""

from collections import Counter

from rollbook.db.connection import Connection

_CAUSES = """
    SELECT fault, cause, count(*) FROM episode INDEXED BY episode_error
    WHERE status = 'error' AND run = ? AND seat = ? AND cause != '' {} GROUP BY fault, cause"""


def commonest_causes(connection: Connection, run_id: int, seat: str, *, only_tries: bool) -> dict[str, int]:
    """The commonest error with its count, and the commonest bad reward."""
    every: Counter[str] = Counter()
    bad_rewards: Counter[str] = Counter()
    sql = _CAUSES.format("AND parent IS NULL" if only_tries else "")
    for fault, cause, count in connection.run(sql, run_id, seat):
        every[cause] += count
        if fault == "reward":
            bad_rewards[cause] += count
    return dict(every.most_common(1) + bad_rewards.most_common(1))


def with_causes(message: str, causes: dict[str, int], errors: int) -> str:
    """A run's own message, followed by the causes that it does not name yet."""
    untold = {cause: count for cause, count in causes.items() if cause not in message}
    if not untold:
        return message
    sentences = [message]
    ended = f"{errors:,} episode{'' if errors == 1 else 's'} ended in error"
    if list(untold.values()) == [errors]:
        sentences.append(f"{ended}: {next(iter(untold))}")
    else:
        sentences.append(f"{ended}.")
        sentences += [f"{count:,} of them: {cause.rstrip('.')}." for cause, count in untold.items()]
    return " ".join(sentences).strip()
