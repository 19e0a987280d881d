"""The two promises: what a release stored still opens whole, and what it offered is still there."""

import gzip
import json
from importlib.metadata import version

import pytest

from rollbook import Book
from rollbook.backend.runs.worker import play_run
from rollbook.db.database import Database
from rollbook.db.integrity import damage
from rollbook.db.queries import count_episodes
from rollbook.db.runs import recent_runs
from rollbook.db.tables import Table
from support.release import PAIRWISE, RELEASES, contents
from support.surface import PINNED, flags, surface
from support.tools import ROOT

EVERY_RELEASE = pytest.mark.parametrize("release", sorted(folder.name for folder in RELEASES.iterdir()))


def opened(release, folder):
    (folder / "old.db").write_bytes(gzip.decompress((RELEASES / release / "rollbook.db.gz").read_bytes()))
    return Database(folder / "old.db")


def as_far_as(known, now):
    """`now` without the fields that `known` does not have."""
    if isinstance(known, dict) and isinstance(now, dict):
        return {key: as_far_as(known[key], value) for key, value in now.items() if key in known}
    if isinstance(known, list) and isinstance(now, list) and len(known) == len(now):
        return list(map(as_far_as, known, now))
    return now


@EVERY_RELEASE
def test_a_released_database_opens_whole(release, tmp_path):
    stored = json.loads(gzip.decompress((RELEASES / release / "contents.json.gz").read_bytes()))
    with opened(release, tmp_path) as db:
        assert damage(db) == []
        assert as_far_as(stored, contents(db)) == stored


@EVERY_RELEASE
def test_work_goes_on_in_a_released_database(release, tmp_path):
    with opened(release, tmp_path) as db, Book(db.path) as book:
        [stopped] = [run for run in recent_runs(db, 1000) if run.status == "stopped"]
        assert play_run(db, stopped.id).tally.episodes == stopped.total
        (tmp_path / "votes.csv").write_text(PAIRWISE)
        assert book.import_file(tmp_path / "votes.csv").known == 2
        assert book.export(tmp_path / "all.jsonl", "", format="rollbook").rows == count_episodes(db)


def test_this_releases_database_has_a_row_in_every_table(tmp_path):
    with opened(version("rollbook"), tmp_path) as db, db.read() as connection:
        tables = Table.metadata.tables
        assert [
            name for name in tables if not connection.exec_driver_sql(f"SELECT 1 FROM {name}").first()
        ] == []


def test_the_public_surface_is_as_pinned():
    pinned, now = set(PINNED.read_text().splitlines()), surface()
    assert pinned - now == set(), "Programs rely on these. Put them back."
    assert now - pinned == set(), "If these are meant to be public for ever, see docs/contributing.md."


def test_the_reference_lists_the_public_surface():
    reference = (ROOT / "docs" / "reference.md").read_text()
    for command, options in flags().items():
        [line] = [line for line in reference.splitlines() if line.startswith(f"| [`{command}`]")]
        assert [
            each for each in options if each.startswith("--") and each != "--db" and each not in line
        ] == []
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for fact in PINNED.read_text().splitlines():
        kind, _, name = fact.rpartition(" ")
        if kind.startswith("json") or kind.endswith("route"):
            assert name.removeprefix("steps.") in reference, fact
        elif kind == "python" and name.isidentifier():
            assert f"`{name}" in manual, fact
