"""`rollbook compact`."""

from rollbook.backend.cli.common import db_flag, open_db, say, warn
from rollbook.backend.core.wording import plural

LISTED = 20


def compact() -> None:
    """Take deleted text out of the database, and give its space back.

    It also finishes a deletion that was killed, and clears what a killed import left.
    """
    from rollbook.db import datasets
    from rollbook.db.database import locate
    from rollbook.db.library import held_out
    from rollbook.db.upkeep import compaction
    from rollbook.db.upkeep.backup import copies_beside, need_database

    need_database(locate(db_flag.get()))
    with open_db() as database:
        done = compaction.compact(database)
        frozen = [dataset.title for dataset in datasets.all_datasets(database)]
        held = sum(source.tasks for source in held_out.sources(database))
    if done.deleted:
        say(f"Finished a deletion that was cut short: {plural(done.deleted, 'episode')}.")
    if done.abandoned:
        say(f"Cleared an import that was cut short: {plural(done.abandoned, 'episode')}.")
    say(
        f"The database took {done.bytes_before / 1e6:,.1f} MB, and now takes {done.bytes_after / 1e6:,.1f} MB."
    )
    if done.orphans:
        warn(
            f"Forks and branches of deleted episodes keep a copy of their start: {len(done.orphans):,}. "
            f"See: rollbook ls id:{','.join(map(str, done.orphans[:LISTED]))}"
        )
    if frozen:
        warn(f"Frozen datasets keep their rows: {', '.join(frozen[:LISTED])}.")
    if held:
        warn(f"Held-out tasks keep their questions: {held:,}. `rollbook holdout --clear` removes them.")
    if copies := copies_beside(database.path):
        warn(f"Earlier backups keep what they held: {', '.join(path.name for path in copies[:LISTED])}.")
