"""Playing and storing, beside peers that store nothing. Each function prints its cases, and gives one ratio."""

import asyncio
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import peers
from benchmarks.measure import ROLLBOOK, compare, cost_of, serving
from rollbook.backend.llm.settings import ModelSettings
from rollbook.db.database import Database
from support.tools import play

PEERS = [sys.executable, "-m", "benchmarks.peers"]
CONNECTIONS = 16


def empty_database() -> bytes:
    """Creating one happens once in its life, so it is not timed."""
    with tempfile.TemporaryDirectory() as folder:
        Database(path := Path(folder) / "a.db").close()
        return path.read_bytes()


def stored_run(env: str, **plan: object) -> Callable[[], None]:
    empty = empty_database()

    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "a.db").write_bytes(empty)
            with Database(path) as db:
                played = play(db, env, **plan)
            if played.status != "finished" or played.tally.errors:
                raise SystemExit(f"The run went wrong: {played}")

    return run


def _over_the_wire(official: str, ours: str, episodes: int = 4000) -> float:
    plan = {"policy": "python:benchmarks.peers:stick_on_17", "episodes": episodes, "concurrency": CONNECTIONS}
    cases = {
        "Rollbook": stored_run(ours, **plan),
        "The official client": lambda: asyncio.run(peers.official_client(official, episodes, CONNECTIONS)),
    }
    return compare(cases, rounds=5)["The official client"]


def client() -> float:
    with serving(*PEERS, "official") as url:
        return _over_the_wire(url, url)


def client_and_server() -> float:
    with serving(*PEERS, "official") as official, serving(*ROLLBOOK, "serve", "blackjack", "--port") as ours:
        return _over_the_wire(official, ours)


def local(episodes: int = 100_000) -> float:
    def command() -> None:
        with tempfile.TemporaryDirectory() as folder:
            cost_of("run", "blackjack", "--episodes", episodes, "--db", Path(folder) / "a.db")

    cases = {"Rollbook, with start-up": command, "Gymnasium": lambda: peers.gymnasium_loop(episodes)}
    return compare(cases, rounds=3, warm_up=False)["Gymnasium"]


def _quiz(url: str, model: str, episodes: int, connections: int) -> Callable[[], None]:
    settings = {"model": ModelSettings(base_url=url), "episodes": episodes, "concurrency": connections}
    return stored_run("benchmarks.peers:Quiz", policy=f"llm:{model}", **settings)


def instant_model(episodes: int = 1000) -> float:
    with serving(*PEERS, "model") as url:
        peers.inspect_quiz(url, 2, CONNECTIONS)  # Its imports are not held against it.
        cases = {
            "Rollbook": _quiz(url, "instant", episodes, CONNECTIONS),
            "Inspect AI": lambda: peers.inspect_quiz(url, episodes, CONNECTIONS),
        }
        return compare(cases, rounds=3, warm_up=False)["Inspect AI"]


def slow_model(connections: int = 64, each: int = 15) -> float:
    """The ideal is a sleep of the endpoint's 200 ms for each call of one connection."""
    with serving(*PEERS, "model") as url:
        cases = {
            "Rollbook": _quiz(url, "slow", connections * each, connections),
            "The ideal": lambda: asyncio.run(asyncio.sleep(0.2 * peers.TURNS * each)),
        }
        return compare(cases, rounds=3, warm_up=False)["The ideal"]
