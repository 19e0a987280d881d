import hashlib
import subprocess
import sys
import tomllib

import pytest

from rollbook.backend.exporting import frozen
from rollbook.backend.exporting.card import stored_card
from rollbook.backend.exporting.export import Export
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.review.labels import label_episodes
from rollbook.db import datasets
from rollbook.db.datasets import all_datasets
from rollbook.db.episodes.queries import get_episode
from rollbook.db.episodes.storing import add_episodes, remove
from rollbook.db.errors import RollbookError
from support.chats import answer, chat, user
from support.tools import ROLLBOOK, play, read_jsonl, rollbook


@pytest.fixture
def cards(db):
    play(db, episodes=300, attempts=2)
    label_episodes(db, "good", where="success:true")
    return frozen.freeze(db, "cards", ExportOptions(), validation=0.2)


def test_no_family_is_in_both_splits_and_the_card_has_the_hashes(db, cards, tmp_path):
    frozen.save(db, "cards", tmp_path / "out")
    files = {name: read_jsonl(tmp_path / "out" / name) for name in ("train.jsonl", "validation.jsonl")}
    families = {name: set() for name in files}
    for origin in read_jsonl(tmp_path / "out/provenance.jsonl"):
        episode = get_episode(db, int(origin["episodes"][0]))
        families[origin["file"]].add(episode.family)
        assert (
            files[origin["file"]][origin["row"]]["messages"][1]["content"]
            == episode.steps[0].observation["text"]
        )
    assert not families["train.jsonl"] & families["validation.jsonl"]
    assert 0.1 < len(files["validation.jsonl"]) / cards.rows < 0.3
    assert hashlib.sha256((tmp_path / "out/train.jsonl").read_bytes()).hexdigest() in stored_card(db, "cards")


def test_the_download_survives_relabelling_and_deletion(db, cards):
    before = b"".join(frozen.download(db, "cards"))
    label_episodes(db, "bad", where="")
    with db.write() as connection:
        remove(connection, range(1, 601))
    assert b"".join(frozen.download(db, "cards")) == before


def test_an_evaluation_sets_families_can_be_left_out(db, cards):
    job = Export(db, "", exclude=["cards"])
    written = [unit.episodes[0] for unit in job.selection.units()]
    assert written
    assert not any(episode.label for episode in written)
    assert job.report.left_out["its question is in the dataset cards@1"] > cards.rows


def test_a_duplicate_never_crosses_the_split(db):
    add_episodes(db, [chat(user("q"), answer(f"a{n % 10}"), family=f"f{n}") for n in range(60)])
    report = frozen.freeze(db, "d", ExportOptions(where=""), validation=0.5)
    assert list(report.left_out) == ["a duplicate of a row in the other split"]


def test_a_refused_freeze_leaves_nothing_and_uses_up_no_version(db, cards):
    with pytest.raises(RollbookError, match="split would be empty"):
        frozen.freeze(db, "one", ExportOptions(where="id:1"), validation=0.5)
    frozen.freeze(db, "one", ExportOptions(where="id:1"))
    assert [dataset.title for dataset in all_datasets(db)] == ["one@1", "cards@1"]


@pytest.mark.parametrize("name", ["prompt-completion", "kto"])
def test_no_step_is_in_both_splits(db, tmp_path, name):
    opening = user("same start"), answer("same answer")
    add_episodes(db, [chat(*opening, user(f"q{n}"), answer("a"), family=f"f{n}") for n in range(20)])
    label_episodes(db, "good", where="")
    report = frozen.freeze(db, "d", ExportOptions(format=name), validation=0.5)
    frozen.save(db, "d", tmp_path / "out")
    train, held = ((tmp_path / f"out/{s}.jsonl").read_bytes().splitlines() for s in ("train", "validation"))
    assert not set(train) & set(held)
    assert len({*train, *held}) == 21
    dropped = 40 - len(train) - len(held)
    assert report.dropped_rows == {"a duplicate of a row in the other split": dropped}
    assert f"Duplicates: 19, of which {19 - dropped} kept" in stored_card(db, "d")
    assert len(read_jsonl(tmp_path / "out/provenance.jsonl")) == report.rows == 40 - dropped


def test_a_card_lists_only_the_options_that_were_applied(db):
    play(db, episodes=3)
    frozen.freeze(db, "d", ExportOptions(where="", format="rollbook", system_prompt="Win.", dedupe=True))
    recipe = tomllib.loads(stored_card(db, "d").split("```toml")[1].split("```")[0])
    assert recipe == {"where": "", "format": "rollbook", "dedupe": True}
    assert "system_prompt was not applied" in stored_card(db, "d")


def stored_parts(db):
    with db.read() as connection:
        tables = ("dataset WHERE summary NOT NULL", "dataset_piece", "dataset_task", "dataset_episode")
        return [connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar() for table in tables]


def test_a_deleted_dataset_leaves_nothing_but_its_title(db, monkeypatch):
    play(db, episodes=20)
    frozen.freeze(db, "other", ExportOptions(where="id:1..5"))
    before, other = stored_parts(db), b"".join(frozen.download(db, "other"))
    frozen.freeze(db, "d", ExportOptions(where=""))
    monkeypatch.setattr(datasets, "PIECES_A_WRITE", 1)
    monkeypatch.setattr(datasets, "ROWS_A_WRITE", 3)
    frozen.delete(db, "d")
    assert (stored_parts(db), b"".join(frozen.download(db, "other"))) == (before, other)
    with pytest.raises(RollbookError, match="no frozen dataset 'd'"):
        frozen.delete(db, "d")
    assert frozen.freeze(db, "d", ExportOptions(where="")).rows == 20


def test_a_killed_deletion_is_invisible_and_is_cleared_later(db):
    play(db, episodes=5)
    frozen.freeze(db, "d", ExportOptions(where=""))
    one = stored_parts(db)
    dies_midway = (
        "import os, sys; from rollbook.db import database, datasets;"
        "datasets.clear = lambda *_: os._exit(9); db = database.Database(sys.argv[1]);"
        "datasets.delete(db, datasets.find(db, 'd'))"
    )
    assert subprocess.run([sys.executable, "-P", "-c", dies_midway, db.path]).returncode == 9
    assert (all_datasets(db), stored_parts(db)) == ([], one)
    frozen.freeze(db, "d", ExportOptions(where=""))
    assert stored_parts(db) == one


def test_a_reader_of_a_dataset_that_is_deleted_gets_an_error_and_no_short_file(db):
    play(db, episodes=5)
    frozen.freeze(db, "d", ExportOptions(where=""))
    download, without_it = frozen.download(db, "d"), Export(db, "", exclude=["d"])
    next(download)
    frozen.delete(db, "d")
    with pytest.raises(RollbookError, match="was deleted while it was read"):
        b"".join(download)
    with pytest.raises(RollbookError, match="was deleted while it was read"):
        without_it.check()


def test_the_command_asks_before_it_deletes_a_dataset(db):
    play(db, episodes=2)
    for name in "ab":
        frozen.freeze(db, name, ExportOptions(where=""))
    command = [*ROLLBOOK, "datasets", "a", "--delete", "--db", db.path]
    for reply, left in (("n", ["b", "a"]), ("y", ["b"])):
        asked = subprocess.run(command, input=reply, capture_output=True, text=True)
        assert "Delete the dataset a@1, of 2 rows, for good?" in asked.stderr
        assert [dataset.name for dataset in all_datasets(db)] == left
    assert "Deleted the dataset b" in rollbook(db.path.parent, "datasets", "b", "--delete", "--yes").stdout
    assert all_datasets(db) == []
