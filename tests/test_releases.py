"""The two promises: what a release stored still opens whole, and what it offered is still there."""

import gzip
import json
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from importlib.metadata import version

import pytest

from rollbook import Book
from rollbook.backend.runs.worker import play_run
from rollbook.db.database import Database
from rollbook.db.episodes.deletion import delete_episodes
from rollbook.db.episodes.queries import count_episodes, find_episodes, summaries
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.records.calls import calls_of
from rollbook.db.records.facts import FACTS, facts_in_meta
from rollbook.db.schema import REVISIONS
from rollbook.db.tables import Table
from rollbook.db.upkeep.integrity import damage, out_of_step
from support.release import PAIRWISE, RELEASES, contents
from support.surface import PINNED, flags, surface
from support.tools import ROLLBOOK, ROOT, play

EVERY_RELEASE = pytest.mark.parametrize("release", sorted(folder.name for folder in RELEASES.iterdir()))


def unpacked(release, folder):
    (folder / "old.db").write_bytes(gzip.decompress((RELEASES / release / "rollbook.db.gz").read_bytes()))
    return folder / "old.db"


def assert_whole(db, release):
    """All is as the release stored it, but that a model's unreadable answers are now losses, which are rated."""
    stored = json.loads(gzip.decompress((RELEASES / release / "contents.json.gz").read_bytes()))
    now = contents(db)
    [failed] = [each for each in stored["episodes"] if each["meta"].get("fault") == "answer"]
    failed |= {"success": False, "total_reward": -1.0}
    for arena, played in stored.pop("matches").items():
        # A match names its task by a key that is derived.
        before, after = (
            Counter(tuple(match[1:]) for match in each) for each in (played, now["matches"][arena])
        )
        assert before <= after
        if after != before:
            assert arena == failed["env_spec"]["name"]
            assert all(
                {"llm:tiny", "stick-17"} & set(match) for match in after - before
            )  # The latter's were queued.
            del stored["elo"][arena]
    assert as_far_as(stored, now) == stored
    assert damage(db) + out_of_step(db) == []


def opened(release, folder):
    return Database(unpacked(release, folder))


def as_far_as(known, now):
    """`now` without the fields that `known` does not have."""
    if isinstance(known, dict) and isinstance(now, dict):
        return {key: as_far_as(known[key], value) for key, value in now.items() if key in known}
    if isinstance(known, list) and isinstance(now, list) and len(known) == len(now):
        return list(map(as_far_as, known, now))
    return now


@EVERY_RELEASE
def test_a_released_database_opens_whole(release, tmp_path):
    with opened(release, tmp_path) as db:
        assert_whole(db, release)


@EVERY_RELEASE
def test_a_released_dataset_is_the_first_version_of_its_name(release, tmp_path):
    with opened(release, tmp_path) as db, Book(db.path) as book:
        [first, *_] = stored = book.datasets()
        for about in stored:
            assert (about["version"], about["recipe"]["format"]) == (1, about["format"])
            assert sum(split["rows"] for split in about["splits"].values()) == about["rows"]
            assert 0 < book.count(f"dataset:{about['name']}") == about["episodes"] - about["deleted_episodes"]
        assert book.freeze(first["name"], f"dataset:{first['name']}", format="rollbook").dataset.endswith(
            "@2"
        )
        assert book.datasets(first["name"])["diff"]["added_episodes"] == 0


@EVERY_RELEASE
def test_work_goes_on_in_a_released_database(release, tmp_path):
    with opened(release, tmp_path) as db, Book(db.path) as book:
        [stopped] = [run for run in recent_runs(db, 1000) if run.status == "stopped"]
        assert play_run(db, stopped.id).tally.episodes == stopped.total
        (tmp_path / "votes.csv").write_text(PAIRWISE)
        assert book.import_file(tmp_path / "votes.csv").known == 2
        assert book.export(tmp_path / "all.jsonl", "", format="rollbook").rows == count_episodes(db)


def test_an_upgrade_says_how_far_it_is_and_a_kill_leaves_the_old_database(tmp_path):
    path = unpacked("0.1.0", tmp_path)
    with subprocess.Popen([*ROLLBOOK, "ls", "--db", path], stderr=subprocess.PIPE, text=True) as command:
        assert any(line.startswith("Upgrading: step 2 of") for line in command.stderr)
        command.kill()
    with closing(sqlite3.connect(path)) as connection:
        [(revision,)] = connection.execute("SELECT version_num FROM alembic_version")
    assert revision in ("0008", REVISIONS[-1])  # The second if the kill came too late.
    with Database(path) as db:
        assert_whole(db, "0.1.0")


def test_this_releases_database_has_a_row_in_every_table(tmp_path):
    with closing(sqlite3.connect(unpacked(version("rollbook"), tmp_path))) as connection:
        names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        tables = sorted(names & Table.metadata.tables.keys())
        assert [name for name in tables if not connection.execute(f"SELECT 1 FROM {name}").fetchone()] == []


def schema_of(db):
    with db.read() as connection:
        named = connection.exec_driver_sql("SELECT type, name, sql FROM sqlite_master").all()
        found = {(kind, name): sql for kind, name, sql in named if kind != "table"}
        for name in (name for kind, name, _ in named if kind == "table"):
            found[name] = {row[1:] for row in connection.exec_driver_sql(f"PRAGMA table_info('{name}')")}
    return found


@EVERY_RELEASE
def test_an_upgraded_database_has_the_schema_of_a_new_one(release, db, tmp_path):
    with opened(release, tmp_path) as upgraded:
        assert schema_of(upgraded) == schema_of(db)


def test_a_first_release_database_gains_its_facts_and_calls(tmp_path):
    with opened("0.1.0", tmp_path) as db:
        episodes = list(find_episodes(db))
        for episode in episodes:
            assert {name: getattr(episode, name) for name in FACTS} == facts_in_meta(episode)
        assert [name for name in FACTS if not any(getattr(episode, name) for episode in episodes)] == []
        with db.read() as connection:
            calls = connection.exec_driver_sql("SELECT episode, step, tool, failed FROM call").all()
            picks = connection.exec_driver_sql("SELECT value, other FROM judgement WHERE kind = 'pick'").all()
        assert (
            calls
            == [(episode.id, *call.row()[:3]) for episode in episodes for call in calls_of(episode)]
            != []
        )
        assert count_episodes(db, "finding:any") > 0
        assert "Go to 3." in {line["prompt"] for line in summaries(db)}
        assert [value for value, _ in picks] == [f"better than {other}" for _, other in picks] != []


def test_a_first_release_run_is_rated_only_against_new_ones_with_its_limit_and_arguments(tmp_path):
    path = unpacked("0.1.0", tmp_path)
    with closing(sqlite3.connect(path)) as connection, connection:
        [(run_id, text)] = connection.execute("SELECT id, plan FROM run WHERE env = 'blackjack' LIMIT 1")
        plan = json.loads(text) | {"max_steps": 1}
        connection.execute("UPDATE run SET plan = ? WHERE id = ?", (json.dumps(plan), run_id))
    with Database(path) as db:
        for name, limit in (("same", 1), ("other", None)):
            play(db, policy_name=name, seed=plan["seed"], episodes=3, max_steps=limit)
        assert [count_episodes(db, f"run:{run_id} vs:{name}") for name in ("same", "other")] == [3, 0]


@EVERY_RELEASE
def test_deleting_a_released_databases_episodes_empties_its_search_index(release, tmp_path):
    with opened(release, tmp_path) as db:
        delete_episodes(db, "")
        with db.read() as connection:
            connection.exec_driver_sql(
                "CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, episode_text, row)"
            )
            assert connection.exec_driver_sql("SELECT term FROM words").all() == []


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
