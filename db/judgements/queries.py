"""Reads judgements across many episodes: who thinks what, the whole history, and what a model has judged."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rollbook.db.database import Database
from rollbook.db.episodes.selecting import select, select_tries
from rollbook.db.filters import Selection
from rollbook.db.records import Json
from rollbook.db.sql import LISTED, listed

_HISTORY = (
    "j.episode, e.env, e.policy, j.kind, j.value, j.step, j.note, j.reviewer, j.source, j.created_at, "
    "j.undone_at, j.batch, e.label AS effective_label, j.rubric, j.question, j.quote"
)
HISTORY_FIELDS = [column.split()[-1].rpartition(".")[2] for column in _HISTORY.split(",")]
_LABELS_OF_MODEL = (
    "FROM judgement j WHERE j.episode = e.id AND j.kind = 'label' AND j.source = 'model' "
    "AND j.undone_at IS NULL AND j.reviewer = ?"
)
_LABEL_AND_NOTE = "SELECT value, note FROM judgement WHERE id = ?"


class CurrentLabel(NamedTuple):
    """One reviewer's current label for an episode."""

    episode: int
    source: str
    reviewer: str
    label: str
    effective_label: str


class Backlog(NamedTuple):
    """The ended tries of a filter, as one model with one rubric stands to them."""

    unjudged: list[int]
    replaced: dict[int, tuple[str, str]]
    """By episode, the label and note that a verdict under another rubric has replaced."""
    current: int


def current_labels(db: Database, where: str = "") -> Iterator[CurrentLabel]:
    """Yields those of each try's root, in order. One that was replaced, withdrawn or undone is not current."""
    selection = select_tries(db, where)
    sql = (
        f"SELECT j.episode, j.source, j.reviewer, j.value, e.label, max(j.id) {_judged(selection)} "
        "AND j.kind = 'label' AND j.undone_at IS NULL GROUP BY 1, 2, 3 ORDER BY 1"
    )
    with db.read() as connection:
        for row in connection.run(sql, *selection.parameters):
            if row.value != "none":
                yield CurrentLabel._make(row[:-1])


def whole_history(db: Database, where: str = "") -> Iterator[Json]:
    """Every judgement of the matching episodes, by episode and then oldest first."""
    selection = select(db, where)
    sql = f"SELECT {_HISTORY} {_judged(selection)} ORDER BY {selection.id}, j.id"
    with db.read() as connection:
        for row in connection.run(sql, *selection.parameters):
            yield dict(zip(HISTORY_FIELDS, row, strict=True))


def _judged(selection: Selection) -> str:
    return f"FROM {selection.source} JOIN judgement j ON j.episode = e.id WHERE {selection.where}"


def backlog(db: Database, where: str, reviewer: str, batch_prefix: str) -> Backlog:
    """A verdict's batch starts with a prefix that stands for its rubric."""
    selection = select_tries(db, where)
    latest = f"(SELECT max(j.id) {_LABELS_OF_MODEL})"
    under_rubric = f"(SELECT max(j.id) {_LABELS_OF_MODEL} AND instr(j.batch, ?) = 1)"
    sql = selection.sql(
        f"e.id, {latest}, {under_rubric}", f"AND e.status != 'running' ORDER BY {selection.id}"
    )
    unjudged, replaced, current = [], {}, 0
    with db.read() as connection:
        parameters = (reviewer, reviewer, batch_prefix, *selection.parameters)
        for episode, last, verdict in connection.rows(sql, *parameters):
            if verdict is None:
                unjudged.append(episode)
            elif verdict != last:
                label, note = connection.run(_LABEL_AND_NOTE, verdict).one()
                replaced[episode] = label, note
            else:
                current += 1
    return Backlog(unjudged, replaced, current)


def remember_rubric(db: Database, rubric: str) -> None:
    db.change("REPLACE INTO setting (key, value) VALUES ('last rubric', ?)", rubric)


def last_rubric(db: Database) -> str:
    return db.setting("last rubric") or ""


def peoples_labels(db: Database, ids: Sequence[int]) -> dict[int, list[tuple[str, str]]]:
    """Returns each episode's standing labels by people, as pairs of a reviewer and a label."""
    sql = f"""
        SELECT episode, reviewer, value, max(id) FROM judgement
        WHERE episode IN {LISTED} AND kind = 'label' AND source = 'person' AND undone_at IS NULL GROUP BY 1, 2"""
    found: dict[int, list[tuple[str, str]]] = {}
    for episode, reviewer, label, _ in db.rows(sql, listed(ids)):
        if label != "none":
            found.setdefault(episode, []).append((reviewer, label))
    return found
