"""The branches that were played to repair an episode. They are all that a repair stores."""

from collections.abc import Sequence
from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.episodes.packing import LEFT_OUT, spec_digest, without_settings
from rollbook.db.jsontext import decode
from rollbook.db.records import PolicySpec
from rollbook.db.sql import IS_TAKEOVER, LISTED, PUBLISHED, REPAIRING, VOID, listed

SEARCH = "repair"
"""In a branch's metadata: the search's `tries`, and the step at which it `departs` from its parent."""
TAKEOVER, FLAWED = "takeover", "flawed"
"""Beside those, where they hold: it was played only to win, and it began with a failed or repeated call."""


class StoredBranch(NamedTuple):
    id: int
    policy: str
    policy_spec: int
    """Equal for equal policies, with their settings."""
    step: int
    departs: int
    won: bool | None
    """None for one that is void."""
    is_repair: bool
    tries: int
    is_takeover: bool = False
    is_flawed: bool = False


def played_from(
    db: Database, ids: Sequence[int], policy: PolicySpec | None = None
) -> dict[int, list[StoredBranch]]:
    """The branches of each episode that has any, oldest first. With a `policy`, only its own."""
    sql = f"""
        SELECT parent, id, policy, policy_spec, fork_step, json_extract(meta, '$.{SEARCH}.departs'),
            iif({VOID}, NULL, success IS 1), branch = 'repair', json_extract(meta, '$.{SEARCH}.tries'),
            json_extract(meta, '$.{SEARCH}.{TAKEOVER}') IS 1, json_extract(meta, '$.{SEARCH}.{FLAWED}') IS 1,
            (SELECT digest FROM spec WHERE spec.id = policy_spec),
            iif(json_type(meta, '$.{LEFT_OUT}') = 'array', json_extract(meta, '$.{LEFT_OUT}'), '[]')
        FROM episode e JOIN episode_body USING (id)
        WHERE parent IN {LISTED} AND branch IN {REPAIRING} AND fork_step IS NOT NULL
            AND json_type(meta, '$.{SEARCH}.departs') = 'integer' AND json_type(meta, '$.{SEARCH}.tries') = 'integer'
        ORDER BY id"""
    found: dict[int, list[StoredBranch]] = {}
    with db.read() as connection:
        for parent, *fields, played_by, left_out in connection.run(sql, listed(ids)):
            if policy is None or _is_same_policy(policy, played_by, decode(left_out)):
                found.setdefault(parent, []).append(StoredBranch._make(fields))
    return found


def _is_same_policy(policy: PolicySpec, digest: str, left_out: list[str]) -> bool:
    """A branch is stored without the settings that its endpoint did not take."""
    return digest in (spec_digest(policy), spec_digest(without_settings(policy, left_out)))


def has_probes(db: Database) -> bool:
    return db.row("SELECT 1 FROM episode WHERE parent > 0 AND branch = 'probe' LIMIT 1") is not None


def choose_repair(
    db: Database, parent: int, repair: int | None, among: Sequence[int], *, takeover: bool
) -> None:
    """A new repair takes the place of any other of its kind. With none, only one `among` these branches is taken back.

    One that a dataset holds stays a repair, so that the dataset's next version can hold it too.
    """
    db.change(
        f"""UPDATE episode AS e SET branch = iif(id IS ?1, 'repair', 'probe')
        WHERE parent = ?2 AND branch IN {REPAIRING} AND (id IS ?1 OR (
            branch = 'repair' AND {IS_TAKEOVER} = ?3 AND (?1 NOT NULL OR id IN (SELECT value FROM json_each(?4)))
            AND NOT EXISTS (
                SELECT 1 FROM dataset CROSS JOIN dataset_episode ON dataset = dataset.id
                WHERE {PUBLISHED} AND episode = e.id)))""",
        repair,
        parent,
        takeover,
        listed(among),
    )
