"""Real Ray on loopback. Each command starts a cluster of its own, and ends it."""

import os
import signal
import subprocess
from collections import Counter

import psutil
import pytest

from rollbook.db.episodes.queries import count_episodes
from rollbook.db.jobs.runs import get_run
from support.models import scripted_model
from support.providers import serve_provider
from support.servers import dead_url
from support.sums import teacher, tries, write_sums
from support.tools import ROLLBOOK, ROOT, is_dead, play, played, rollbook, wait_until

# Loaded by every Python process of the cluster. It notes, and stops, any call to another host.
LOOPBACK_ONLY = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        host = arguments[1][0] if event == "socket.connect" else arguments[0]
        if len(host or "") > 1 and host not in ("127.0.0.1", "::1", "localhost", os.uname().nodename):
            with open(os.environ["CALLED"], "a") as called:
                print(host, file=called)
            raise OSError("not on loopback")

sys.addaudithook(watch)
"""


@pytest.fixture
def watched(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_ONLY)
    (called := tmp_path / "called").touch()
    yield {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT / "tests")]), "CALLED": str(called)}
    assert called.read_text() == ""


def test_a_run_is_stopped_and_resumed_to_the_episodes_of_a_local_one(db, tmp_path, watched):
    command = [*ROLLBOOK, "run", "blackjack", "--episodes", "15000", "--attempts", "2", "--ray", "local"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | watched) as process:
        try:
            wait_until(lambda: count_episodes(db), 180)
            cluster = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(signal.SIGINT)
    assert get_run(db, 1).status == "stopped"
    assert wait_until(lambda: all(map(is_dead, cluster)))
    rollbook(tmp_path, "run", "--resume", 1, "--ray", "local", env=watched)
    play(db, episodes=15000, attempts=2)
    assert played(db, "run:1") == played(db, "run:2")


def test_a_killed_workers_share_is_played_again_exactly_once(db, tmp_path, watched):
    diary = tmp_path / "diary"
    arguments = ["--episodes", 120, "--reset", f"diary={diary}", "--ray", "local"]
    rollbook(tmp_path, "run", "support.toys:Fatal", *arguments, env=watched)
    plays = Counter(map(int, diary.read_text().split()))
    assert [e["seed"] for e in played(db, "status:finished")] == list(range(120))
    assert (plays[100], max(plays.values())) == (2, 2)
    # Only what the worker had not yet sent: at most a quarter of a second's episodes.
    assert sum(plays.values()) <= 120 + 7


def test_tasks_give_the_same_tries_as_here(db, tmp_path, watched):
    with scripted_model(teacher) as model:
        tasks = [write_sums(tmp_path / "sums.csv", 60), "--policy", "llm:teacher", "--base-url", model.url]
        options = [*tasks, "--attempts", 4, "--until-wins", 2]
        rollbook(tmp_path, "run", *options, "--ray", "local", env=watched)
        calls = len(model.requests)
        rollbook(tmp_path, "run", *options)
    assert tries(db, "run:1") == tries(db, "run:2")
    assert 120 < calls == count_episodes(db, "run:1") < 240


def test_what_the_workers_learn_of_an_endpoint_is_told_once(tmp_path, watched):
    with serve_provider("mistral_seed") as endpoint:
        model = ["--policy", "llm:tiny", "--base-url", endpoint.url]
        done = rollbook(tmp_path, "run", "support.providers:Corridor", *model, "--ray", "local", env=watched)
    assert done.stderr.count("tiny does not take seed") == 1


def test_a_worker_sends_a_key_only_once_it_is_named(tmp_path, watched):
    variables = watched | {"OPENAI_API_KEY": "sk-test-0123456789"}
    with scripted_model(lambda _: "<answer>Stick</answer>" if endpoint.keys[-1] else (401, {})) as endpoint:
        model = ["--episodes", 1, "--policy", "llm:tiny", "--base-url", endpoint.url]
        done = rollbook(tmp_path, "run", "blackjack", *model, "--ray", "local", env=variables, code=1)
        assert "No key was sent" in done.stderr
        rollbook(
            tmp_path, "run", "--resume", 1, "--api-key-env", "OPENAI_API_KEY", "--ray", "local", env=variables
        )
    assert endpoint.keys == [None, "Bearer sk-test-0123456789"]


def test_what_cannot_be_spread_is_refused_before_a_run_is_made(db, tmp_path):
    arguments = ["--policy", "specialist:a", "--ray", "local"]
    assert "Leave --ray out" in rollbook(tmp_path, "run", "blackjack", *arguments, code=1).stderr
    assert "no run 1" in rollbook(tmp_path, "run", "--resume", 1, code=1).stderr


def test_a_dead_address_fails_at_once(tmp_path, watched):
    with dead_url() as url:
        said = rollbook(
            tmp_path, "run", "blackjack", "--ray", url.removeprefix("http://"), code=1, env=watched
        )
    assert "Cannot use the Ray cluster" in said.stderr


def test_a_budget_of_money_counts_what_every_worker_spends(db, tmp_path, watched):
    with scripted_model(teacher) as model:
        player = ["--policy", "llm:any", "--base-url", model.url, "--price", "0,10000", "--budget", 2]
        command = [
            "run",
            write_sums(tmp_path / "sums.csv", 300),
            *player,
            "--concurrency",
            1,
            "--ray",
            "local",
        ]
        assert "The budget of $2.00 is spent" in rollbook(tmp_path, *command, code=1, env=watched).stderr
    assert 2 <= round(get_run(db, 1).job.cost, 6) <= len(model.requests) / 10 < 8
