"""Small things that many tests need."""

import importlib
import io
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest

from rollbook.backend.cli.main import main
from rollbook.backend.envs.profiles.files import make_profile, parse_toml
from rollbook.backend.runs.game import Game, submit
from rollbook.backend.runs.plan import Plan
from rollbook.backend.runs.worker import play_run
from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records import EnvSpec, Episode, PolicySpec, Step

ROOT = Path(__file__).resolve().parents[2]
ROLLBOOK = [sys.executable, "-P", "-m", "rollbook"]


def lacking(reason):
    """Skip for want of a program. In CI that is a failure, so that nothing goes untested unnoticed."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def find_chromium():
    """The headless shell is the quickest. With none of these, Playwright uses its own."""
    found = map(shutil.which, ("chromium-headless-shell", "chromium", "google-chrome"))
    return next(filter(None, found), None)


def rollbook(folder, *arguments, code=0, env=None):
    """Run the real command in a folder: in this process, or with `env` in one of its own."""
    words = list(map(str, arguments))
    if env is None:
        done = _call_main(folder, words)
    else:
        variables = {name: value for name, value in os.environ.items() if name != "ROLLBOOK_DB"} | env
        options = {"cwd": folder, "env": variables, "capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run([*ROLLBOOK, *words], **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stderr
    return done


def _call_main(folder, words):
    """Whatever a command changes in its process is put back."""
    streams = {
        name: io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for name in ("stdout", "stderr")
    }
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    process = {"argv": ["rollbook", *words], "path": sys.path[:], "stdin": io.StringIO(), **streams}
    code = 0
    with chdir(folder), patch.dict(os.environ), patch.multiple(sys, **process):
        os.environ.pop("ROLLBOOK_DB", None)
        try:
            main()
        except SystemExit as ending:
            code = ending.code or 0
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
            _forget_modules_in(Path.cwd())
    return subprocess.CompletedProcess(words, code, *(s.buffer.getvalue().decode() for s in streams.values()))


def _forget_modules_in(folder):
    for file in folder.glob("*.py"):
        sys.modules.pop(file.stem, None)
    importlib.invalidate_caches()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def is_dead(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().split(b"\n") if line]


def play(db, env="blackjack", **plan):
    return play_run(db, submit(db, Game(Plan(env=env, **plan), db=db)))


def played(db, where=""):
    """What happened in each episode, without what differs between two plays of the same run."""
    episodes = sorted(find_episodes(db, where), key=lambda episode: (episode.run_index, episode.seat))
    return [episode.model_dump(exclude={"id", "run", "match", "created_at"}) for episode in episodes]


def make_episode(*observations, env="toy", policy="script", reward=1.0, **fields):
    steps = [Step(observation=seen, action={"move": n}, reward=reward) for n, seen in enumerate(observations)]
    defaults = {"steps": steps, "total_reward": reward * len(steps), "final_observation": {"over": True}}
    return Episode(
        **{"env_spec": EnvSpec(name=env), "policy_spec": PolicySpec(name=policy)} | defaults | fields
    )


def failing_write(db, monkeypatch, after):
    """As if the process were killed once it has made so many transactions."""
    real, made = db.write, itertools.count()

    def write(**options):
        if next(made) >= after:
            raise KeyboardInterrupt
        return real(**options)

    monkeypatch.setattr(db, "write", write)


def parse_profile(text, source):
    return make_profile(parse_toml(text, source), source)
