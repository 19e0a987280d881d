"""Each fault gives a clear message, and damages nothing."""

import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing

import psutil
import pytest

from rollbook import Book
from rollbook.backend.envs.blackjack.env import Blackjack
from rollbook.backend.envs.registry import ENVIRONMENTS
from rollbook.backend.play import forks, rollout
from rollbook.backend.review import compare, labels
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.db import jobs
from rollbook.db.derived.matches.arenas import current_elo
from rollbook.db.episodes import deletion, imports
from rollbook.db.episodes.packing import pack
from rollbook.db.episodes.queries import count_episodes, find_episodes, get_episode
from rollbook.db.errors import RollbookError, StorageError
from rollbook.db.judgements.picks import preferences
from rollbook.db.judgements.undo import undo_batch
from rollbook.db.records import Judgement
from rollbook.db.upkeep.integrity import damage
from support.games import lost_hand
from support.models import scripted_model
from support.sums import write_sums
from support.tools import (
    ROLLBOOK,
    ROOT,
    failing_write,
    is_dead,
    lacking,
    make_episode,
    play,
    rollbook,
    wait_until,
)


def with_mount(folder, mount, *commands):
    """What each command said, where `mount` changes the file system. Root ignores mere permissions."""
    if not shutil.which("bwrap"):
        lacking("bubblewrap is not installed")
    script = "; echo ===; ".join(c.replace("rollbook", shlex.join(ROLLBOOK), 1) + " 2>&1" for c in commands)
    command = ["bwrap", "--dev-bind", "/", "/", *map(str, mount), "--chdir", folder, "sh", "-c", script]
    said = subprocess.run(command, capture_output=True, text=True, timeout=300).stdout
    assert "Traceback" not in said, said
    return said.split("===\n")


def test_a_full_disk_stops_each_command_and_the_run_resumes_once_there_is_room(tmp_path):
    said = with_mount(
        tmp_path,
        ["--size", 24 * 2**20, "--tmpfs", tmp_path],
        "head -c 20000000 /dev/zero >ballast",
        "rollbook run blackjack --episodes 10000",
        "cat /dev/zero >>ballast",
        "rollbook export --where '' -o rows.jsonl",
        "rollbook backup",
        "rollbook compact",
        "rm ballast",
        "rollbook run --resume 1",
        "rollbook doctor",
        "ls -A",
    )
    assert f"the disk is full. Free some space in {tmp_path}," in said[1]
    assert all("Error" in each and "space" in each for each in said[3:6]), said
    assert "is whole. Episodes: 10,000" in said[8]
    assert said[9].split() == ["rollbook.db"]


def test_a_full_folder_for_temporary_files_is_named_and_no_other(db, tmp_path):
    play(db, episodes=3000)
    write_sums(tmp_path / "sums.csv", 9000)
    (scratch := tmp_path / "scratch").mkdir()
    commands = [
        *(f"rollbook export --where '' --format {name} -o rows" for name in ("messages", "parquet")),
        "rollbook export --where id:1..300 -o rows",
        "rollbook run sums.csv --grader number --policy random",
        "rollbook compact",
    ]
    mount = ["--size", 2**16, "--tmpfs", scratch, "--setenv", "TMPDIR", scratch]
    for said in with_mount(tmp_path, mount, *commands):
        assert f"Cannot write a temporary file in {scratch}:" in said, said
    assert not (tmp_path / "rows").exists()


def test_a_read_only_folder_is_named(db, tmp_path):
    play(db)
    db.close()
    commands = ["rollbook label good 1", "rollbook run blackjack --db new.db", "rollbook doctor"]
    for said in with_mount(tmp_path, ["--ro-bind", tmp_path, tmp_path], *commands):
        assert "folder" in said and ("Error" in said or "problem" in said), said
    assert (damage(db), count_episodes(db, "label:none")) == ([], 10)


def test_a_damaged_file_is_named_by_every_command_and_left_as_it_is(db, tmp_path):
    play(db, episodes=2000)
    db.close()
    data = db.path.read_bytes()
    db.path.write_bytes(broken := data[: len(data) // 3] + b"\xff" * (len(data) - len(data) // 3))
    for command in (["export", "--where", "", "-o", "rows.jsonl"], ["backup"], ["doctor"]):
        done = rollbook(tmp_path, *command, code=1)
        assert "is damaged" in done.stderr + done.stdout
    assert ([path.name for path in tmp_path.iterdir()], db.path.read_bytes()) == (["rollbook.db"], broken)


def test_one_damaged_episode_is_named_and_the_others_can_be_read(db):
    play(db)
    with closing(sqlite3.connect(db.path, isolation_level=None)) as connection:
        connection.execute("UPDATE episode_body SET body = substr(body, 1, 40) WHERE id = 3")
    with pytest.raises(StorageError, match="Episode 3 is damaged"):
        list(find_episodes(db))
    assert len(list(find_episodes(db, "-id:3"))) == 9
    assert damage(db) == ["episodes that cannot be read: 1 (id:3)"]
    deletion.delete_episodes(db, "id<5")
    assert (damage(db), count_episodes(db, "blackjack")) == ([], 6)


def test_of_two_resumes_at_once_only_one_plays(db, tmp_path):
    diary = tmp_path / "diary"
    submit(db, Game(Plan(env="support.toys:Fatal", episodes=60, reset={"diary": str(diary)})))
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT / "tests")}}
    for resume in [subprocess.Popen([*ROLLBOOK, "run", "--resume", "1"], **options) for _ in range(2)]:
        resume.wait()
    assert list(map(int, diary.read_text().split())) == list(range(60))


def test_a_killed_model_episode_keeps_its_finished_steps_and_pays_for_none_again(db, tmp_path):
    killed = threading.Event()

    def reply(request):
        killed.wait(60 if len(request["messages"]) > 8 else 0.1)
        return "<answer>left</answer>"

    variables = {"PYTHONPATH": str(ROOT / "tests")}
    with scripted_model(reply) as model:
        arguments = ["support.toys:Walk", "--episodes", "1", "--reset", "length=6", "--base-url", model.url]
        command = [*ROLLBOOK, "run", *arguments, "--policy", "llm:tiny"]
        with subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables) as process:
            try:
                wait_until(lambda: count_episodes(db, "status:running steps:4"))
            finally:
                process.kill()
        killed.set()
        rollbook(tmp_path, "run", "--resume", 1, env=variables)
    assert (len(get_episode(db, 1).steps), len(model.requests)) == (6, 7)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("command", ["run blackjack --episodes 10000000", "duel --episodes 1000"])
def test_no_process_outlives_a_command(db, tmp_path, command, ending):
    with subprocess.Popen([*ROLLBOOK, *command.split()], cwd=tmp_path, start_new_session=True) as process:
        try:
            wait_until(lambda: count_episodes(db))
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            os.killpg(process.pid, ending)
    assert wait_until(lambda: all(map(is_dead, children)))
    assert damage(db) == []


def test_observations_of_any_depth_or_size_give_an_episode_that_can_be_read(db, tmp_path, monkeypatch):
    monkeypatch.setitem(ENVIRONMENTS.built_in, "excessive", "support.toys:Excessive")
    for depth in (190, 197, 198, 199, 200, 201, 260, 5000):
        assert play(db, "excessive", seed=depth, episodes=1, max_steps=1).status == "finished"
    assert [e.status for e in find_episodes(db, "seed:190,260,5000")] == ["truncated", "error", "error"]
    with Book(db.path) as book:
        for format in ("messages", "episodes", "rollbook"):
            assert book.export(tmp_path / "rows.jsonl", "", format=format).matched == 8

    monkeypatch.setattr(rollout, "MAX_OBSERVED_BYTES", 10_000)
    run = play(db, "excessive", episodes=1, reset={"size": 3000})
    [episode] = find_episodes(db, f"run:{run.id}")
    assert (episode.status, len(episode.steps), "Play fewer steps" in episode.error) == ("error", 3, True)


def test_a_fork_with_its_marks_and_an_undo_with_its_match_are_one_write_each(db, monkeypatch):
    parent = lost_hand(db)
    labels.record(db, Judgement(kind="mark", value="skip", step=0, reviewer="a"), ids=[parent.id])
    fork = forks.fork(db, Blackjack(), parent, len(parent.steps) - 1)
    failing_write(db, monkeypatch, after=3)
    fork.act({"action": "Stick"})
    compare.pick(db, fork.stored, parent.id, 1.0, "a", "pick")
    undo_batch(db, "pick")
    assert (get_episode(db, fork.stored).marks, preferences(db, [fork.stored])) == ({0: "skip"}, [])


def test_elo_is_put_right_after_a_deletion_was_cut_short(db, monkeypatch):
    for policy in ("random", "optimal"):
        play(db, policy=policy)
    failing_write(db, monkeypatch, after=2)
    with pytest.raises(KeyboardInterrupt):
        deletion.delete_episodes(db, "run:1")
    monkeypatch.undo()
    assert db.rows("SELECT player FROM rating")
    assert current_elo(db, "blackjack") == {}


def test_an_import_that_has_gone_silent_is_replaced_and_cannot_come_back(db, monkeypatch):
    def begin(source):
        return imports.HiddenRun(db, jobs.new_lease(db, "import", "", 0, exclusive=True), source)

    with begin("first") as silent:
        silent.store([b"a"], [pack(make_episode({}, run=silent.id))], [])
        with pytest.raises(RollbookError, match="under way"):
            begin("second")
        with pytest.raises(RollbookError, match="no run"):
            deletion.delete_run(db, silent.id)
        monkeypatch.setattr(jobs, "LEASE_SECONDS", -1)
        with begin("second"), pytest.raises(RollbookError, match="replaced it"):
            silent.publish(1, "")
    assert (damage(db), count_episodes(db)) == ([], 0)
