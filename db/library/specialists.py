"""Specialists, their prompts, and the episodes that they played with each."""

import time
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.episodes.queries import load_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import decode, scrub
from rollbook.db.library.definitions import not_found
from rollbook.db.records import Episode, Json
from rollbook.db.sql import COUNTED
from rollbook.db.statistics import tallies
from rollbook.db.statistics.tallies import Tally

Status = Literal["written", "undecided", "promoted", "rejected"]
_PLAYED = """
    SELECT e.*, CAST(substr(json_extract(s.body, '$.version'), 2) AS INT) AS version
    FROM episode e JOIN spec s ON s.id = e.policy_spec
    WHERE e.policy = 'specialist:' || ? AND e.status != 'running'"""
_SCORED = f"SELECT * FROM ({_PLAYED}) e WHERE {COUNTED} AND total_reward IS NOT NULL"


@dataclass(frozen=True)
class Specialist:
    """A specialist with its active prompt."""

    name: str
    role: str
    description: str
    version: int
    prompt: str


@dataclass(frozen=True)
class PromptVersion:
    version: int
    text: str
    parent: int | None
    status: Status
    evidence: Json
    created_at: float


class Stretch(NamedTuple):
    """Episodes in a row that were played with one version."""

    version: int
    played: int
    first_id: int
    last_id: int
    tally: Tally


def all_specialists(db: Database) -> list[Specialist]:
    sql = (
        "SELECT name, role, description, version, text FROM specialist s "
        "JOIN prompt ON specialist = name AND version = active ORDER BY s.rowid"
    )
    return [Specialist(*row) for row in db.rows(sql)]


def get_specialist(db: Database, name: str) -> Specialist:
    known = {specialist.name: specialist for specialist in all_specialists(db)}
    if name not in known:
        how_to_add = "Create one on the Prompts page, or with `rollbook specialist`."
        raise RollbookError(not_found("specialist", name, known, how_to_add))
    return known[name]


def save_specialist(
    db: Database, name: str, role: str, description: str, prompt: str, *, replace: bool
) -> None:
    """A prompt that differs from the active one becomes a new version."""
    with db.write() as connection:
        active = connection.row(
            "SELECT version, text FROM specialist JOIN prompt ON specialist = name AND version = active WHERE name = ?",
            name,
        )
        if active is None:
            connection.insert("specialist", name=name, role=role, description=description, active=1)
            _add_version(connection, name, prompt, None, "written")
        elif replace:
            connection.update("specialist", {"name": name}, role=role, description=description)
            if active.text != scrub(prompt):
                _activate(connection, name, _add_version(connection, name, prompt, active.version, "written"))


def add_proposal(db: Database, specialist: Specialist, prompt: str) -> int:
    with db.write() as connection:
        return _add_version(connection, specialist.name, prompt, specialist.version, "undecided")


def decide(db: Database, specialist: Specialist, version: int, status: Status, evidence: Json) -> Status:
    """A winner is not promoted over a prompt that somebody made active during its trial."""
    with db.write() as connection:
        active = connection.value("SELECT active FROM specialist WHERE name = ?", specialist.name)
        if status == "promoted" and active != specialist.version:
            status = "undecided"
        elif status == "promoted":
            _activate(connection, specialist.name, version)
        connection.update(
            "prompt", {"specialist": specialist.name, "version": version}, status=status, evidence=evidence
        )
    return status


def activate(db: Database, name: str, version: int) -> None:
    if version not in (known.version for known in versions(db, name)):
        raise RollbookError(f"{name} has no version {version}.")
    with db.write() as connection:
        _activate(connection, name, version)


def versions(db: Database, name: str) -> list[PromptVersion]:
    get_specialist(db, name)
    sql = "SELECT version, text, parent, status, evidence, created_at FROM prompt WHERE specialist = ? ORDER BY 1"
    rows = db.rows(sql, name)
    return [
        PromptVersion(v, text, parent, status, decode(proof), at)
        for v, text, parent, status, proof, at in rows
    ]


def recent_episodes(db: Database, specialist: Specialist, limit: int) -> list[Episode]:
    """Under the active version, oldest first. Trials stay out: a winner's are flattering by selection."""
    sql = f"SELECT id FROM ({_PLAYED}) WHERE version = ? AND trial IS NULL ORDER BY id DESC LIMIT ?"
    with db.read() as connection:
        ids = connection.values(sql, specialist.name, specialist.version, limit)
        return list(load_episodes(db, connection, ids))


def scores(db: Database, name: str) -> dict[int, Tally]:
    with db.read() as connection:
        return tallies.count(connection, f"SELECT *, version AS part FROM ({_PLAYED})", (name,))


def reward_over_time(db: Database, name: str, points: int = 40) -> list[Stretch]:
    numbered = f"""
        SELECT *, version || '/' || ((number - 1) / max(10, played / ?)) AS part
        FROM (SELECT *, row_number() OVER (ORDER BY id) AS number, count(*) OVER () AS played
              FROM ({_SCORED}) WHERE trial IS NULL)"""
    ends = f"SELECT version, part, max(number), min(id), max(id) FROM ({numbered}) GROUP BY 1, 2 ORDER BY 3"
    with db.read() as connection:
        counted = tallies.count(connection, numbered, (points, name))
        return [
            Stretch(version, played, first, last, counted[part])
            for version, part, played, first, last in connection.run(ends, points, name)
        ]


def _add_version(connection: Connection, name: str, text: str, parent: int | None, status: Status) -> int:
    version: int = connection.value(
        "SELECT coalesce(max(version), 0) + 1 FROM prompt WHERE specialist = ?", name
    )
    prompt = {"specialist": name, "version": version, "text": text, "parent": parent, "status": status}
    connection.insert("prompt", **prompt, evidence={}, created_at=time.time())
    return version


def _activate(connection: Connection, name: str, version: int) -> None:
    connection.run("UPDATE specialist SET active = ? WHERE name = ?", version, name)
