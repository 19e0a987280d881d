import sqlite3

import pytest

from support.tools import rollbook

COMMANDS = (["run", "blackjack"], ["ls"], ["doctor"])


def refusals(folder):
    done = [rollbook(folder, *command, code=1) for command in COMMANDS]
    assert list(folder.iterdir()) == []
    return [each.stdout + each.stderr for each in done]


@pytest.mark.parametrize("version", [(3, 34, 1), (3, 35, 4)])
def test_an_old_sqlite_is_refused_before_anything_is_written(tmp_path, monkeypatch, version):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    for said in refusals(tmp_path):
        assert "needs SQLite 3.35.5" in said and "has {}.{}.{}".format(*version) in said


@pytest.mark.parametrize(("function", "part"), [("fts5_source_id", "FTS5"), ("json", "JSON")])
def test_an_sqlite_that_lacks_a_part_is_refused(tmp_path, monkeypatch, function, part):
    def connect(*arguments, **options):
        connection = real(*arguments, **options)
        connection.set_authorizer(lambda action, _, name, *rest: int(name == function))
        return connection

    real = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    for said in refusals(tmp_path):
        assert f"built without {part}" in said
