"""What holds episodes is readable by its owner only."""

import gzip
import os
import sqlite3
from contextlib import closing

import psutil
import pytest

from rollbook.db import scratch
from rollbook.db.database import Database
from rollbook.db.space import temporary_file
from rollbook.db.upkeep.backup import back_up
from support.release import RELEASES
from support.tools import play, rollbook


@pytest.fixture(autouse=True)
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in folder.iterdir()}


def test_a_new_database_is_private_before_sqlite_opens_it_and_so_is_its_log(tmp_path, monkeypatch):
    def connect(path, **options):
        seen.append(modes(tmp_path).get("a.db") if path != ":memory:" else 0o600)
        return real(path, **options)

    seen, real = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    with Database(tmp_path / "a.db") as db:
        play(db)
        assert modes(tmp_path) == dict.fromkeys(("a.db", "a.db-wal", "a.db-shm"), 0o600)
    assert set(seen) == {0o600}


def test_a_new_database_behind_a_link_is_private(tmp_path):
    (tmp_path / "link.db").symlink_to(tmp_path / "real.db")
    Database(tmp_path / "link.db").close()
    assert modes(tmp_path)["real.db"] == 0o600


def test_a_shared_database_stays_shared_and_the_doctor_says_so(tmp_path):
    rollbook(tmp_path, "run", "blackjack")
    assert "chmod" not in rollbook(tmp_path, "doctor").stdout
    (tmp_path / "rollbook.db").chmod(0o664)
    rollbook(tmp_path, "run", "blackjack")
    assert f"chmod go-rwx {tmp_path / 'rollbook.db'}" in rollbook(tmp_path, "doctor").stdout
    assert modes(tmp_path)["rollbook.db"] == 0o664


def test_a_backup_of_a_shared_database_is_private_from_the_start(db, tmp_path):
    db.path.chmod(0o666)
    copies, seen = tmp_path / "copies", []
    back_up(db.path, copies, finish=lambda _: seen.extend(modes(copies).values()))
    assert seen == list(modes(copies).values()) == [0o600]


def test_the_copy_before_an_upgrade_is_private(tmp_path):
    (tmp_path / "old.db").write_bytes(gzip.decompress((RELEASES / "0.2.0" / "rollbook.db.gz").read_bytes()))
    (tmp_path / "old.db").chmod(0o644)
    Database(tmp_path / "old.db").close()
    found = modes(tmp_path)
    assert (found.pop("old.db"), list(found.values())) == (0o644, [0o600])


def test_scratch_files_are_private(monkeypatch):
    def open_descriptors():
        return {fd for fd in range(psutil.Process().num_fds() + 50) if os.path.isfile(f"/dev/fd/{fd}")}

    monkeypatch.setattr(scratch, "HELD_IN_MEMORY", 0)
    before = open_descriptors()
    with closing(scratch.Scratch()) as seen, temporary_file():
        for number in range(100):  # More than SQLite keeps in memory.
            seen.remember(b"%d" % number, "x" * 100_000)
        assert [os.fstat(fd).st_mode & 0o777 for fd in open_descriptors() - before] == [0o600] * 2
