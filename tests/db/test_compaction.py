"""Deleted means gone."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from rollbook import Book
from rollbook.db import database, jobs
from rollbook.db.database import Database
from rollbook.db.derived import index
from rollbook.db.episodes import deletion, imports
from rollbook.db.episodes.packing import pack
from rollbook.db.episodes.queries import count_episodes, find_episodes
from rollbook.db.episodes.selecting import analyse_stale
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError, StorageError
from rollbook.db.records import EnvSpec, PolicySpec, Step
from rollbook.db.upkeep import remains
from rollbook.db.upkeep.compaction import compact
from rollbook.db.upkeep.integrity import damage
from support.agents import agent, calls
from support.chats import turns
from support.tools import failing_write, make_episode, play, rollbook

SECRET = "zqxjkvwsecret"


@pytest.fixture(autouse=True)
def without_secure_delete(monkeypatch):
    """As in a file that an earlier release wrote, whose free pages hold what was deleted."""
    connect = Database._connect

    def plainly(db):
        connection = connect(db)
        connection.execute("PRAGMA secure_delete = OFF")
        return connection

    monkeypatch.setattr(Database, "_connect", plainly)


def holds(path, *pieces):
    """Which of the pieces are anywhere in the file or in its log."""
    data = b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
    return [piece for piece in pieces if piece in data]


def execute(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


@pytest.fixture
def traces(db):
    """Stores the secret everywhere that an episode can put it, beside 20 hands. Gives what to look for."""
    play(db, episodes=20)
    noise = random.Random(0).randbytes(200_000).hex(" ", 4)
    episode = agent(
        calls(SECRET, f"No {SECRET}", failed=True),
        calls("read", noise),
        prompt=f"Keep {SECRET}.",
        env_spec=EnvSpec(name="private", instructions=SECRET),
        policy_spec=PolicySpec(name="first", settings={"prompt": SECRET}),
        meta={"user": SECRET},
    )
    moves = [Step(observation={"at": 1}, action={"say": SECRET}, reward=1)]
    [own, *_] = add_episodes(
        db, [episode, *(make_episode(env="private", steps=moves, seed=n) for n in range(50))]
    )
    analyse_stale(db)
    with Book(db.path) as book:
        book.label("bad", own, note=SECRET)
    lease = jobs.new_lease(db, "judge", SECRET, 0, exclusive=True)
    lease.release("failed", jobs.Progress(message=SECRET))
    [(body,)] = execute(db.path, f"SELECT body FROM episode_body WHERE id = {own}")
    pieces = [SECRET[2:].encode(), body[5000:5040]]
    assert execute(db.path, f"SELECT 1 FROM move WHERE action LIKE '%{SECRET}%'")
    assert holds(db.path, *pieces) == pieces
    return pieces


def test_compacting_takes_out_every_trace_and_gives_the_space_back(db, traces):
    kept = list(find_episodes(db, "env:blackjack"))
    deletion.delete_episodes(db, "env:private")
    assert holds(db.path, *traces) == traces
    done = compact(db)
    assert holds(db.path, *traces) == []
    assert done.bytes_after < done.bytes_before / 3 and db.path.stat().st_size == done.bytes_after
    assert (damage(db), list(find_episodes(db)), count_episodes(db, "dealer")) == ([], kept, 20)


def test_a_backup_holds_no_trace_even_before_compacting(db, traces, tmp_path):
    deletion.delete_episodes(db, "env:private")
    rollbook(tmp_path, "backup", "copy.db")
    assert holds(tmp_path / "copy.db", *traces) == []
    assert sorted(path.name for path in tmp_path.glob("*copy*")) == ["copy.db"]
    with Database(tmp_path / "copy.db") as copy:
        assert (damage(copy), count_episodes(copy, "dealer")) == ([], 20)


def test_the_words_of_a_damaged_episode_go_too(db, traces):
    execute(db.path, "UPDATE episode_body SET body = substr(body, 1, 40) WHERE id = 21")
    deletion.delete_episodes(db, "env:private")
    compact(db)
    assert (holds(db.path, *traces), count_episodes(db, "dealer")) == ([], 20)


def test_another_process_does_not_take_a_new_spec_for_a_deleted_one(db):
    add_episodes(db, [make_episode({}, env="old", policy="old")])
    with Database(db.path) as other:
        assert [episode.env for episode in find_episodes(other)] == ["old"]
        deletion.delete_episodes(db, "")
        compact(db)
        add_episodes(db, [make_episode({}, env=name, policy=name) for name in ("new", "old")])
        assert [(e.env, e.policy) for e in find_episodes(other)] == [("new", "new"), ("old", "old")]


def test_a_killed_deletion_of_a_sample_is_finished_with_the_same_episodes(db, tmp_path, monkeypatch):
    play(db, episodes=1000)
    drawn = {episode.id for episode in find_episodes(db, "sample:500")}
    with monkeypatch.context() as kill, pytest.raises(KeyboardInterrupt):
        failing_write(db, kill, after=2)
        deletion.delete_episodes(db, "sample:500")
    for command in (["doctor"], ["ls"], ["export", "--where", "", "--check"]):
        said = rollbook(tmp_path, *command)
        assert "A deletion has 300 episodes left" in said.stdout + said.stderr
    assert "cut short: 300 episodes" in rollbook(tmp_path, "compact").stdout
    assert {episode.id for episode in find_episodes(db)} == set(range(1, 1001)) - drawn
    assert "deletion" not in rollbook(tmp_path, "doctor").stdout.replace(str(tmp_path), "")


def test_a_killed_deletion_of_a_run_is_finished_so_that_its_file_imports_again(db, tmp_path, monkeypatch):
    (tmp_path / "a.jsonl").write_text(
        "\n".join(json.dumps({"messages": turns(str(n), "Yes")}) for n in range(300))
    )
    rollbook(tmp_path, "import", "a.jsonl")
    with monkeypatch.context() as kill, pytest.raises(KeyboardInterrupt):
        failing_write(db, kill, after=2)
        deletion.delete_run(db, 1)
    assert (compact(db).deleted, execute(db.path, "SELECT * FROM run")) == (100, [])
    assert "imported 300 episodes" in rollbook(tmp_path, "import", "a.jsonl").stdout


def test_ctrl_c_keeps_what_is_not_deleted_yet(db, tmp_path, monkeypatch):
    def second_is_interrupted(*arguments):
        if count_episodes(db) < 500:
            raise KeyboardInterrupt
        return real(*arguments)

    play(db, episodes=500)
    real = index.entries
    with monkeypatch.context() as patched:
        patched.setattr(index, "entries", second_is_interrupted)
        said = rollbook(tmp_path, "delete", "--run", 1, "--yes", code=1).stderr
    assert "stopped after 200 of 500 episodes" in said
    assert (compact(db).deleted, count_episodes(db, "run:1"), damage(db)) == (0, 300, [])


def test_what_a_killed_import_left_is_cleared_and_one_under_way_is_not(db, tmp_path, monkeypatch):
    with imports.HiddenRun(db, jobs.new_lease(db, "import", "", 0, exclusive=True), "file") as run:
        run.store([b"a"], [pack(make_episode({"text": SECRET}, run=run.id))], [])
        assert compact(db).abandoned == 0
        assert "An import is not finished" in rollbook(tmp_path, "doctor").stdout
        monkeypatch.setattr(jobs, "LEASE_SECONDS", -1)
        assert "import that was cut short: 1 episode" in rollbook(tmp_path, "compact").stdout
        assert (holds(db.path, SECRET.encode()), execute(db.path, "SELECT * FROM imported")) == ([], [])


def test_a_reader_that_keeps_the_old_pages_is_reported(db, traces, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.1)
    with db.read() as reader:
        reader.exec_driver_sql("SELECT count(*) FROM episode").all()
        deletion.delete_episodes(db, "env:private")
        with pytest.raises(StorageError, match="still reading"):
            compact(db)
    compact(db)
    assert holds(db.path, *traces) == []


def test_the_command_names_the_copies_that_stay(db, tmp_path):
    [parent] = add_episodes(db, [make_episode({})])
    add_episodes(db, [make_episode({}, parent=parent)])
    rollbook(tmp_path, "export", "--where", "", "--freeze", "kept")
    backup = rollbook(tmp_path, "backup").stdout.strip().rpartition("/")[2]
    rollbook(tmp_path, "delete", "--where", f"id:{parent}", "--yes")
    said = rollbook(tmp_path, "compact").stderr
    assert "rollbook ls id:2" in said and "rows: kept@1." in said and backup in said


def test_it_makes_no_database(tmp_path):
    assert "no database" in rollbook(tmp_path, "compact", code=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_run_that_gains_episodes_while_it_is_deleted_stays_whole(db, monkeypatch):
    def remove_and_resume(db, ids):
        real(db, ids)
        add_episodes(db, [make_episode({}, run=1)])

    play(db)
    real = deletion._remove
    monkeypatch.setattr(deletion, "_remove", remove_and_resume)
    with pytest.raises(RollbookError, match="resumed meanwhile"):
        deletion.delete_run(db, 1)
    assert (damage(db), count_episodes(db, "run:1")) == ([], 1)


def test_an_import_of_nothing_new_is_no_deletion(db, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": turns("Hi", "Yes")}))
    rollbook(tmp_path, "import", "a.jsonl", "a.jsonl")
    assert execute(db.path, remains.QUERY) == []


def test_a_newer_releases_database_is_backed_up_as_it_is(db, tmp_path):
    play(db)
    deletion.delete_episodes(db, "id:1")
    execute(db.path, "UPDATE alembic_version SET version_num = '9999'")
    rollbook(tmp_path, "backup", "copy.db")
    assert execute(tmp_path / "copy.db", "SELECT count(*) FROM episode") == [(9,)]
