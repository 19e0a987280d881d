import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook.backend.review.label_files import ROWS_A_CHUNK, LabelFile, inert
from rollbook.backend.review.labels import label_episodes
from rollbook.db import judgements
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.judgements.undo import undo_batch
from rollbook.db.records import Judgement
from support.tools import make_episode, read_jsonl

SIGNS = "=+-@\uff1d\uff0b\uff0d\uff20"
TRIMMED = ' \t\r\n\0"\u00a0\u3000\u200b\ufeff'


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@given(st.text(SIGNS + TRIMMED + ";,a", max_size=8))
def test_no_cell_starts_a_formula_under_any_separator_and_only_apostrophes_are_added(text):
    cell = inert(text)
    for part in [cell, *re.split("[;\t\r\n]", cell)]:
        assert not part.lstrip(TRIMMED).startswith(tuple(SIGNS))
    assert not cell.startswith(("\t", "\r"))
    assert cell.replace("'", "") == text


def test_ordinary_text_is_left_alone():
    assert inert("a = b - 1; fine\n你好") == "a = b - 1; fine\n你好"


def test_both_files_hold_the_whole_history_of_the_filter(db, tmp_path):
    add_episodes(db, [make_episode({}, env="=env"), make_episode({})])
    note = ' =1+1, "é" 🎲\nnext'
    undo_batch(db, label_episodes(db, "bad", where="", reviewer="@a", note=note).batch)
    label_episodes(db, "good", where="", reviewer="b")
    judgements.append(db, Judgement(kind="mark", value="skip", step=0, reviewer="b", created_at=0))
    judgements.append(db, Judgement(kind="tag", value="-flaky", reviewer="b"))

    assert LabelFile(db, "id:1").write(tmp_path / "l.jsonl") == 4
    rows = read_jsonl(tmp_path / "l.jsonl")
    assert [(r["value"], bool(r["undone_at"])) for r in rows[:2]] == [("bad", True), ("good", False)]
    assert (rows[0]["note"], rows[0]["reviewer"], rows[0]["effective_label"]) == (note, "@a", "good")
    assert (rows[2]["step"], rows[2]["created_at"]) == (0, "1970-01-01T00:00:00.000+00:00")

    LabelFile(db, "id:1", "csv").write(tmp_path / "l.csv")
    assert (tmp_path / "l.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    cells = read_csv(tmp_path / "l.csv")
    assert (cells[0]["env"], cells[0]["reviewer"], cells[0]["note"]) == ("'=env", "'@a", f"'{note}")
    assert cells[3]["value"] == "'-flaky"


def test_a_long_history_comes_in_pieces_under_one_header(db, tmp_path):
    add_episodes(db, [make_episode({})] * (2 * ROWS_A_CHUNK))
    label_episodes(db, "good", where="")
    file = LabelFile(db, format="csv")
    next(file.chunks())
    assert file.rows == ROWS_A_CHUNK
    LabelFile(db, format="csv").write(tmp_path / "l.csv")
    assert [int(row["episode"]) for row in read_csv(tmp_path / "l.csv")] == [*range(1, 2 * ROWS_A_CHUNK + 1)]


def test_a_refusal_replaces_no_file(db, tmp_path):
    (tmp_path / "l.csv").write_text("kept")
    with pytest.raises(RollbookError, match="no filter key"):
        LabelFile(db, "lable:good", "csv").write(tmp_path / "l.csv")
    assert (tmp_path / "l.csv").read_text() == "kept"
    with pytest.raises(RollbookError, match="database itself"):
        LabelFile(db).write(db.path)
