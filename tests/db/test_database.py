import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from rollbook.db import database
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import StorageError
from support.tools import make_episode


def execute(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def test_a_new_database_has_a_write_ahead_log(db):
    assert execute(db.path, "PRAGMA journal_mode") == [("wal",)]


def test_another_programs_database_is_refused_and_untouched(tmp_path):
    path = tmp_path / "theirs.db"
    execute(path, "CREATE TABLE customer (name)")
    before = path.read_bytes()
    with pytest.raises(StorageError, match="another program's database"):
        Database(path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_refused_and_untouched(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"messages": []}\n' * 100)
    with pytest.raises(StorageError, match="is not a database"):
        Database(path)
    assert path.read_text() == '{"messages": []}\n' * 100


def test_a_database_from_a_newer_release_is_refused(db):
    execute(db.path, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StorageError, match="newer Rollbook"):
        Database(db.path)


def test_a_database_from_between_two_releases_is_refused_with_the_way_out(db):
    execute(db.path, "UPDATE alembic_version SET version_num = '0012'")
    with pytest.raises(StorageError, match="Open it once with"):
        Database(db.path)


def test_a_missing_folder_and_a_folder_as_the_file_are_named(tmp_path):
    with pytest.raises(StorageError, match="does not exist"):
        Database(tmp_path / "nowhere" / "a.db")
    with pytest.raises(StorageError, match="cannot be opened"):
        Database(tmp_path)


def test_a_held_lock_gives_a_clear_error(db, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.1)
    with closing(sqlite3.connect(db.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match="locked by another program"):
            add_episodes(db, [make_episode({})])


def test_many_can_create_the_same_database_at_once(tmp_path):
    def add(_):
        with Database(tmp_path / "new.db") as db:
            add_episodes(db, [make_episode({})])

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(add, range(6)))
    with Database(tmp_path / "new.db") as db:
        assert count_episodes(db) == 6
