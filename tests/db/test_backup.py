import gzip
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from rollbook.db import schema
from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.errors import StorageError
from rollbook.db.upkeep.backup import back_up
from rollbook.db.upkeep.integrity import damage
from support.release import RELEASES
from support.tools import ROLLBOOK, play, rollbook, wait_until


def revision(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT * FROM alembic_version").fetchone()[0]


def test_a_copy_made_while_a_run_writes_is_whole(db, tmp_path):
    with subprocess.Popen([*ROLLBOOK, "run", "blackjack", "--episodes", "10000000"], cwd=tmp_path) as run:
        try:
            before = wait_until(lambda: count_episodes(db))
            path = rollbook(tmp_path, "backup").stdout.strip()
            assert run.poll() is None
        finally:
            run.terminate()
    with Database(path) as copy:
        assert damage(copy) == []
        assert before <= count_episodes(copy) == count_episodes(copy, "blackjack") <= count_episodes(db)


def test_a_backup_replaces_nothing_and_needs_a_database(db, tmp_path):
    play(db)
    with pytest.raises(StorageError, match="replaces nothing"):
        back_up(db.path, db.path)
    assert "no database" in rollbook(tmp_path, "backup", "--db", "typo.db", code=1).stderr
    assert not (tmp_path / "typo.db").exists()


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old.db").write_bytes(gzip.decompress((RELEASES / "0.2.0" / "rollbook.db.gz").read_bytes()))
    return tmp_path / "old.db"


def test_a_migration_is_preceded_by_one_backup(old):
    for _ in range(2):
        Database(old).close()
    [copy] = old.parent.glob("old.before-upgrade-*.db")
    assert (revision(copy), revision(old)) == ("0018", schema.REVISIONS[-1])


KILLED_AT = """
import os, signal, sys
from rollbook.db.database import Database

def kill_at(frame, event, called):
    name = called.__name__ if event == "c_call" else frame.f_code.co_name
    if event in ("call", "c_call") and name == sys.argv[2]:
        os.kill(os.getpid(), signal.SIGKILL)

sys.setprofile(kill_at)
Database(sys.argv[1])
"""


def kill_an_upgrade(path, function):
    assert subprocess.run([sys.executable, "-c", KILLED_AT, path, function]).returncode == -signal.SIGKILL


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT * FROM setting").fetchall(), revision(path)


@pytest.mark.skipif(sys.platform == "win32", reason="There is no SIGKILL.")
@pytest.mark.parametrize("last_kill", ["every_episode", "keep_after_upgrade", "drop_old_pages"])
def test_killed_upgrades_leave_one_true_backup_and_no_part(tmp_path, last_kill):
    path, earlier = tmp_path / "old.db", tmp_path / "old.before-upgrade-20260101-000000-abcd.db"
    path.write_bytes(gzip.decompress((RELEASES / "0.2.0" / "rollbook.db.gz").read_bytes()))
    earlier.write_text("The backup of an earlier upgrade.")
    kill_an_upgrade(path, "drop_triggers")
    kill_an_upgrade(path, "fsync")
    assert list(tmp_path.glob(".*.part"))
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("INSERT INTO setting (key, value) VALUES ('written', 'by the old release')")
    before = dump(path)
    kill_an_upgrade(path, last_kill)
    with Database(path) as db:
        assert damage(db) == []
    [copy] = set(tmp_path.iterdir()) - {path, earlier}
    assert copy.name.startswith("old.before-upgrade-")
    assert (dump(copy), revision(path), earlier.exists()) == (before, schema.REVISIONS[-1], True)


def test_neither_a_backup_nor_the_doctor_upgrades(old):
    copy = rollbook(old.parent, "backup", "copies", "--db", old).stdout.strip()
    assert "older release" in rollbook(old.parent, "doctor", "--db", old).stdout
    assert copy.startswith("copies/")
    assert revision(old.parent / copy) == revision(old) == "0018"


def test_a_failed_migration_changes_nothing(old, monkeypatch):
    def migrate_and_fail(connection, revision):
        real(connection, revision)
        raise KeyboardInterrupt

    real = schema.upgrade
    monkeypatch.setattr(schema, "upgrade", migrate_and_fail)
    with pytest.raises(KeyboardInterrupt):
        Database(old)
    monkeypatch.undo()
    assert revision(old) == "0018"
    Database(old).close()
