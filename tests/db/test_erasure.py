"""A deletion takes the text out of the file by itself, with no compacting."""

import json
import random
import sqlite3
import subprocess

import pytest

from rollbook import Book
from rollbook.db.database import Database
from rollbook.db.episodes import deletion
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.episodes.selecting import analyse_stale
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.records import EnvSpec, PolicySpec, Step
from rollbook.db.upkeep import erasure
from rollbook.db.upkeep.integrity import damage
from support.agents import agent, calls
from support.chats import turns
from support.models import scripted_model
from support.tools import make_episode, play, rollbook

SECRET = "zqxjkvwsecret"
TRACE = SECRET[2:].encode()  # The index leaves out the letters that a word shares with the one before.


@pytest.fixture(autouse=True)
def as_most_builds_of_sqlite(monkeypatch):
    """Debian's SQLite overwrites what it deletes without being asked."""

    def connect(*arguments, **options):
        connection = real(*arguments, **options)
        connection.execute("PRAGMA secure_delete = OFF")
        return connection

    real = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)


def bytes_of(db):
    """With the log. Another process reads them, since closing the file would drop this one's locks."""
    files = db.path.parent.glob(f"{db.path.name}*")
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


def first_value(db, sql):
    with db.read() as connection:
        return connection.exec_driver_sql(sql).scalar()


def test_nothing_of_a_deleted_episode_stays_while_another_process_has_the_database_open(db, tmp_path):
    play(db, episodes=300)
    episode = agent(
        calls(SECRET, f"No {SECRET}", failed=True),
        calls("read", random.Random(0).randbytes(200_000).hex(" ", 4)),
        prompt=f"Keep {SECRET}.",
        env_spec=EnvSpec(name="private", instructions=SECRET),
        policy_spec=PolicySpec(name="first", settings={"prompt": SECRET}),
        meta={"user": SECRET},
    )
    moves = [Step(observation={"at": 1}, action={"say": SECRET}, reward=1)]
    add_episodes(db, [episode, *(make_episode(env="private", steps=moves, seed=n) for n in range(50))])
    analyse_stale(db)
    with Book(db.path) as book:
        book.label("bad", 301, note=SECRET)
    body = first_value(db, "SELECT body FROM episode_body WHERE id = 301")[5000:5040]
    assert TRACE in bytes_of(db) and body in bytes_of(db)
    rollbook(tmp_path, "delete", "--where", "env:private", "--yes")
    assert TRACE not in bytes_of(db) and body not in bytes_of(db)
    assert (damage(db), count_episodes(db, "dealer")) == ([], 300)
    assert first_value(db, "SELECT count(*) FROM move WHERE env = 'blackjack'")


def test_words_go_from_an_index_of_many_pieces_while_others_write(db, monkeypatch):
    def write_with_another_between(**options):
        add_episodes(other, [make_episode({"text": "meanwhile"})])
        return real(**options)

    def episode_with(word):
        return make_episode({"text": word}, meta={"word": word}, policy="gone" if word in gone else "kept")

    dice = random.Random(0)
    words = ["".join(dice.choices("abcdefghijklmnopqrstuvwxyz", k=20)) for _ in range(3000)]
    gone = set(dice.sample(words, 1000))
    for start in range(0, len(words), 30):
        add_episodes(db, map(episode_with, words[start : start + 30]))
    monkeypatch.setattr(erasure, "PAGES_A_WRITE", 2)
    with Database(db.path) as other, monkeypatch.context() as patched:
        real = db.write
        patched.setattr(db, "write", write_with_another_between)
        deletion.delete_episodes(db, "policy:gone")
    data = bytes_of(db)
    assert {word for word in words if word[6:].encode() not in data} == gone
    assert [count_episodes(db, word) for word in words[:50]] == [word not in gone for word in words[:50]]


def test_a_deleted_run_takes_its_tasks_along(db, tmp_path):
    (tmp_path / "tasks.csv").write_text(f"question,answer\nSay {SECRET},1\n")
    with scripted_model("1") as model:
        rollbook(tmp_path, "run", "tasks.csv", "--policy", "llm:tiny", "--base-url", model.url)
    assert TRACE in bytes_of(db)
    rollbook(tmp_path, "delete", "--run", 1, "--yes")
    assert TRACE not in bytes_of(db)


def test_an_import_that_was_refused_leaves_nothing(db, tmp_path):
    rows = [json.dumps({"messages": turns(f"{SECRET} {number}", "Yes")}) for number in range(1100)]
    (tmp_path / "a.jsonl").write_text("\n".join([*rows, "{"]))
    assert "Nothing was imported" in rollbook(tmp_path, "import", "a.jsonl", code=1).stderr
    assert TRACE not in bytes_of(db)


def test_a_deleted_dataset_leaves_nothing(db, tmp_path):
    play(db)
    rollbook(tmp_path, "export", "--where", "", "--freeze", "kept")
    piece = first_value(db, "SELECT data FROM dataset_piece")[20:60]
    assert piece in bytes_of(db)
    rollbook(tmp_path, "datasets", "kept", "--delete", "--yes")
    assert piece not in bytes_of(db)


def test_a_reader_of_the_old_pages_holds_no_deletion_up_and_is_reported(db, tmp_path):
    add_episodes(db, [make_episode({"text": SECRET}), make_episode({})])
    with db.read() as reader:
        reader.exec_driver_sql("SELECT count(*) FROM episode").all()
        assert "still reading" in rollbook(tmp_path, "delete", "--where", "id:1", "--yes").stderr
    assert "still reading" not in rollbook(tmp_path, "delete", "--where", "id:2", "--yes").stderr
    assert TRACE not in bytes_of(db)
