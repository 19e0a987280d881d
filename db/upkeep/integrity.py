"""Finds damage: in the file, and between the tables that must agree."""

from collections.abc import Callable

from rollbook.db.database import Database
from rollbook.db.derived import keeping
from rollbook.db.episodes import bodies

_COUNTED = {
    "episodes without their steps": "SELECT count(*) FROM episode WHERE id NOT IN (SELECT id FROM episode_body)",
    "episodes of no stored run": "SELECT count(run) FROM episode WHERE run NOT IN (SELECT id FROM run)",
    "runs without their job": (
        "SELECT count(*) FROM run LEFT JOIN job ON job.run = run.id WHERE NOT hidden AND job.id IS NULL"
    ),
    "judgements of no stored episode": "SELECT count(*) FROM judgement WHERE episode NOT IN (SELECT id FROM episode)",
    "images that are gone": "SELECT count(*) FROM episode_image WHERE hash NOT IN (SELECT hash FROM image)",
}


def damage(db: Database) -> list[str]:
    """Reads the whole file, and blocks no writer."""
    with db.read() as connection:
        said = connection.values("PRAGMA integrity_check(5)")
        if said != ["ok"]:
            return list(said)
        sql = "SELECT id, body FROM episode_body UNION ALL SELECT episode, body FROM episode_tail"
        if broken := [episode_id for episode_id, body in connection.run(sql) if not _unpacks(body)]:
            return [f"episodes that cannot be read: {len(broken):,} (id:{','.join(map(str, broken[:20]))})"]
        counts = {fault: connection.value(sql) for fault, sql in _COUNTED.items()}
    return [f"{fault}: {count:,}" for fault, count in counts.items() if count]


def out_of_step(db: Database) -> list[str]:
    """Names what differs from a rebuild. It reads every episode, and blocks no writer."""
    with db.read() as connection:
        return [f"{name}: {count:,}" for name, count in keeping.out_of_step(connection).items()]


def rebuild(db: Database, say: Callable[[str], object]) -> None:
    """Derives everything anew, in one write. Other writers wait for it."""
    with db.write() as connection:
        for name in keeping.rebuild(connection):
            say(f"Rebuilding the {name}.")


def _unpacks(body: bytes) -> bool:
    try:
        return bool(bodies.decompress(body))
    except bodies.Damaged:
        return False
