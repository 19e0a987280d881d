import hashlib

import pytest

from rollbook.backend.datasets import frozen
from rollbook.backend.datasets.export import Export
from rollbook.backend.datasets.options import ExportOptions
from rollbook.backend.review.labels import label_episodes
from rollbook.db.datasets import all_datasets
from rollbook.db.episodes import add_episodes, remove
from rollbook.db.errors import RollbookError
from rollbook.db.queries import get_episode
from support.chats import answer, chat, user
from support.tools import play, read_jsonl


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
    assert hashlib.sha256((tmp_path / "out/train.jsonl").read_bytes()).hexdigest() in frozen.card(db, "cards")


def test_the_download_survives_relabelling_and_deletion(db, cards):
    before = b"".join(frozen.download(db, "cards"))
    label_episodes(db, "bad", where="")
    with db.write() as connection:
        remove(db, connection, range(1, 601))
    assert b"".join(frozen.download(db, "cards")) == before


def test_an_evaluation_sets_families_can_be_left_out(db, cards):
    job = Export(db, "", exclude=["cards"])
    written = [unit.episodes[0] for unit in job.selection.units()]
    assert written
    assert not any(episode.label for episode in written)
    assert job.report.left_out["its family is in the dataset cards"] > cards.rows


def test_a_duplicate_never_crosses_the_split(db):
    add_episodes(db, [chat(user("q"), answer(f"a{n % 10}"), family=f"f{n}") for n in range(60)])
    report = frozen.freeze(db, "d", ExportOptions(where=""), validation=0.5)
    assert list(report.left_out) == ["a duplicate of a row in the other split"]


def test_a_refused_freeze_leaves_nothing_and_a_name_is_used_once(db, cards):
    with pytest.raises(RollbookError, match="split would be empty"):
        frozen.freeze(db, "one", ExportOptions(where="id:1"), validation=0.5)
    with pytest.raises(RollbookError, match="never changes"):
        frozen.freeze(db, "cards", ExportOptions())
    frozen.freeze(db, "one", ExportOptions(where="id:1"))
    assert [dataset.name for dataset in all_datasets(db)] == ["one", "cards"]
