"""Kills and crowds. The tests run a little of each, and `python -m benchmarks.stress` the whole."""

import multiprocessing
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from rollbook.db.database import Database
from rollbook.db.episodes.queries import count_episodes
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.upkeep.compaction import compact
from rollbook.db.upkeep.integrity import damage
from support.dashboard import running_dashboard
from support.killed_jobs import JOBS, LABELLED, check_labels
from support.tools import ROLLBOOK, play, wait_until

AT_ONCE = 4


def _work(kind, path, started):
    with Database(path) as db:
        started.set()
        kind(db).work()


def kill_at_random(folder, kills, seed=0):
    """The jobs take turns on one database, four at once. Each is killed at a random moment, and started again later."""
    chance, processes = random.Random(seed), multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        [__name__, "rollbook.backend.importing.importer", "rollbook.backend.play.repair"]
    )
    with Database(folder / "a.db") as db:
        jobs, working = [kind(db) for kind in JOBS], []
        for job in jobs:
            job.prepare()

        def start(job):
            process = processes.Process(target=_work, args=(type(job), db.path, started := processes.Event()))
            process.start()
            working.append((job, process))
            assert started.wait(120)

        def kill_the_oldest():
            job, process = working.pop(0)
            process.kill()
            process.join()
            assert process.exitcode == -signal.SIGKILL, f"{type(job).__name__} failed by itself"
            job.after_a_kill()

        try:
            for number in range(kills):
                start(jobs[number % len(jobs)])
                if len(working) == AT_ONCE:
                    time.sleep(chance.expovariate(1 / 0.4))
                    kill_the_oldest()
            while working:
                kill_the_oldest()
            # On a slow machine, one may have been killed each time before it had done anything.
            for job in jobs:
                if not job.acknowledged():
                    start(job)
                    wait_until(job.acknowledged, 300)
                    kill_the_oldest()
        finally:
            for _, process in working:
                process.kill()
                process.join()
        assert damage(db) == []
        compact(db)
        checked = {type(job).__name__: job.check() for job in jobs}
        assert damage(db) == []
        return checked


def crowd(folder, seconds):
    """Eight clients label through the dashboard, beside two runs at full speed and one export after another."""
    with Database(folder / "a.db") as db:
        play(db, episodes=LABELLED)
        with running_dashboard(db.path) as dashboard, ThreadPoolExecutor(9) as threads:

            def label(reviewer):
                done = []
                with httpx.Client(base_url=dashboard.url, trust_env=False, timeout=120) as web:
                    while time.monotonic() < deadline:
                        episode, note, asked = (
                            random.randint(1, LABELLED),
                            os.urandom(8).hex(),
                            time.monotonic(),
                        )
                        act = {
                            "id": episode,
                            "value": "good",
                            "note": note,
                            "batch": note,
                            "reviewer": reviewer,
                        }
                        web.post("/api/judge", json=act).raise_for_status()
                        done.append((episode, note, time.monotonic() - asked))
                        time.sleep(0.1)
                return done

            def export():
                count = 0
                while time.monotonic() < deadline:
                    command = [
                        *ROLLBOOK,
                        "export",
                        "--where",
                        "id<5000",
                        "-o",
                        folder / "out.jsonl",
                        "--db",
                        db.path,
                    ]
                    subprocess.run(command, check=True, capture_output=True)
                    count += 1
                return count

            endless = [*ROLLBOOK, "run", "blackjack", "--episodes", "10000000", "--db", db.path, "--policy"]
            players = [subprocess.Popen([*endless, p], stderr=subprocess.PIPE) for p in ("random", "noisy")]
            try:
                wait_until(lambda: sum(run.status == "running" for run in recent_runs(db)) == 2)
                deadline = time.monotonic() + seconds
                exports = threads.submit(export)
                labels = [each for done in threads.map(label, "abcdefgh") for each in done]
                exports = exports.result()
                assert [player.poll() for player in players] == [None, None]
            finally:
                for player in players:
                    player.terminate()
                said = [player.communicate()[1] for player in players]
        assert all(b"The run was stopped" in each for each in said), said
        assert damage(db) == []
        return {
            "labels": check_labels(db, [label[:2] for label in labels]),
            "slowest label, in seconds": round(max(label[2] for label in labels), 2),
            "episodes": count_episodes(db),
            "exports": exports,
        }
