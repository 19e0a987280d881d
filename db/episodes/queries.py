"""Finds stored episodes."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.derived import counts
from rollbook.db.episodes import sorting
from rollbook.db.episodes.packing import (
    ROOTS_SCORES,
    SCORES,
    UNPACKED,
    WITH_BODY,
    packed_rows,
    scores_in,
    unpack,
)
from rollbook.db.episodes.selecting import has_trees, select, select_tries
from rollbook.db.errors import RollbookError
from rollbook.db.filters import compile_filter
from rollbook.db.jsontext import decode
from rollbook.db.library.definitions import LIBRARY_CHANGES
from rollbook.db.records import MAX_INTEGER, Episode, Json
from rollbook.db.records.merit import BEST_FIRST
from rollbook.db.sql import LISTED, OUTCOME, ROOT, VISIBLE, listed

_SUMMARY_COLUMNS = (
    'e.id, e.run, e.env, e.policy, e.task, e.seed, e.total_reward AS "return", e.steps, e.status, e.success, '
    "e.label, e.instance, e.attempt, e.seat, e.tokens, e.branch, e.task_key, "
    "e.parent, e.extra_try, e.fault, e.root"
)
_SUMMARY = (
    f"{_SUMMARY_COLUMNS}, {SCORES} AS scores, (SELECT opening FROM episode_body WHERE id = e.id) AS prompt, "
    "(SELECT group_concat(DISTINCT kind) FROM finding WHERE episode = e.id) AS findings, "
    f"{OUTCOME} AS outcome, {ROOTS_SCORES} AS roots_scores"
)
SUMMARY_FIELDS = [
    *(column.split()[-1].strip('"').removeprefix("e.") for column in _SUMMARY_COLUMNS.split(",")),
    *("scores", "prompt", "findings", "outcome"),
]
_WHOLE = f"SELECT {UNPACKED} FROM"
_OF_ITS_TRY = re.sub(r"\be\.", "try.", f"e.seat, {BEST_FIRST}")
# A part has its root's task, so SQLite can walk the index of tasks and sort only one at a time.
_BY_BEST_TRY = f"e.task_key, {_OF_ITS_TRY}, e.root IS NOT NULL, e.id"


def count_episodes(db: Database, where: str = "", *, as_listed: bool = False) -> int:
    """With `as_listed`, counts the lines of a folded list, by the estimates that it was made with."""
    selection = compile_filter(where) if as_listed else select(db, where)
    if as_listed and has_trees(db):
        selection = selection.folded()
    with db.read() as connection:
        return counts.count(connection, selection)


def count_tries(db: Database, where: str = "") -> int:
    """Counts the matching episodes, but a try with several of them only once."""
    selection = select_tries(db, where)
    with db.read() as connection:
        return counts.count(connection, selection)


def newest_id(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(id), 0) FROM episode"))


def existing_ids(db: Database, ids: Sequence[int]) -> set[int]:
    sql = f"SELECT id FROM episode WHERE id IN {LISTED}"
    return set(db.values(sql, listed(ids)))


def forks_of(db: Database, ids: Sequence[int]) -> dict[int, list[int]]:
    """Returns the forks and edited copies of those of these episodes that have any."""
    found: dict[int, list[int]] = {}
    sql = f"SELECT parent, id FROM episode e WHERE parent IN {LISTED} AND branch IS NULL AND {VISIBLE} ORDER BY id"
    for parent, fork in db.rows(sql, listed(ids)):
        found.setdefault(parent, []).append(fork)
    return found


def count_labels(db: Database) -> dict[str, int]:
    """A try counts once, by the label of its root."""
    sql = f"SELECT label, count(*) FROM episode e WHERE label NOT NULL AND root IS NULL AND {VISIBLE} GROUP BY 1"
    return dict(db.rows(sql))


def last_change(db: Database) -> tuple[object, ...]:
    """Differs once episodes, judgements, datasets or held-out tasks have been added, changed or removed."""
    sql = (
        "SELECT (SELECT group_concat(seq) FROM sqlite_sequence), (SELECT max(undone_at) FROM judgement), "
        "(SELECT value FROM setting WHERE key = 'changes'), "
        f"(SELECT value FROM setting WHERE key = '{LIBRARY_CHANGES}')"
    )
    return tuple(db.row(sql))


def summaries(
    db: Database, where: str = "", *, after: int | None = None, limit: int | None = None, folded: bool = False
) -> Iterator[Json]:
    """Lines of a list, newest first or as the filter sorts. `after` is the id on the last line of the page before.

    In a `folded` list a root stands for its whole tree, and says how many working `parts` it has.
    """
    # A list's later pages go by the estimates of its first, so that its order holds.
    selection = compile_filter(where) if after else select(db, where)
    columns = _SUMMARY
    if folded and has_trees(db):
        selection = selection.folded()
        columns += ", (SELECT count(*) FROM episode WHERE root = e.id) AS parts"
    with db.read() as connection:
        if selection.sort:
            page = sorting.page(connection, selection, after, limit)
            order = f"{selection.sort} DESC, e.id DESC"
        else:
            page = selection.narrowed(f"{selection.id} < ?", after or MAX_INTEGER)
            order = f"{selection.id} DESC"
        sql = page.sql(columns, f"ORDER BY {order} LIMIT ?")
        yield from map(_summary, connection.run(sql, *page.parameters, -1 if limit is None else limit))


def standing(db: Database, episode_id: int) -> Json:
    """An episode's effective label and marks."""
    row = db.row("SELECT label, marks FROM episode WHERE id = ?", episode_id)
    return {"label": row.label, "marks": decode(row.marks or "{}")} if row else {}


def _summary(row: Row[Any]) -> Json:
    summary = dict(zip(row._fields, row, strict=True))
    if summary["success"] is not None:
        summary["success"] = bool(summary["success"])
    summary["extra_try"] = bool(summary["extra_try"])
    scores = scores_in(summary["scores"], summary.pop("roots_scores"))
    summary["scores"] = {name: score["value"] for name, score in scores.items()}
    summary["findings"] = summary["findings"].split(",") if summary["findings"] else []
    return summary


def find_episodes(
    db: Database, where: str = "", *, best_first: bool = False, shared: bool = True
) -> Iterator[Episode]:
    """Whole episodes, oldest first and one at a time, as they stood when the first was read.

    With `best_first` they come by task instead, and within one in the order of merit, each try's parts
    directly after its root. Without `shared`, a part has only the success, return and scores that are its own.
    """
    selection = select(db, where)
    source, order = f"{selection.source} {WITH_BODY}", selection.id
    if best_first:
        source, order = f"{source} CROSS JOIN episode try ON try.id = {ROOT}", _BY_BEST_TRY
    sql = f"{_WHOLE} {source} WHERE {selection.where} ORDER BY {order}"
    with db.read() as connection:
        for row in connection.run(sql, *selection.parameters):
            yield unpack(row, connection, db.specs, shared=shared)[0]


class RankedTry(NamedTuple):
    task_key: str
    seat: str
    ids: list[int]
    """Those of its episodes that match."""


def tries_by_merit(db: Database, where: str) -> list[RankedTry]:
    """Returns the tries that have a matching episode, in the order of merit over all tasks."""
    selection = select(db, where)
    in_order = re.sub(r"\be\.", "try.", BEST_FIRST)
    sql = f"""
        SELECT try.id, e.task_key, try.seat, e.id FROM {selection.source} CROSS JOIN episode try ON try.id = {ROOT}
        WHERE {selection.where} ORDER BY {in_order}, e.id"""
    tries: dict[int, RankedTry] = {}
    with db.read() as connection:
        for root, task_key, seat, episode_id in connection.run(sql, *selection.parameters):
            tries.setdefault(root, RankedTry(task_key, seat, [])).ids.append(episode_id)
    return list(tries.values())


def one_of_each_task(db: Database, where: str) -> list[int]:
    """Returns the latest matching try at each task. A part or a side request is given as its parent's try."""
    selection = select(db, where)
    of_parent = "(SELECT coalesce(root, id) FROM episode WHERE id = e.parent)"
    whose = f"iif(e.branch IS 'side', {of_parent}, {ROOT})"
    sql = f"""
        SELECT max(id) FROM episode WHERE id IN ({selection.sql(f"coalesce({whose}, e.id)")})
        GROUP BY +task_key ORDER BY min(id)"""
    return db.values(sql, *selection.parameters)


def load_episodes(
    db: Database, connection: Connection, ids: Sequence[int], *, shared: bool = True
) -> Iterator[Episode]:
    return (unpack(row, connection, db.specs, shared=shared)[0] for row in packed_rows(connection, ids))


def get_episode(db: Database, episode_id: int) -> Episode:
    with db.read() as connection:
        found = list(load_episodes(db, connection, [episode_id]))
    if not found:
        raise no_such_episode(episode_id)
    return found[0]


class Result(NamedTuple):
    reward: float | None
    meta: Json


def run_results(db: Database, run_id: int) -> dict[int, dict[str, Result]]:
    """How each index of a run ended for each seat, in order, without loading any steps."""
    sql = (
        "SELECT run_index, seat, total_reward, meta FROM episode JOIN episode_body USING (id) "
        "WHERE run = ? ORDER BY run_index"
    )
    results: dict[int, dict[str, Result]] = {}
    with db.read() as connection:
        for index, seat, reward, meta in connection.run(sql, run_id):
            results.setdefault(index, {})[seat] = Result(reward, decode(meta or "{}"))
    return results


def no_such_episode(episode_id: int) -> RollbookError:
    return RollbookError(f"There is no episode {episode_id}. `rollbook ls` lists the stored ones.")
