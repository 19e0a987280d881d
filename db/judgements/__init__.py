"""Labels are only ever appended. An episode's effective label is derived from them."""

import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from rollbook.db.connection import Connection
from rollbook.db.database import Database
from rollbook.db.episodes.queries import no_such_episode
from rollbook.db.episodes.selecting import has_trees, select
from rollbook.db.episodes.storing import JUDGEMENT_FIELDS, insert_judgements
from rollbook.db.errors import RollbookError
from rollbook.db.filters import Selection
from rollbook.db.filters.verdicts import VOTES
from rollbook.db.jsontext import scrub
from rollbook.db.records import Judgement
from rollbook.db.sql import LISTED, ROOT, listed


class Receipt(NamedTuple):
    batch: str
    """What `undo` takes."""
    episodes: int


def append(
    db: Database,
    judgement: Judgement,
    *,
    ids: Sequence[int] | None = None,
    where: str = "",
    batch: str | None = None,
) -> Receipt:
    """Judge the episodes that are in `ids`, if given, and match `where`.

    Without `ids`, a label goes to each matching try once.
    A `batch` that is already stored adds nothing, so a request can safely be sent again.
    """
    batch = batch or uuid.uuid4().hex
    selection = select(db, where)
    if ids is None and judgement.kind == "label" and has_trees(db):
        selection = _to_label(selection)
    values = [
        scrub(v) if isinstance(v, str) else v
        for v in (getattr(judgement, field) for field in JUDGEMENT_FIELDS)
    ]
    chosen = "AND e.status != 'running'" if ids is None else f"AND e.id IN {LISTED}"
    sql = f"INSERT INTO judgement (episode, batch, {', '.join(JUDGEMENT_FIELDS)}) " + selection.sql(
        "e.id, ?" + ", ?" * len(JUDGEMENT_FIELDS), chosen
    )
    parameters: tuple[Any, ...] = (
        batch,
        *values,
        *selection.parameters,
        *([] if ids is None else [listed(ids)]),
    )
    with db.write() as connection:
        count = connection.value("SELECT count(*) FROM judgement WHERE batch = ?", batch)
        if not count:
            _check_judgeable(connection, ids or [])
            count = connection.run(sql, *parameters).rowcount
            if count and judgement.source == "person":
                add_act(connection, batch, judgement.reviewer)
    return Receipt(batch, count)


def _to_label(selection: Selection) -> Selection:
    """A part stands for its root, unless a person has labelled that very part, since that label would win."""
    has_own = f"e.id IN (SELECT episode FROM ({VOTES}) WHERE source = 'person')"
    working = selection.working()
    labelled = working.sql(f"iif(e.root IS NULL OR {has_own}, e.id, e.root)")
    return Selection(f"e.id IN ({labelled})", working.parameters)


def append_together(
    db: Database, episode_id: int, said: Sequence[Judgement], batch: str | None = None
) -> None:
    """All that a model said about one episode in one reply, or a person in one act."""
    batch = batch or uuid.uuid4().hex
    stored_as = f"{batch}:{episode_id}"  # `insert_judgements` adds the episode.
    with db.write() as connection:
        if connection.row("SELECT 1 FROM judgement WHERE batch = ?", stored_as):
            return
        _check_judgeable(connection, [episode_id])
        insert_judgements(connection, [(episode_id, judgement) for judgement in said], batch)
        if said and said[0].source == "person":
            add_act(connection, stored_as, said[0].reviewer)


def withdraw_model_labels(
    db: Database, reviewer: str, *, where: str, model: str | None = None, batch: str | None = None
) -> Receipt:
    """Withdraw the current labels of `model`, or of every model, as one act of `reviewer`."""
    batch, selection = batch or uuid.uuid4().hex, select(db, where)
    sql = f"""
        INSERT INTO judgement (episode, batch, kind, value, note, reviewer, source, created_at)
        SELECT episode, ?, 'label', 'none', ?, reviewer, 'model', ? FROM (
            SELECT episode, reviewer, value, max(id) FROM judgement
            WHERE kind = 'label' AND source = 'model' AND undone_at IS NULL AND reviewer = coalesce(?, reviewer)
                AND episode IN ({selection.sql("e.id")} UNION ALL {selection.sql(ROOT, "AND e.root > 0")})
            GROUP BY episode, reviewer)
        WHERE value != 'none'"""
    note = scrub(f"Label removed by {reviewer}.")
    counting = "SELECT count(DISTINCT episode) FROM judgement WHERE batch = ?"
    with db.write() as connection:
        if not connection.value(counting, batch):
            parameters = (batch, note, time.time(), model and scrub(model), *selection.parameters * 2)
            if connection.run(sql, *parameters).rowcount:
                add_act(connection, batch, reviewer)
        return Receipt(batch, connection.value(counting, batch))


def add_act(connection: Connection, batch: str, reviewer: str, replaced: str | None = None) -> None:
    """Put a batch on top of what its reviewer can undo."""
    connection.run(
        "REPLACE INTO act (batch, reviewer, replaced) VALUES (?, ?, ?)", batch, scrub(reviewer), replaced
    )


def history(db: Database, ids: Sequence[int]) -> dict[int, list[Judgement]]:
    """Everything that was ever said about these episodes, oldest first."""
    found: dict[int, list[Judgement]] = defaultdict(list)
    sql = (
        f"SELECT episode, {', '.join(JUDGEMENT_FIELDS)} FROM judgement WHERE episode IN {LISTED} ORDER BY id"
    )
    with db.read() as connection:
        for episode, *values in connection.run(sql, listed(ids)):
            found[episode].append(Judgement(**dict(zip(JUDGEMENT_FIELDS, values, strict=True))))
    return found


def _check_judgeable(connection: Connection, ids: Sequence[int]) -> None:
    unfit = connection.row(
        "SELECT value, status FROM json_each(?) LEFT JOIN episode e ON e.id = value "
        "WHERE coalesce(status, 'running') = 'running' LIMIT 1",
        listed(ids),
    )
    if unfit and unfit.status is None:
        raise no_such_episode(unfit.value)
    if unfit:
        raise RollbookError(f"Episode {unfit.value} is still being played. Judge it once it has ended.")
