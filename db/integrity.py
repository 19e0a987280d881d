"""Finds damage: in the file, and between the tables that must agree."""

from rollbook.db.database import Database

_COUNTED = {
    "episodes have no steps stored": "SELECT count(*) FROM episode WHERE id NOT IN (SELECT id FROM episode_body)",
    "episodes belong to no stored run": "SELECT count(run) FROM episode WHERE run NOT IN (SELECT id FROM run)",
    "judgements are of no stored episode": "SELECT count(*) FROM judgement WHERE episode NOT IN (SELECT id FROM episode)",
    "episodes are miscounted in the means": (
        "SELECT abs((SELECT count(*) FROM episode WHERE status != 'running') - coalesce(sum(episodes), 0)) FROM tally"
    ),
}


def damage(db: Database) -> list[str]:
    """Reads the whole file, and blocks no writer."""
    with db.read() as connection:
        said = connection.exec_driver_sql("PRAGMA integrity_check(5)").scalars().all()
        if said != ["ok"]:
            return list(said)
        counts = {fault: connection.exec_driver_sql(sql).scalar_one() for fault, sql in _COUNTED.items()}
    return [f"{count:,} {fault}" for fault, count in counts.items() if count]
