"""The state that an episode left its tools in, as reviewers are shown it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from rollbook.backend.scoring.graders.base import GraderError
from rollbook.backend.scoring.graders.expectation import expectation_of
from rollbook.backend.scoring.graders.state import is_same
from rollbook.db.jsontext import as_text
from rollbook.db.records import Episode, Json
from rollbook.db.records.states import Path, Places, leaves_of, value_at

ROWS_SHOWN = 40
CHARACTERS_SHOWN = 240
_LEAD_IN = 40


class _Row(NamedTuple):
    path: Path
    before: Any
    after: Any
    expected: Any


def whole(episode: Episode) -> Json:
    return episode.model_dump(include={"state", "changes"})


def expected_state(episode: Episode) -> Any:
    """Returns the parts of the state that its task names, or None if the task expects no state."""
    if episode.state is None:
        return None
    is_graded_so = any(score.scorer == "state" for score in episode.scores.values())
    reference = episode.reference
    # For any other grader, a reference that is an object is an answer in JSON.
    if not (is_graded_so or (isinstance(reference, dict) and "state" in reference)):
        return None
    try:
        return expectation_of({}, reference).state
    except GraderError:
        return None


def in_brief(episode: Episode) -> Json:
    """Returns a table of what changed or should have, of a bounded size, and the reference without its state."""
    if episode.state is None:
        return {}
    expected = expected_state(episode)
    rows = list(_rows(episode, expected))
    is_judged = expected is not None
    if is_judged and len(rows) > ROWS_SHOWN:
        wrong = list(islice(filter(_is_wrong, rows), ROWS_SHOWN))
        rows = [*wrong, *(row for row in rows if not any(row is other for other in wrong))]
    table = {
        "rows": [_shown(row, is_judged) for row in rows[:ROWS_SHOWN]],
        "more": max(0, len(rows) - ROWS_SHOWN),
        "changed": len(episode.changes),
        "has_expected": is_judged,
    }
    if not is_judged:
        return {"state_table": table}
    rest = expectation_of({}, episode.reference)._replace(state=None).as_reference()
    return {"state_table": table, "reference": rest}


def _rows(episode: Episode, expected: Any) -> Iterator[_Row]:
    """Yields each change, and then each part that should have changed and did not."""
    named = {} if expected is None else dict(leaves_of(expected))
    named_places = Places(named)
    changed_places = Places(tuple(change.path) for change in episode.changes)
    for change in episode.changes:
        path = tuple(change.path)
        wanted = value_at(expected, path) if path in named_places else change.before
        yield _Row(path, change.before, change.after, wanted)
    for path, wanted in named.items():
        found = value_at(episode.state, path)
        row = _Row(path, found, found, wanted)
        if path not in changed_places and _is_wrong(row):
            yield row


def _is_wrong(row: _Row) -> bool:
    """It compares as the grader does, so that the table agrees with its score."""
    return not is_same(row.expected, row.after)


def _shown(row: _Row, is_judged: bool) -> Json:
    """Long values are shown from a little before the place where they first differ."""
    values = {"before": row.before, "after": row.after} | ({"expected": row.expected} if is_judged else {})
    texts = {name: as_text(value) for name, value in values.items() if value is not None}
    start = 0
    if len(set(texts.values())) > 1 and max(map(len, texts.values())) > CHARACTERS_SHOWN:
        start = max(0, _shared_length(list(texts.values())) - _LEAD_IN)
    shown: Json = {name: _part(text, start) for name, text in texts.items()}
    return shown | {"path": _part(".".join(row.path), 0), "wrong": is_judged and _is_wrong(row)}


def _shared_length(texts: list[str]) -> int:
    first, last = min(texts), max(texts)
    return next(
        (at for at, (one, other) in enumerate(zip(first, last, strict=False)) if one != other), len(first)
    )


def _part(text: str, start: int) -> str:
    end = start + CHARACTERS_SHOWN
    return f"{'…' if start else ''}{text[start:end]}{'…' if len(text) > end else ''}"
