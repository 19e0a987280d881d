"""Finds damage: in the file, and between the tables that must agree."""

from rollbook.db.database import Database
from rollbook.db.derived.counts import miscounted
from rollbook.db.derived.tallies import wrong_tallies
from rollbook.db.episodes import bodies

_COUNTED = {
    "episodes without their steps": "SELECT count(*) FROM episode WHERE id NOT IN (SELECT id FROM episode_body)",
    "episodes of no stored run": "SELECT count(run) FROM episode WHERE run NOT IN (SELECT id FROM run)",
    "runs without their job": (
        "SELECT count(*) FROM run LEFT JOIN job ON job.run = run.id WHERE NOT hidden AND job.id IS NULL"
    ),
    "judgements of no stored episode": "SELECT count(*) FROM judgement WHERE episode NOT IN (SELECT id FROM episode)",
    "images that are gone": "SELECT count(*) FROM episode_image WHERE hash NOT IN (SELECT hash FROM image)",
    "episodes miscounted in the means": (
        "SELECT abs((SELECT count(*) FROM episode WHERE status != 'running') - coalesce(sum(episodes), 0)) FROM tally"
    ),
}


def damage(db: Database) -> list[str]:
    """Reads the whole file, and blocks no writer."""
    with db.read() as connection:
        said = connection.exec_driver_sql("PRAGMA integrity_check(5)").scalars().all()
        if said != ["ok"]:
            return list(said)
        sql = "SELECT id, body FROM episode_body UNION ALL SELECT episode, body FROM episode_tail"
        if broken := [
            episode_id for episode_id, body in connection.exec_driver_sql(sql) if not _unpacks(body)
        ]:
            return [f"episodes that cannot be read: {len(broken):,} (id:{','.join(map(str, broken[:20]))})"]
        counts = {fault: connection.exec_driver_sql(sql).scalar_one() for fault, sql in _COUNTED.items()}
        counts["means that differ from their episodes"] = wrong_tallies(connection)
        counts["counts that differ from their episodes"] = miscounted(connection)
    return [f"{fault}: {count:,}" for fault, count in counts.items() if count]


def _unpacks(body: bytes) -> bool:
    try:
        return bool(bodies.decompress(body))
    except bodies.Damaged:
        return False
