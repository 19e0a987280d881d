"""A database in which 0.2.0 confused its tasks.

Its runs are: 1 and 2, the same 24 sums under two names; 3 and 4, two subjects with the ids 0 to 7; 5, one id with two
openings; 6, a folder with two of each subject; 7, three words behind one prompt; 9, forty hands of Blackjack.
The dataset `v1` is of run 1, `cards` of run 9, and `gone` of 16 other sums whose run was deleted.
"""

import gzip

import pytest

from rollbook.db.database import Database
from support.questions import asked_in, keys, reply, run_file, sums, tasks, write
from support.tools import ROOT, play, read_jsonl, rollbook


@pytest.fixture
def db(tmp_path):
    packed = (ROOT / "tests/support/tasks-0.2.0.db.gz").read_bytes()
    (tmp_path / "rollbook.db").write_bytes(gzip.decompress(packed))
    with Database(tmp_path / "rollbook.db") as database:
        yield database


def test_stored_episodes_get_their_right_tasks(db):
    assert tasks(db, "run:1,2") == [[n, n + 24] for n in range(24)]
    assert len(tasks(db, "run:3,4")) == 16
    assert tasks(db, "run:5") == [[0, 1]]
    assert len(tasks(db, "run:6")) == 4 and len(tasks(db, "run:3,4,6")) == 16
    assert len(tasks(db, "run:7")) == 3


def test_new_episodes_meet_the_stored_ones(db, tmp_path):
    run_file(tmp_path, write(tmp_path / "new.jsonl", sums(24)))
    words = [{"prompt": "Guess the word.", "word": word} for word in ("story", "thing", "water")]
    rollbook(tmp_path, "run", write(tmp_path / "w.jsonl", words), "--grader", "none")
    rollbook(
        tmp_path, "import", write(tmp_path / "more.jsonl", [reply(f"Sum {n}?", "So.") for n in range(8)])
    )
    play(db, episodes=40)
    for new, old in ((10, 1), (11, 7), (12, 3), (13, 9)):
        assert keys(db, f"run:{new}") == keys(db, f"run:{old}")


@pytest.mark.parametrize(("name", "rows"), [("v1", sums(24)), ("gone", sums(16, first=100))])
def test_an_old_split_and_an_old_exclusion_hold_after_a_rename(db, tmp_path, name, rows):
    run_file(tmp_path, write(tmp_path / "renamed.jsonl", rows))
    for share in (0.25, 0.01):
        rollbook(tmp_path, "export", "--where", "run:10", "--freeze", f"new{share}", "--validation", share)
        for split in ("train", "validation"):
            assert asked_in(tmp_path, f"new{share}", split) == asked_in(tmp_path, name, split)
    done = rollbook(tmp_path, "export", "--where", "run:10", "--exclude", name, "-o", "none.jsonl", code=1)
    assert f"{len(rows)}: its question is in the dataset {name}" in done.stderr


def test_a_game_keeps_its_side_even_without_its_dataset(db, tmp_path):
    held_back = asked_in(tmp_path, "cards", "validation")
    rollbook(tmp_path, "datasets", "cards", "--delete", "--yes")
    rollbook(tmp_path, "export", "--where", "run:9", "--freeze", "again", "--validation", 0.3)
    assert asked_in(tmp_path, "again", "validation") == held_back


def test_an_old_validation_file_plays_its_own_tasks(db, tmp_path):
    rollbook(tmp_path, "datasets", "v1", "-o", "v1")
    run_file(tmp_path, "v1/validation.jsonl")
    assert len(keys(db, "run:10 meta.task.level>=0")) == len(read_jsonl(tmp_path / "v1/validation.jsonl"))
    assert set(keys(db, "run:10")) < set(keys(db, "run:1"))
